"""Trying each service that the endpoints rest on, for ``manage.py mcp doctor`` and the admin."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from asgiref.sync import async_to_sync
from django.db import DEFAULT_DB_ALIAS, connections, router
from django.db.migrations.executor import MigrationExecutor

from mcp_app.auth.counters import shared_counters
from mcp_app.checks.deployment import pool_size
from mcp_app.conf import conf
from mcp_app.core.registry import served
from mcp_app.events.layer import shared_layer
from mcp_app.jobs import brokers
from mcp_app.models import Token
from mcp_app.runtime import mode, scheduler

TIMEOUT = 2
CHORE_THREADS = 2
HOSTS_SHARE = 0.2
CONNECTION_LIMITS = {
    "postgresql": (
        "SELECT current_setting('max_connections')::int"
        " - current_setting('superuser_reserved_connections')::int"
    ),
    "mysql": "SELECT @@max_connections",
}


@dataclass(frozen=True)
class Finding:
    """``mend`` says what to do when it is not ``ok``. No part holds an address or a password."""

    name: str
    ok: bool
    detail: str
    mend: str = ""


def checkup() -> list[Finding]:
    """Never raises. It takes a few seconds if a service is down."""
    findings: list[Finding] = []
    for name, examine, mend in EXAMINATIONS:
        try:
            findings += examine()
        except Exception as error:  # Its text may hold a password.
            findings.append(Finding(name, False, f"It failed with {type(error).__name__}.", mend))
    return findings


def examine_database() -> Iterator[Finding]:
    connection = connections[router.db_for_write(Token)]
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    yield Finding("Database", True, f"{connection.display_name} answers.")
    executor = MigrationExecutor(connection)
    if plan := executor.migration_plan(executor.loader.graph.leaf_nodes()):
        apps = ", ".join(sorted({migration.app_label for migration, _ in plan}))
        detail = f"Migrations are waiting in: {apps}."
        where = "" if connection.alias == DEFAULT_DB_ALIAS else f" --database {connection.alias}"
        yield Finding("Migrations", False, detail, f"Run 'manage.py migrate{where}'.")
    else:
        yield Finding("Migrations", True, "All are applied.")


def examine_connections() -> Iterator[Finding]:
    connection = connections[router.db_for_write(Token)]
    if connection.vendor not in CONNECTION_LIMITS:
        return
    with connection.cursor() as cursor:
        cursor.execute(CONNECTION_LIMITS[connection.vendor])
        limit = int(cursor.fetchone()[0])
    each, keys = conf.THREADS + CHORE_THREADS, "MCP['THREADS']"
    if has_jobs() and brokers.host_app() is None:
        each, keys = each + conf.JOB_THREADS + 1, f"{keys} or MCP['JOB_THREADS']"
    if pool := connection.settings_dict["OPTIONS"].get("pool"):
        each = min(each, pool_size(pool))
    # The host's own pages need some too.
    processes = int(limit * (1 - HOSTS_SHARE)) // each
    detail = (
        f"A busy process may use {each} of the {limit} that max_connections allows, and an idle "
        f"one none. With {HOSTS_SHARE:.0%} left to the site, {processes} can be busy at once."
    )
    mend = f"Lower {keys}, or raise max_connections."
    yield Finding("Connections", processes > 0, detail, "" if processes else mend)


def has_jobs() -> bool:
    return any("job" in server.index.kinds for server in served.values())


def examine_layer() -> Iterator[Finding]:
    if layer := shared_layer():
        async_to_sync(echo, force_new_loop=True)(layer)
        yield Finding("Channel layer", True, f"{type(layer).__name__} carried a message.")
    else:
        detail = "None between processes. They hear each other through the database instead."
        yield Finding("Channel layer", True, detail)


async def echo(layer: Any) -> None:
    async with asyncio.timeout(TIMEOUT):
        channel = await layer.new_channel()
        hearing = asyncio.ensure_future(layer.receive(channel))
        while not hearing.done():  # A message that overtakes the subscription is lost.
            await layer.send(channel, {"type": "echo"})
            await asyncio.wait([hearing], timeout=0.2)
        hearing.result()


def examine_limits() -> Iterator[Finding]:
    if counters := shared_counters():
        counters.increment("checkup", 1, 1)
        yield Finding("Rate limits", True, "All processes count together, in Redis.")
    else:
        yield Finding("Rate limits", True, "With no Redis, each process counts alone.")


def examine_jobs() -> Iterator[Finding]:
    if not has_jobs():
        return
    if (app := brokers.host_app()) is None:
        yield Finding("Broker", True, "The project has no Celery app with a broker.")
        yield Finding("Workers", True, "Jobs run on a worker inside each web process.")
        return
    try:
        workers = brokers.able_workers(app)
    except Exception:
        yield Finding("Broker", False, "It cannot be reached.", "Start it, or mend its URL.")
        return
    yield Finding("Broker", True, "It answers.")
    if workers:
        yield Finding("Workers", True, ", ".join(workers))
    else:
        mend = "Run `celery -A PROJECT worker`, with the same settings as the web process."
        yield Finding("Workers", False, "No worker that can run jobs has answered.", mend)


def examine_chores() -> Iterator[Finding]:
    if not mode.is_serving():
        return
    if failing := scheduler.failing():
        mend = "Check the database, and read the log 'mcp_app.background'."
        yield Finding("Background work", False, f"Failing: {', '.join(failing)}.", mend)
    else:
        yield Finding("Background work", True, "This process is keeping up.")


EXAMINATIONS: list[tuple[str, Callable[[], Iterator[Finding]], str]] = [
    ("Database", examine_database, "Start the database, or correct DATABASES."),
    ("Connections", examine_connections, "Start the database, or correct DATABASES."),
    (
        "Channel layer",
        examine_layer,
        "Start its server, install the 'redis' extra, or correct CHANNEL_LAYERS.",
    ),
    (
        "Rate limits",
        examine_limits,
        "Start Redis, or install the 'redis' extra. Until then each process counts alone.",
    ),
    ("Jobs", examine_jobs, "Correct the project's Celery app."),
    ("Background work", examine_chores, ""),
]
