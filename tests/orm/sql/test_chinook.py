"""Statements as people write them, against the same on a copy that lacks the hidden rows."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.db import DatabaseError, connection, transaction
from django.test.utils import isolate_apps

from mcp_app.testing import Client
from tests.orm.sql.conftest import plain
from tests.orm.sql.test_defog import expose

STATEMENTS = Path(__file__).with_name("chinook.sql").read_text().splitlines()[1:]
NAMES = "Album Artist Customer Employee Genre Invoice InvoiceLine MediaType Playlist Track"
TABLES = [*NAMES.split(), "PlaylistTrack"]


def load(cursor, file, table):
    columns = file.execute(f"PRAGMA table_info({table})").fetchall()
    parts = [
        f"{name} {kind.removeprefix('N') if 'CHAR' in kind else kind}"
        for _, name, kind, *_ in columns
    ]
    if connection.vendor == "postgresql":
        parts = [part.replace("DATETIME", "TIMESTAMPTZ") for part in parts]
    parts.append(f"PRIMARY KEY ({', '.join(column[1] for column in columns if column[5])})")
    cursor.execute(f"CREATE TABLE {table} ({', '.join(parts)})")
    insert = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(columns))})"
    cursor.executemany(insert, file.execute(f"SELECT * FROM {table}").fetchall())


@pytest.fixture
def cursor(shared_data, transactional_db):
    address = f"file:{shared_data}/chinook/chinook.sqlite?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as file, connection.cursor() as cursor:
        for table in TABLES:
            with transaction.atomic():
                load(cursor, file, table)
        # As other programs than Django store them.
        cursor.execute("UPDATE Employee SET BirthDate = date(BirthDate)")
        if connection.vendor == "sqlite":
            cursor.execute("UPDATE Employee SET HireDate = HireDate || '.0'")
        yield cursor
        for table in TABLES:
            cursor.execute(f"DROP TABLE {table}")


def comparable(statement, rows):
    rows = [tuple(map(plain, row)) for row in rows]
    return rows if re.search(r"ORDER BY (?!.*\) *\w*$)(?!.*\bFROM\b)", statement) else sorted(rows)


def test_statements_give_what_the_visible_rows_give(cursor, server, admin_user, configure):
    configure(MAX_ROWS=1000, MAX_RESULT_CHARS=100_000)
    client, wrong = Client(admin_user, server=server), []
    with isolate_apps("tests.orm.trade"):
        for table in TABLES:
            expose(server, cursor, table.lower() if connection.vendor == "postgresql" else table)
        results = [client.call("query_sql", sql=statement) for statement in STATEMENTS]
    for table in TABLES:
        cursor.execute(f"DELETE FROM {table} WHERE place % 5 = 0")
        cursor.execute(f"ALTER TABLE {table} DROP COLUMN place")
    for statement, result in zip(STATEMENTS, results, strict=True):
        assert "failed on the server" not in result.text, statement
        try:
            cursor.execute(statement)
        except DatabaseError:
            continue
        expected = comparable(statement, cursor.fetchall())
        if result.is_error or comparable(statement, result.data["rows"]) != expected:
            wrong.append(f"{statement}\n   {result.text[:200]}\n   {str(expected)[:200]}")
    assert not wrong, "\n".join(wrong)
