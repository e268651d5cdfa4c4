"""A process with no open stream and no unfinished job leaves the database alone."""

import asyncio

import pytest

from tests.production.hosts import Ledger
from tests.production.wire import Wire, in_loop, message, until
from tests.services import Postgres


@pytest.mark.services
@in_loop
async def test_an_idle_process_makes_no_query_and_holds_no_connection(tmp_path):
    with (
        Postgres() as postgres,
        Ledger(tmp_path, database_url=postgres.url) as project,
    ):
        project.env["LIVE_DATABASE_URL"] += "?conn_max_age=600"
        web, token = project.serve("uvicorn"), project.token("root")
        project.env["LIVE_DATABASE_URL"] = postgres.url
        with Wire(web.url, token) as stream, Wire(web.url, token) as wire:
            await stream.listen("django://ledger/entry")
            assert (await wire.call("settle", key="a job")).succeeded
            await wire.initialize()
            echo = {"name": "echo_later", "arguments": {"text": "in a session"}}
            assert (await wire.post(message("tools/call", echo))).succeeded
            assert project.count_connections()
        used = "SELECT count(*) FROM mcp_app_token WHERE last_used_at IS NOT NULL"
        await until(lambda: project.sql(used) == [(1,)], "its last batch is written")
        await asyncio.sleep(5)
        await until(lambda: not project.count_connections(), "it holds no connection")
        # With no connection left, any query would have to begin a session.
        sessions = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()"
        [(before,)] = project.sql(sessions)
        await asyncio.sleep(3)
        assert project.sql(sessions) == [(before + 1,)]
        assert project.count_connections() == 0
        assert "max_connections" in project.manage("mcp", "doctor")
