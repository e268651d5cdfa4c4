import threading
import time
import tracemalloc

import pytest
from django.contrib.auth.models import Group
from django.db import DatabaseError, connection

from mcp_app import Context, ToolError
from mcp_app.core import watchdog
from mcp_app.core.context import Peer
from mcp_app.exceptions import Cancelled
from mcp_app.orm import execution

DIGITS = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))


def product(power, select="COUNT(*)"):
    tables = ", ".join(f"d d{n}" for n in range(power))
    return f"WITH d AS ({DIGITS}) SELECT {select} FROM {tables}"


def run(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


@pytest.mark.parametrize("kind", ["db", "transactional_db"])
def test_a_slow_statement_is_stopped_and_the_connection_still_works(request, kind):
    request.getfixturevalue(kind)
    with (
        pytest.raises(ToolError, match=r"limit of 0\.05 s"),
        execution.time_limit(connection, 0.05),
    ):
        run(product(12))
    time.sleep(2 * watchdog.SECONDS_BETWEEN_CHECKS)
    assert run(product(5)) == 100_000


def test_cancelling_a_call_stops_its_statement(server, mcp_client, configure):
    configure(QUERY_TIMEOUT=20)

    @server.tool(read_only=True)
    def count(ctx: Context) -> str:
        ctx.call.peer = Peer()
        threading.Timer(0.05, setattr, [ctx.call.peer, "cancelled", True]).start()
        with pytest.raises(Cancelled), execution.time_limit(connection):
            (limit,) = watchdog.watchdog.limits
            run(product(12))
        assert time.monotonic() < limit.deadline
        ctx.call.peer.cancelled = False
        return "stopped"

    assert mcp_client.call("count").text == "stopped"


def test_the_database_refuses_a_write_in_a_read_only_block(transactional_db):
    with pytest.raises(DatabaseError, match=r"(?i)read.?only"), execution.reading(connection):
        execution.control(connection, "INSERT INTO auth_group (name) VALUES ('a')")
    Group.objects.create(name="b")
    assert [group.name for group in Group.objects.all()] == ["b"]


@pytest.mark.parametrize("kind", ["db", "transactional_db"])
def test_rows_stream_in_flat_memory_and_leave_the_connection_free(request, kind):
    request.getfixturevalue(kind)
    tracemalloc.start()
    count = 0
    for rows in execution.stream(connection, product(4, f"'{'x' * 3000}'"), []):
        count += len(rows) * run("SELECT 1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 10_000_000


@pytest.mark.parametrize("kind", ["db", "transactional_db"])
@pytest.mark.parametrize("is_brief", [True, False])
def test_postgresqls_settings_hold_for_the_statement_alone(request, kind, is_brief):
    request.getfixturevalue(kind)
    if connection.vendor != "postgresql":
        pytest.skip("The others have no settings to undo.")
    names = ("transaction_read_only", "jit", "statement_timeout")
    state = f"SELECT ARRAY[{', '.join(f'current_setting({name!r})' for name in names)}]"
    before = run(state)
    with execution.reading(connection, None, ["SET LOCAL jit = off"], is_brief=is_brief):
        assert run(state)[:2] == ["on", "off"]
    assert run(state) == before


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_a_statement_needs_no_table_outside_a_transaction(transactional_db, sql, settings, zone):
    settings.TIME_ZONE = zone
    assert sql.one("SELECT abs(-1)") == 1
