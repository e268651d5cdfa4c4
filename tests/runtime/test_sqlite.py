import sqlite3
from contextlib import closing

import pytest
from django.db import OperationalError, connections
from django.db.utils import ConnectionHandler

from mcp_app.runtime.transactions import atomic_as


@pytest.fixture
def locked(tmp_path, django_db_blocker):
    """A connection to a file whose write lock another holds."""
    path = tmp_path / "db.sqlite3"
    settings = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": {"timeout": 0}}
    connection = ConnectionHandler({"default": {}, "locked": settings})["locked"]
    connections["locked"] = connection
    with django_db_blocker.unblock(), closing(sqlite3.connect(path)) as holder, closing(connection):
        holder.execute("BEGIN IMMEDIATE")
        yield connection
    del connections["locked"]


def test_a_refused_begin_leaves_no_cursor_for_another_thread_to_collect(locked):
    def keep_cursor(execute, *statement):
        cursors.append(statement[-1]["cursor"].cursor)
        return execute(*statement)

    cursors = []
    with (
        locked.execute_wrapper(keep_cursor),
        pytest.raises(OperationalError, match="locked"),
        atomic_as(locked, "IMMEDIATE"),
    ):
        pass
    with pytest.raises(sqlite3.ProgrammingError, match="closed cursor"):
        cursors[0].fetchone()
