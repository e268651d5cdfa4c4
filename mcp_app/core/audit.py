"""Writing the audit log. A write's entry commits with it; the rest are batched."""

from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

from django.db import connections, router
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import redact, redact_text
from mcp_app.models import AuditEntry
from mcp_app.runtime import scheduler
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.transactions import bookkeeping

MAX_ARGUMENTS = 2000
MAX_VALUE = 200
MAX_ITEMS = 30
MAX_DEPTH = 4


class Row(NamedTuple):
    """An ``AuditEntry``'s columns. Making a model instance would cost more than most calls."""

    created_at: Any
    server: str
    user_id: str
    username: str
    credential: str
    client: str
    component: str
    arguments: str
    outcome: str
    detail: str
    wrote: bool
    duration: float


def shorten(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return value if len(value) <= MAX_VALUE else f"{value[:MAX_VALUE]}…"
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        return "…"
    more = f"… and {len(value) - MAX_ITEMS} more" if len(value) > MAX_ITEMS else ""
    if isinstance(value, list):
        return [shorten(item, depth + 1) for item in value[:MAX_ITEMS]] + [more] * bool(more)
    items = [*islice(value.items(), MAX_ITEMS), *[(more, "")] * bool(more)]
    return {shorten(name): shorten(item, depth + 1) for name, item in items}


def as_text(arguments: Any, secrets: Collection[str]) -> str:
    return shorten_text(codec.encode(redact(shorten(arguments), secrets)).decode())


def shorten_text(text: str) -> str:
    return text if len(text) <= MAX_ARGUMENTS else f"{text[: MAX_ARGUMENTS - 1]}…"


def storable(text: str, length: int) -> str:
    return text[:length].replace("\0", "\ufffd")


def insert(rows: list[Row]) -> None:
    connection = connections[router.db_for_write(AuditEntry)]
    name, adapt = connection.ops.quote_name, connection.ops.adapt_datetimefield_value
    columns, marks = ", ".join(map(name, Row._fields)), ", ".join(["%s"] * len(Row._fields))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {name(AuditEntry._meta.db_table)} ({columns}) VALUES ({marks})",
            [(adapt(row[0]), *row[1:]) for row in rows],
        )


def write(rows: list[Row]) -> None:
    with bookkeeping(AuditEntry):
        insert(rows)


pending: scheduler.Batch[Row] = scheduler.Batch(write, 0.5)


def record(
    request: MCPRequest,
    server: str,
    outcome: str,
    *,
    component: str = "",
    arguments: Any = None,
    secrets: Collection[str] = (),
    client: str = "",
    detail: str = "",
    duration: float = 0,
    wrote: bool = False,
) -> None:
    """Add an entry; a success that ``wrote`` goes into the transaction that is open."""
    if not conf.AUDIT:
        return
    caller = vars(request).get("caller")
    if "@" in component:  # A URI that nothing answers to.
        component = redact_text(component)
    row = Row(
        timezone.now(),
        server,
        caller.id if caller else "",
        storable(caller.username, 255) if caller else "",
        storable(f"{caller.credential} {caller.label}".strip(), 255) if caller else "",
        storable(client or request.header_map.get("user-agent", ""), 100),
        storable(component, 255),
        as_text(arguments, secrets) if arguments else "",
        str(outcome),
        storable(detail, 255),
        wrote,
        duration * 1000,
    )
    if wrote and outcome == AuditEntry.Outcome.OK:
        insert([row])
    else:
        pending.add(row)
