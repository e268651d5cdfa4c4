"""The call's transaction, when statements do not come from the ORM."""

import contextlib

import pytest
from django.contrib.auth.models import Group, User
from django.db import DatabaseError, connection, transaction
from django.db.backends.signals import connection_created

from mcp_app import ToolError
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Switch
from mcp_app.runtime.statements import Effect, effect_of

pytestmark = pytest.mark.django_db(transaction=True, databases=["default", "other"])
on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="Needs PostgreSQL.")

ADD = "INSERT INTO auth_group (name) VALUES ('a')"
READS = [
    "/* app=shop */ SELECT name FROM auth_group",
    "-- Do not delete this report.\nSELECT count(*) FROM auth_group",
    "WITH named AS (SELECT name FROM auth_group WHERE name <> 'delete') SELECT * FROM named",
    "SELECT replace(name, ';', ' into ') FROM auth_group;",
    "VALUES (1)",
]
WRITES = [f"/* SELECT */ {ADD}", f"-- SELECT\n{ADD}"] + [
    pytest.param(sql, marks=on_postgresql)
    for sql in (
        "SELECT add_group()",
        "SELECT * FROM add_group()",
        f"WITH added AS ({ADD} RETURNING id) SELECT * FROM added",
        f"SELECT 1; {ADD}",
        f"EXPLAIN ANALYZE {ADD}",
    )
]


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


def make_read_only(server):
    set_switches(server.name, [Switch.WRITES], enabled=False)


def test_reads_are_not_taken_for_writes(server, mcp_client):
    server.tool(execute, read_only=True)
    make_read_only(server)
    assert [sql for sql in READS if mcp_client.call("execute", sql=sql).is_error] == []


@pytest.mark.parametrize("sql", WRITES)
def test_writes_are_undone_refused_and_recorded(server, mcp_client, sql):
    if connection.vendor == "postgresql":
        execute(f"CREATE OR REPLACE FUNCTION add_group() RETURNS void AS $$ {ADD} $$ LANGUAGE SQL")

    @server.tool(read_only=True)
    def work(fail: bool = False):
        execute(sql)
        if fail:
            raise ToolError("No.")

    assert mcp_client.call("work", fail=True).text == "No."
    make_read_only(server)
    assert "read-only" in mcp_client.call("work").text
    assert not Group.objects.exists()
    Switch.objects.all().delete()
    assert not mcp_client.call("work").is_error
    assert Group.objects.count() == 1 and AuditEntry.objects.latest("pk").wrote


def test_setting_up_a_connection_is_no_part_of_the_call(server, mcp_client, tmp_path):
    def set_up(connection, **kwargs):
        connection.cursor().execute("PRAGMA journal_mode = WAL")
        connection.cursor().execute("CREATE TEMPORARY TABLE scratch (n integer)")

    @server.tool(read_only=True)
    def read():
        return fresh.cursor().execute("SELECT count(*) FROM scratch").fetchone()

    usual = transaction.get_connection("other")
    fresh = type(usual)(usual.settings_dict | {"NAME": tmp_path / "db"}, "other")
    make_read_only(server)
    transaction.connections["other"] = fresh
    connection_created.connect(set_up)
    try:
        assert mcp_client.call("read").data == {"result": [0]}
    finally:
        connection_created.disconnect(set_up)
        transaction.connections["other"] = usual
        fresh.close()


def test_success_is_reported_only_if_the_writes_stand(server, mcp_client, configure):
    configure(AUDIT=False)

    @server.tool
    def work():
        execute(ADD)
        with contextlib.suppress(DatabaseError):  # On PostgreSQL this dooms the transaction.
            execute("SELECT * FROM missing")

    assert mcp_client.call("work").is_error != Group.objects.exists()


def test_a_commit_that_fails_is_not_recorded_as_done(server, mcp_client):
    @server.tool
    def work():
        User.groups.through.objects.using("other").create(user_id=999, group_id=999)

    assert "The database refused the changes" in mcp_client.call("work").text
    assert list(AuditEntry.objects.values_list("outcome", "wrote")) == [("error", False)]


def test_rows_can_be_locked(server, mcp_client):
    @server.tool(read_only=True)
    def work():
        with transaction.atomic():
            return len(User.objects.select_for_update())

    assert mcp_client.call("work").data == {"result": 1}


@pytest.mark.parametrize(
    ("sql", "effect"),
    [
        ("SET STATEMENT max_statement_time = 1 FOR UPDATE t SET a = 1", Effect.WRITES),
        ("SET STATEMENT max_statement_time = 1 FOR SELECT a FROM t", Effect.READS),
        ("SELECT a\nINTO copy FROM t", Effect.WRITES),
        ("SELECT a into copy FROM t", Effect.WRITES),
        ("select a from t for update", Effect.LOCKS),
        ("SELECT a FROM t\nFOR SHARE", Effect.LOCKS),
        ("RESET statement_timeout", Effect.READS),
    ],
)
def test_a_statement_is_known_however_it_is_spelled(sql, effect):
    assert effect_of(sql, connection) is effect


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Needs SQLite.")
def test_nothing_commits_after_sqlite_has_rolled_back(server, mcp_client):
    @server.tool
    def work():
        execute(ADD)
        with contextlib.suppress(DatabaseError):
            execute(ADD.replace("INSERT", "INSERT OR ROLLBACK"))
        Group.objects.create(name="b")

    assert mcp_client.call("work").is_error
    assert not Group.objects.exists()


@on_postgresql
@pytest.mark.parametrize("setting", ["", "SET LOCAL app.tenant = 'a'"])
def test_a_call_never_goes_on_without_a_setting_that_it_made(server, mcp_client, setting):
    @server.tool
    def work():
        execute(setting or "SELECT 1")
        with contextlib.suppress(DatabaseError):
            execute("SELECT * FROM missing")
        execute(ADD)

    assert mcp_client.call("work").is_error == bool(setting) != Group.objects.exists()
