"""Writing the audit log. A write's entry commits with it; the rest are batched."""

import re
from typing import Any, NamedTuple

from django.db import connections, router
from django.utils import timezone

from mcp_app import background, codec
from mcp_app.conf import conf
from mcp_app.models import AuditEntry
from mcp_app.request import MCPRequest
from mcp_app.transactions import bookkeeping

SECRET = re.compile(
    r"pass(word|wd|phrase|code)|secret|token|api.?key|(private|access).?key|credential"
    r"|authorization|signature|cookie|card.?num|cvv|cvc|(^|[\W_])(pin|otp|ssn|pwd|pass)($|[\W_])",
    re.I,
)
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


def redact(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        # Models often send an object as a string, with its secrets inside.
        if value.lstrip()[:1] in ("{", "[") and SECRET.search(value[:MAX_VALUE]):
            return "[redacted]"
        return value if len(value) <= MAX_VALUE else f"{value[:MAX_VALUE]}…"
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        return "…"
    if isinstance(value, dict):
        return {
            name[:MAX_VALUE]: "[redacted]" if SECRET.search(name) else redact(item, depth + 1)
            for name, item in list(value.items())[:MAX_ITEMS]
        }
    if isinstance(value, list):
        return [redact(item, depth + 1) for item in value[:MAX_ITEMS]]
    return value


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


pending: background.Batch[Row] = background.Batch(write, 0.5)


def record(
    request: MCPRequest,
    server: str,
    outcome: str,
    *,
    component: str = "",
    arguments: Any = None,
    client: str = "",
    detail: str = "",
    duration: float = 0,
    wrote: bool = False,
) -> None:
    """Add an entry; one that ``wrote`` goes into the transaction that is open."""
    if not conf.AUDIT:
        return
    caller = vars(request).get("caller")
    row = Row(
        timezone.now(),
        server,
        caller.id if caller else "",
        storable(str(caller.user.get_username()), 255) if caller else "",
        storable(f"{caller.credential} {caller.label}".strip(), 255) if caller else "",
        storable(client or request.header_map.get("user-agent", ""), 100),
        storable(component, 255),
        codec.encode(redact(arguments)).decode()[:MAX_ARGUMENTS] if arguments else "",
        str(outcome),
        storable(detail, 255),
        wrote,
        duration * 1000,
    )
    if wrote:
        insert([row])
    else:
        pending.add(row)
