"""What a caller needs to know of a model to query it."""

import inspect
import re
from collections import ChainMap
from typing import Any

from django.conf import settings
from django.db.models import FileField
from django.utils import timezone
from django.utils.text import Truncator

from mcp_app.core.components import Component
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import Member, key_members
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, queries
from mcp_app.orm.resources import OPERATIONS
from mcp_app.orm.write import rights
from mcp_app.runtime.request import MCPRequest

MAX_CHOICES = 50
SUMMARY_LENGTH = 100


def index(request: MCPRequest) -> dict[str, Any]:
    entries = []
    for component in request.gate.visible("model"):
        summary = first_sentence(request.gate.describe(component))
        entries.append(heading(request, component, summary))
    return {"models": entries}


def first_sentence(text: str) -> str:
    sentence = re.split(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n", text, maxsplit=1)[0]
    return Truncator(" ".join(sentence.split())).chars(SUMMARY_LENGTH)


def heading(request: MCPRequest, component: Component, description: str) -> dict[str, Any]:
    operations = [name for name in OPERATIONS if rights.allows(request, component, name)]
    entry = {"model": component.name, "description": description, "operations": operations}
    return {key: value for key, value in entry.items() if value}


def detail(access: Access, scope: Scope) -> dict[str, Any]:
    request = access.request
    assert scope.component is not None
    entry = heading(request, scope.component, request.gate.describe(scope.component))
    fields = {member.name: field_entry(access, scope, member) for member in access.members(scope)}
    if scope.shows_key:
        keys = [member.name for member in key_members(scope.model)]
        entry["pk"] = keys if len(keys) > 1 else keys[0]
    entry["fields"] = fields
    if search := [path.name for path, _ in filters.search_paths(access, scope)]:
        entry["search"] = search
    if settings.USE_TZ and any(field["type"] == "datetime" for field in fields.values()):
        entry["time_zone"] = timezone.get_current_timezone_name()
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


def field_entry(access: Access, scope: Scope, member: Member) -> dict[str, Any]:
    entry: dict[str, Any]
    if member.getter:
        entry = {"type": "computed", "help": inspect.cleandoc(member.doc).partition("\n\n")[0]}
        return {key: value for key, value in entry.items() if value}
    target = access.cross(scope, member)
    if target or member.is_remote:
        entry = {"type": "to-many" if member.is_many else "to-one", "to": target and target.name}
    else:
        entry = {"type": member.kind, "choices": choices(member.output_field)}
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


def choices(field: Any) -> Any:
    """List the values; with their labels, where those say more."""
    pairs = [(key, str(label)) for key, label in field.flatchoices if key is not None]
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
