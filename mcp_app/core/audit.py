"""Writing the audit log. A write's entry commits with it; the rest are batched."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

from django.db import connections, router
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.inputs import codec
from mcp_app.models import AuditEntry
from mcp_app.runtime import scheduler
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.transactions import bookkeeping

SECRET = re.compile(
    r"pass(word|wd|phrase|code)|secret|token|api.?key|(private|access).?key|credential"
    r"|authorization|signature|cookie|card.?num|cvv|cvc"
    r"|(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))(pin|otp|ssn|pwd|pass|jwt|auth)(?-i:(?![a-z]))",
    re.I,
)
# Within a text: what follows "user:" in a URL, "Bearer ", or a name and "=" or ":".
URL_PASSWORD = re.compile(r"(://[^/\s:]*:)[^/\s]*(?=@|…$)")
BEARER = re.compile(r"(\bBearer )\S+")
LABEL = re.compile(r"(?<![\w-])([\w-]+)[\"']? *[=:] *")
REDACTED = "[redacted]"
MAX_ARGUMENTS = 2000
MAX_VALUE = 200
MAX_LABEL = 64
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


@lru_cache(maxsize=1024)
def names_a_secret(name: str) -> bool:
    return SECRET.search(name) is not None


def is_label(value: Any) -> bool:
    """Whether a value may be the name of a secret beside it, as in ``["--password", "..."]``."""
    is_word = isinstance(value, str) and len(value) < MAX_LABEL and " " not in value
    return is_word and names_a_secret(value)


def redact_text(text: str) -> str:
    text = text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}…"
    # Models often send an object as a string, with its secrets inside.
    if text.lstrip()[:1] in ("{", "[") and SECRET.search(text):
        return REDACTED
    if ":" in text or "=" in text:
        text = URL_PASSWORD.sub(rf"\1{REDACTED}", text)
        for label in LABEL.finditer(text):
            if names_a_secret(label[1]):
                text = text[: label.end()] + REDACTED
                break
    return BEARER.sub(rf"\1{REDACTED}", text) if "Bearer " in text else text


def redact(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return redact_text(value)
    if not isinstance(value, (dict, list)):
        return value
    if depth >= MAX_DEPTH:
        return "…"
    if isinstance(value, list):
        return [
            REDACTED if is_label(before) else redact(item, depth + 1)
            for before, item in pairwise([None, *value[:MAX_ITEMS]])
        ]
    items = {
        name[:MAX_VALUE]: REDACTED if names_a_secret(name[:MAX_VALUE]) else redact(item, depth + 1)
        for name, item in islice(value.items(), MAX_ITEMS)
    }
    if "value" in items and any(map(is_label, value.values())):
        items["value"] = REDACTED
    return items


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
    if secrets:
        arguments = {n: REDACTED if n.casefold() in secrets else v for n, v in arguments.items()}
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
        codec.encode(redact(arguments)).decode()[:MAX_ARGUMENTS] if arguments else "",
        str(outcome),
        storable(detail, 255),
        wrote,
        duration * 1000,
    )
    if wrote and outcome == AuditEntry.Outcome.OK:
        insert([row])
    else:
        pending.add(row)
