"""Writing the audit log. A write's entry commits with it; the rest are batched."""

from collections.abc import Collection, Mapping
from itertools import islice, product
from typing import Any

from django.db import DatabaseError, connections, transaction
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.exceptions import WRONG_CHARSET
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import REDACTED, redact, redact_text
from mcp_app.models import AuditEntry
from mcp_app.runtime import scheduler, tenants
from mcp_app.runtime.error_reports import secrets_in
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.runtime.transactions import bookkeeping

MAX_ARGUMENTS = 2000
MAX_VALUE = 200
MAX_ITEMS = 30
MAX_DEPTH = 6
FREE_TEXTS = ("username", "credential", "client", "component", "arguments", "detail", "error")


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}… (cut from {len(text)} characters)"


def shorten(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return cut(value, MAX_VALUE)
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        return f"… ({len(value)} items, nested too deep to keep)" if value else value
    more = f"… and {len(value) - MAX_ITEMS} more" if len(value) > MAX_ITEMS else ""
    if isinstance(value, list):
        return [shorten(item, depth + 1) for item in value[:MAX_ITEMS]] + [more] * bool(more)
    items = [*islice(value.items(), MAX_ITEMS), *[(more, "")] * bool(more)]
    return {shorten(name): shorten(item, depth + 1) for name, item in items}


def as_text(arguments: Any, secrets: Collection[str]) -> str:
    return cut(codec.encode(redact(shorten(arguments), secrets)).decode(), MAX_ARGUMENTS)


def storable(text: str, length: int | None = None) -> str:
    return text[:length].replace("\0", "\ufffd").encode(errors="replace").decode()


def describe(caller: Caller) -> dict[str, str]:
    credential = f"{caller.credential} {caller.label}".strip()
    return {"user_id": caller.id, "username": caller.username, "credential": credential}


def record(
    request: MCPRequest | None,
    server: str,
    outcome: str,
    *,
    who: Mapping[str, str] | None = None,
    tenant: tenants.Tenant | None = None,
    component: str = "",
    arguments: Any = None,
    secrets: Collection[str] = (),
    client: str = "",
    detail: str = "",
    error: str = "",
    change: str = "",
    duration: float = 0,
    wrote: bool = False,
) -> AuditEntry | None:
    """Add an entry; a success that ``wrote`` goes into the transaction that is open.

    ``who`` gives any of ``user_id``, ``username`` and ``credential``, in the place of the request's
    caller. ``error`` is the text that the client got; secrets among the arguments are taken out.
    """
    if not conf.AUDIT:
        return None
    caller: Caller | None = getattr(request, "caller", None)
    tenant = tenant or (caller.tenant if caller else tenants.current())
    who = who or (describe(caller) if caller else {})
    if "@" in component:  # A URI that nothing answers to.
        component = redact_text(component)
    entry = AuditEntry(
        tenant=tenant.label,
        created_at=timezone.now(),
        server=server,
        user_id=who.get("user_id", ""),
        username=storable(who.get("username", ""), 255),
        credential=storable(who.get("credential", ""), 255),
        client=storable(
            client or (request.header_map.get("user-agent", "") if request else ""), 100
        ),
        component=storable(component, 255),
        arguments=as_text(arguments, secrets) if arguments else "",
        outcome=str(outcome),
        detail=storable(detail, 255),
        error=storable(cut(without_secrets(error, arguments, secrets), MAX_ARGUMENTS))
        if error
        else "",
        change=change,
        count=1,
        wrote=wrote,
        duration=duration * 1000,
    )
    if wrote and outcome == AuditEntry.Outcome.OK:
        store([entry])
    else:
        pending.add(entry, tenant=tenant)
    return entry


def without_secrets(error: str, arguments: Any, secrets: Collection[str]) -> str:
    """An error often repeats the argument that it refuses."""
    error = error[: 10 * MAX_ARGUMENTS]
    hidden = set(secrets_in(arguments, redact(arguments, secrets))) - {""}
    for secret in sorted(hidden, key=len, reverse=True):
        for spelling in (secret, repr(secret)[1:-1]):
            error = error.replace(spelling, REDACTED)
    return redact_text(error)


def write(entries: list[AuditEntry]) -> None:
    with bookkeeping(AuditEntry):
        store(entries)


def store(entries: list[AuditEntry]) -> None:
    """An older MySQL database, in latin1 or utf8mb3, refuses some characters."""
    rows = AuditEntry.everyones.using(using := tenants.alias(AuditEntry))
    texts = (getattr(entry, name) for entry in entries for name in FREE_TEXTS)
    if connections[using].vendor == "mysql" and not all(map(str.isascii, texts)):
        try:
            with transaction.atomic(using):
                rows.bulk_create(entries, batch_size=200)
            return
        except DatabaseError as error:
            if error.args[:1] != (WRONG_CHARSET,):
                raise
        fields: Any = map(AuditEntry._meta.get_field, FREE_TEXTS)
        for entry, field in product(entries, fields):
            escaped = getattr(entry, field.name).encode("ascii", "backslashreplace").decode()
            setattr(entry, field.name, escaped[: field.max_length])
    rows.bulk_create(entries, batch_size=200)


def count_again(entry: AuditEntry) -> None:
    entry.count += 1
    recounted.add(entry)


def write_counts(entries: list[AuditEntry]) -> None:
    """One that is not stored yet will be, with its latest count. MySQL gives back no keys."""
    with bookkeeping(AuditEntry):
        for entry in {id(entry): entry for entry in entries}.values():
            same = {name: getattr(entry, name) for name in ("created_at", "user_id", "outcome")}
            AuditEntry.everyones.filter(**same).update(count=entry.count)


pending = scheduler.Batch(write, 0.5)
recounted = scheduler.Batch(write_counts, 1)
