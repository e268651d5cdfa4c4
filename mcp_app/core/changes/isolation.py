"""Seeing what others have committed, from a transaction above READ COMMITTED."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from django.db import connections

from mcp_app.runtime import tenants
from mcp_app.runtime.internals import unpooled


def reads_snapshot(connection: Any) -> bool:
    """On SQLite nobody else can commit once a transaction has written."""
    if not connection.in_atomic_block:
        return False
    if connection.vendor != "postgresql":
        return bool(connection.vendor == "mysql" and connection.isolation_level != "read committed")
    # The level can also come from the server, the role or the project's code.
    with connection.wrap_database_errors, connection.connection.cursor() as cursor:
        cursor.execute("SHOW transaction_isolation")
        return cursor.fetchone()[0] in ("repeatable read", "serializable")


@contextmanager
def outside_snapshots() -> Iterator[None]:
    """Read our tables and the users' by a connection of their own, wherever that is needed."""
    with ExitStack() as stack:
        if stale := list(filter(reads_snapshot, connections.all(initialized_only=True))):
            tenant, twins = tenants.current(), list(map(unpooled, stale))  # Calls may fill a pool.
            for twin in twins:
                stack.enter_context(closing(twin)).ensure_connection()
            for connection, twin in zip(stale, twins, strict=True):
                connections[connection.alias] = twin
                stack.callback(connections.__setitem__, connection.alias, connection)
            stack.enter_context(tenant.enter())
        yield
