"""Defog's gold queries, against the same statements on a copy that lacks the hidden rows."""

import json
import sqlite3
from contextlib import closing

import pytest
from django.db import DatabaseError, connection, models, transaction
from django.test.utils import isolate_apps

from mcp_app.testing import Client
from tests.orm.sql.conftest import as_set

NAMES = "academic advising atis broker car_dealership geography restaurants scholar yelp"


def load(cursor, folder, name):
    if connection.vendor == "postgresql":
        cursor.execute("SET LOCAL session_replication_role = replica")  # No foreign keys.
        cursor.execute((folder / "postgres" / f"{name}.sql").read_text())
        return
    with closing(sqlite3.connect(f"file:{folder}/sqlite/{name}.sqlite?mode=ro", uri=True)) as file:
        for (table,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            if not table.startswith("sqlite_"):
                columns = [f'"{c[1]}" {c[2]}' for c in file.execute(f"PRAGMA table_info({table})")]
                cursor.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                insert = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(columns))})"
                cursor.executemany(insert, file.execute(f"SELECT * FROM {table}").fetchall())


def field_for(column, **options):
    try:
        kind = connection.introspection.get_field_type(column.type_code, column)
    except KeyError:
        kind = "TextField"
    if kind == "DecimalField":
        options |= {"max_digits": 15, "decimal_places": 2 if column.scale is None else column.scale}
    kind = kind.replace("AutoField", "IntegerField")
    return getattr(models, kind)(db_column=column.name, **options)


def expose(server, cursor, table):
    """Declare a table's columns, and hide every fifth row."""
    columns = connection.introspection.get_table_description(cursor, table)
    key = connection.introspection.get_primary_key_columns(cursor, table)
    fields = {f"f{n}": field_for(c, primary_key=key == [c.name]) for n, c in enumerate(columns)}
    if connection.vendor != "sqlite":
        cursor.execute(f"ALTER TABLE {table} ADD place serial")
    else:
        cursor.execute(f"ALTER TABLE {table} ADD place integer")
        cursor.execute(f"UPDATE {table} SET place = rowid")
    meta = type("Meta", (), {"db_table": table, "managed": False, "app_label": "trade"})
    place = models.IntegerField(primary_key=len(key or ()) != 1)
    body = {**fields, "place": place, "Meta": meta, "__module__": __name__}
    model = type(f"Gold{table}", (models.Model,), body)
    shown = model.objects.alias(rest=models.F("place") % 5).exclude(rest=0)
    server.model(model, fields=list(fields), get_queryset=lambda request: shown)


@pytest.mark.parametrize("name", NAMES.split())
def test_gold_queries_give_what_the_visible_rows_give(shared_data, server, admin_user, name):
    if connection.vendor == "mysql":
        pytest.skip("The queries are written for SQLite and PostgreSQL.")
    folder, client = shared_data / "defog", Client(admin_user, server=server)
    questions = map(json.loads, (folder / "questions.jsonl").read_text().splitlines())
    dialect = connection.vendor.removesuffix("ql")
    statements = [each[dialect] for each in questions if each["database"] == name and each[dialect]]
    with connection.cursor() as cursor, isolate_apps("tests.orm.trade"):
        before = connection.introspection.table_names()
        load(cursor, folder, name)
        tables = set(connection.introspection.table_names()).difference(before)
        for table in tables:
            expose(server, cursor, table)
        results = [client.call("query_sql", sql=statement) for statement in statements]
        for table in tables:
            cursor.execute(f"DELETE FROM {table} WHERE place % 5 = 0")
            cursor.execute(f"ALTER TABLE {table} DROP COLUMN place")
        wrong = []
        for statement, result in zip(statements, results, strict=True):
            try:
                with transaction.atomic():
                    cursor.execute(statement)
                    expected = as_set(cursor.fetchall())
            except DatabaseError:
                expected = None
            if (None if result.is_error else as_set(result.data["rows"])) != expected:
                wrong.append(f"{statement}\n{result.text[:400]}\n{str(expected)[:400]}")
    assert statements
    assert not wrong, "\n\n".join(wrong)
