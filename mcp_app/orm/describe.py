"""What a caller needs to know of a model to query it."""

import inspect
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any

from django.conf import settings
from django.db import connections, router, transaction
from django.db.models import FileField
from django.utils import timezone
from django.utils.text import Truncator

from mcp_app.core.components import Component
from mcp_app.exceptions import ToolError
from mcp_app.orm.aggregate import aggregates
from mcp_app.orm.aggregate.metrics import declared_metrics
from mcp_app.orm.fields.kinds import choices_of
from mcp_app.orm.fields.output import encode
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import Member, key_members
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, pages, queries
from mcp_app.orm.resources import OPERATIONS
from mcp_app.orm.sql.tables import by_table
from mcp_app.orm.write import rights
from mcp_app.runtime.request import MCPRequest

MAX_CHOICES = 50
MAX_DESCRIBED = 50
SUMMARY_LENGTH = 100
USE_NAMES = {"compare": "filter", "order": "order_by", "group": "group_by"}


def describe(request: MCPRequest, names: Sequence[Any]) -> dict[str, Any]:
    """Return the named models in full; or an index of all, or of those that "shop.*" matches."""
    if len(names) > MAX_DESCRIBED:
        raise ToolError(f"Ask for at most {MAX_DESCRIBED} models at once.")
    texts = [str(name).strip().lower() for name in names]
    if all(text.endswith("*") for text in texts):
        return index(request, tuple(text[:-1] for text in texts) or ("",))
    access = Access(request)
    scopes = [access.named(name) for name in names]
    result = surroundings([scope.db for scope in scopes])
    space = pages.room() - pages.length(encode(result)) - sum(map(len, texts)) - pages.NOTES_LENGTH
    details = [fit_detail(detail(access, scope), space) for scope in scopes]
    size = max(pages.leading(details, space), 1)
    if rest := [scope.name for scope in scopes[size:]]:
        result["note"] = f"There is no room for {', '.join(rest)}. Ask for them in another call."
    return {"models": details[:size]} | result


def surroundings(databases: Sequence[str]) -> dict[str, Any]:
    """Return what a question about "last month", or in SQL, depends on."""
    today = timezone.localdate() if settings.USE_TZ else timezone.now().date()
    dialects = {connections[alias].display_name.lower() for alias in set(databases)}
    facts = {"today": today, "time_zone": timezone.get_current_timezone_name()}
    return facts | ({"dialect": ", ".join(sorted(dialects))} if dialects else {})


def index(request: MCPRequest, prefixes: tuple[str, ...]) -> dict[str, Any]:
    visible: Any = [c for c in request.gate.visible("model") if c.name.startswith(prefixes)]
    entries = [heading(request, c, first_sentence(request.gate.describe(c))) for c in visible]
    result = surroundings([router.db_for_read(c.resource.model) for c in visible])
    space = pages.room() - pages.NOTES_LENGTH
    for keys in ("model", "operations"), ("model",):
        if pages.leading(entries, space) < len(entries):
            entries = [{key: entry[key] for key in keys if key in entry} for entry in entries]
            result["note"] = """For descriptions, ask for fewer, as with models: ["app.a*"]."""
    if (size := pages.leading(entries, space)) < len(entries):
        apps = ", ".join(dict.fromkeys(c.name.partition(".")[0] for c in visible[size:]))
        result["note"] += f" There are more, in: {Truncator(apps).chars(space // 10)}."
        entries = entries[: size * 9 // 10]
    return {"models": entries} | result


def first_sentence(text: str) -> str:
    sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n", text, maxsplit=1)[0]
    return Truncator(" ".join(sentence.split())).chars(SUMMARY_LENGTH)


def heading(request: MCPRequest, component: Component, description: str) -> dict[str, Any]:
    found = {name: request.gate.get("operation", f"{component.name}.{name}") for name in OPERATIONS}
    operations = {name: request.gate.describe(one) for name, one in found.items() if one}
    entry = {
        "model": component.name,
        "description": description,
        "operations": list(operations),
        "operation_help": {name: text for name, text in operations.items() if text},
    }
    return {key: value for key, value in entry.items() if value}


def detail(access: Access, scope: Scope) -> dict[str, Any]:
    request = access.request
    assert scope.component is not None
    entry = heading(request, scope.component, request.gate.describe(scope.component))
    fields = {member.name: field_entry(access, scope, member) for member in access.members(scope)}
    tables = by_table(tuple(request.gate.visible("model")))
    entry["table"] = next(name for name, model in tables.items() if model is scope.model)
    if scope.refusal:
        entry["unavailable"] = str(scope.refusal)
    if scope.shows_key:
        keys = [member.name for member in key_members(scope.model)]
        entry["pk"] = keys if len(keys) > 1 else keys[0]
    entry["fields"] = fields
    if search := [path.name for path, _ in filters.search_paths(access, scope)]:
        entry["search"] = search
    if settings.USE_TZ and any(field["type"] == "datetime" for field in fields.values()):
        entry["time_zone"] = timezone.get_current_timezone_name()
    if metrics := declared_metrics(access, scope):
        entry["metrics"] = metrics
    mark_writable(access, scope, fields)
    return entry


def mark_writable(access: Access, scope: Scope, fields: dict[str, Any]) -> None:
    operations = rights.writes_by_operation(access.request, scope)
    for name, field in ChainMap(*reversed(operations.values())).items():
        if rights.is_children(field) and not access.get(field.related_model):
            continue
        if name not in fields:
            fields[name] = field_entry(access, scope, Member(name, field)) | {"write_only": True}
        if rights.is_children(field):
            fields[name]["write"] = "nested records"
        else:
            is_optional = field.blank or field.has_default() or field.has_db_default()
            fields[name]["write"] = "optional" if is_optional else "required"
        if len(able := [op for op in operations if name in operations[op]]) < len(operations):
            fields[name]["write_on"] = able[0]


def fit_detail(entry: dict[str, Any], space: int) -> dict[str, Any]:
    """Leave out what a caller can best do without, until a model's description fits."""
    for key in ("help", "label", "choices"):
        if pages.length(encode(entry)) <= space:
            return entry
        entry["description"] = Truncator(entry.get("description", "")).chars(space // 10)
        entry["note"] = "Some details of the fields are left out, for their length."
        for field in entry["fields"].values():
            field.pop(key, None)
    fields = list(entry.pop("fields").items())
    size = pages.leading(fields, space - pages.length(encode(entry)) - 100)
    if size < len(fields):
        entry["note"] += f" So are {len(fields) - size} more fields."
    return entry | {"fields": dict(fields[:size])}


def field_entry(access: Access, scope: Scope, member: Member) -> dict[str, Any]:
    entry: dict[str, Any]
    if member.getter:
        summary = inspect.cleandoc(member.doc).partition("\n\n")[0]
        entry = {"type": "computed", "masked": member.is_masked, "help": summary}
        return {key: value for key, value in entry.items() if value}
    target = access.cross(scope, member)
    if target or member.is_remote:
        entry = {"type": "to-many" if member.is_many else "to-one", "to": target and target.name}
        if target and member.field.many_to_many:
            entry["through"] = through(member.field)
    else:
        adapter = member.adapter
        unfit = [name for use, name in USE_NAMES.items() if adapter and member.why_not(use)]
        entry = {
            "type": adapter.kind if adapter else member.kind,
            "choices": choices(member.output_field),
            "masked": member.is_masked,
            "unit": ", ".join(name for name in member.units if name in scope.members),
            "not_for": unfit,
        }
    if not member.is_remote and member.column != member.name:
        entry["column"] = member.column
    field = member.field
    if isinstance(field, FileField) and not member.is_masked:
        entry["type"] = "file"
    label = str(getattr(field, "verbose_name", ""))
    details = {
        "null": not member.is_many and getattr(field, "null", False),
        "label": label if label.casefold() != member.name.replace("_", " ").casefold() else "",
        "help": str(getattr(field, "help_text", "")),
    }
    return {key: value for key, value in (entry | details).items() if value}


def through(field: Any) -> str:
    """Spell a many-to-many relation's table for SQL, with the column for this side first."""
    first, last = field.path_infos[0], field.path_infos[-1]
    near, far = (
        first.join_field.get_joining_fields()[0][1],
        last.join_field.get_joining_fields()[0][0],
    )
    return f"{first.to_opts.db_table}({near.column}, {far.column})"


def choices(field: Any) -> Any:
    """List the values; with their labels, where those say more."""
    pairs = [(key, str(label)) for key, label in choices_of(field) if key is not None]
    if len(pairs) > MAX_CHOICES:
        pairs[MAX_CHOICES:] = [("...", f"{len(pairs) - MAX_CHOICES} more")]
    if all(str(key).replace("_", " ").casefold() == label.casefold() for key, label in pairs):
        return [key for key, _ in pairs]
    return {str(key): label for key, label in pairs}


def exposure(request: MCPRequest, component: Component) -> tuple[list[str], int]:
    """Return the fields, and the number of rows, that this caller sees of a model."""
    access = Access(request)
    scope = access.named(component.name)
    return [member.name for member in access.members(scope)], queries.count(access, scope)


def failures(request: MCPRequest, component: Any) -> Iterator[tuple[str, str]]:
    """Read one row of a model, and yield each field or metric that fails, with the reason.

    The name is empty where no row can be read at all. The reasons are for the project's
    developers, and can hold an exception's text.
    """
    model = component.resource.model

    def attempt(read: Any, **arguments: Any) -> str:
        try:
            access = Access(request)
            scope = access.scopes[model, True] = access.open(model, component)
            with transaction.atomic(scope.db):  # On PostgreSQL, a failure spoils a transaction.
                read(access, scope, **arguments)
        except Exception as error:
            cause = error.__cause__
            return f"{type(cause or error).__name__}: {cause or error}"
        return ""

    access = Access(request)
    scope = access.open(model, component)
    if reason := attempt(queries.query, limit=1):
        names = [member.name for member in access.members(scope)]
        reasons = {name: attempt(queries.query, limit=1, fields=[name]) for name in names}
        broken = {name: reason for name, reason in reasons.items() if reason}
        yield from broken.items() if 0 < len(broken) < len(names) else [("", reason)]
    for name in scope.resource.metrics:
        if reason := attempt(aggregates.GroupQuery, metrics=[name]):
            yield name, reason
