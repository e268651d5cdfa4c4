"""Reading the list of changes that a caller asks for."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any

from django.db import router

from mcp_app.core.components import Component
from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs import codec
from mcp_app.orm.fields.values import read_list
from mcp_app.orm.policy.access import Access, find_model
from mcp_app.orm.policy.members import find_field, key_members
from mcp_app.orm.policy.scopes import Scope, pinned_database, queryset_of
from mcp_app.orm.read.plans import MAX_FIELDS
from mcp_app.orm.write import rights
from mcp_app.runtime.request import MCPRequest

MAX_CHANGES = 1000
PARTS = {
    "create": ("op", "model", "values"),
    "update": ("op", "model", "pk", "filter", "values", "expect"),
    "delete": ("op", "model", "pk", "filter", "expect"),
}
EXAMPLE = '{"op": "update", "model": "shop.order", "pk": 7, "values": {"status": "paid"}}'


@dataclass(kw_only=True, eq=False)
class Edit:
    place: str  # Where it is in the arguments, such as "changes[2].lines[0]".
    op: str
    scope: Scope
    pk: Any = None
    filter: dict[str, Any] | None = None
    values: dict[str, Any] = field(default_factory=dict)
    expect: dict[str, Any] = field(default_factory=dict)
    children: list[tuple[Any, "Edit"]] = field(default_factory=list)  # Each with its relation.
    keys: list[Any] = field(default_factory=list)  # Of its rows, once they have been found.

    def as_asked(self) -> list[Any]:
        rows = [self.scope.name, str(self.pk), self.filter]
        return [self.place, self.op, *rows, self.values, self.expect]

    def walk(self) -> Iterator["Edit"]:
        yield self
        for _, child in self.children:
            yield from child.walk()


class at(AbstractContextManager[Any]):
    """Have an error say which change it is about."""

    def __init__(self, place: str):
        self.place = place

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self.place and isinstance(error, ToolError):
            error.args = (f"{self.place}: {error}",)


def read_object(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        with suppress(ValueError, ArithmeticError, RecursionError):
            value = codec.decode(value)
    if not isinstance(value, dict) or len(value) > MAX_FIELDS:
        raise ToolError(f"{name} maps names to values; not {quote(value)}.")
    return value


class EditReader:
    """Checks each change's shape and operation. Its values are read when its turn comes."""

    access: Access

    def __init__(self, request: MCPRequest):
        self.request = request
        self.scopes: dict[str, Scope] = {}
        self.operations: dict[str, list[Component]] = {}  # Each with its controls.
        self.relations: dict[Scope, dict[str, Any]] = {}
        self.count = 0

    def read(self, change: Any, place: str) -> Edit:
        with at(place):
            edit = self.read_change(read_object(f"A change, such as {EXAMPLE},", change), place)
        self.nest(edit)
        return edit

    def read_change(self, change: Mapping[str, Any], place: str) -> Edit:
        parts = {n.strip().lower(): value for n, value in change.items() if value not in (None, "")}
        op = str(parts.get("op")).strip().lower()
        if op not in PARTS or "model" not in parts:
            raise ToolError(f"Give 'model', and 'op' as create, update or delete, as in {EXAMPLE}.")
        for name in parts.keys() - PARTS[op]:
            if parts[name] != {}:
                mend = did_you_mean(name, PARTS[op]) or f" It takes: {', '.join(PARTS[op])}."
                raise ToolError(f"{op!r} does not take {quote(name)}.{mend}")
        edit = self.start(place, op, parts["model"], pk=parts.get("pk"))
        edit.values = read_object("'values'", parts.get("values", {}))
        edit.expect = read_object("'expect'", parts.get("expect", {}))
        edit.filter = read_object("'filter'", parts.get("filter", {})) or None
        if op != "create" and (edit.pk is None) == (edit.filter is None):
            raise ToolError("Give either 'pk', or a 'filter' with at least one condition.")
        if op == "update" and not edit.values:
            raise ToolError("'values' is empty. Give the fields to change.")
        return edit

    def start(self, place: str, op: str, model: Any, **parts: Any) -> Edit:
        self.count += 1
        if self.count > MAX_CHANGES:
            raise too_many()
        scope = self.scope_of(str(model))
        if (name := f"{scope.name}.{op}") not in self.operations:
            self.operations[name] = rights.controls(self.request, scope.name, op)
        return Edit(place=place, op=op, scope=scope, **parts)

    def scope_of(self, name: str) -> Scope:
        """Read from the database that is written, since a replica would lag."""
        if name not in self.scopes:
            resource = find_model(self.request, name).resource
            pinned = pinned_database(queryset_of(resource, self.request))
            using = pinned or router.db_for_write(resource.model)
            if not self.scopes:
                self.access = Access(self.request, using=using, home=resource.model)
            elif using != self.access.using:
                raise ToolError(
                    f"{name} is in another database than the changes before it, so they cannot be "
                    "saved all or nothing. Send it in a call of its own."
                )
            self.scopes[name] = self.access.require(resource.model)
        return self.scopes[name]

    def nest(self, edit: Edit) -> None:
        """Take the children out of an edit's values."""
        for name, value in edit.values.items():
            if relation := self.relations_of(edit.scope).get(name.strip().lower()):
                edit.values = {other: v for other, v in edit.values.items() if other != name}
                place = f"{edit.place}.{relation.name}".removeprefix(".")
                with at(place):
                    items = read_children(relation, value)
                for index, item in enumerate(items):
                    with at(f"{place}[{index}]"):
                        child = self.read_child(edit, relation, item, f"{place}[{index}]")
                    self.nest(child)
                    edit.children.append((relation, child))

    def relations_of(self, scope: Scope) -> dict[str, Any]:
        """Return, by each of their names, the relations under which this caller can nest rows."""
        if scope not in self.relations:
            self.relations[scope] = {
                name.lower(): field
                for fields in rights.writes_by_operation(self.request, scope).values()
                for field in filter(rights.is_children, fields.values())
                for name in (field.name, field.accessor_name)
            }
        return self.relations[scope]

    def read_child(self, parent: Edit, relation: Any, item: Any, place: str) -> Edit:
        """One that is given its key is changed, unless the key is a value for a new row."""
        values = dict(read_object("A nested record", item))
        label = relation.related_model._meta.label_lower
        scope = self.scope_of(label)
        keys = [member.field for member in key_members(scope.model)]
        name = next((n for n in values if is_key(scope, n)), None)
        is_value = name != "pk" and keys[0].name in rights.writable_fields(self.request, scope)
        if name is None or is_value or (pk := values.pop(name)) is None:
            return self.start(place, "create", label, values=values)
        if parent.op == "create" or parent.filter:
            raise ToolError("Only a parent that is named by 'pk' can have its children changed.")
        return self.start(place, "update", label, pk=pk, values=values)


def is_key(scope: Scope, name: str) -> bool:
    keys = [member.field for member in key_members(scope.model)]
    return name == "pk" or [find_field(scope.model, name.lower())] == keys


def read_children(relation: Any, value: Any) -> list[Any]:
    try:
        items = [] if value in (None, "") else read_list(value)
    except ValueError as error:
        raise ToolError(str(error)) from None
    if relation.one_to_one and len(items) > 1:
        raise ToolError("This takes one record.")
    return items


def too_many() -> ToolError:
    return ToolError(
        f"One call takes {MAX_CHANGES} changes, nested records included. Send the rest in another."
    )
