"""Which operations, rows and fields a caller may write."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from django.contrib.auth import get_backends
from django.core.exceptions import PermissionDenied
from django.db.models import ManyToOneRel, Model

from mcp_app.core.components import Component
from mcp_app.exceptions import Forbidden
from mcp_app.orm.fields.kinds import is_djangos
from mcp_app.orm.policy.members import find_field, key_members
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.resources import OPERATIONS, permission_name
from mcp_app.runtime.request import MCPRequest

ACTIONS = {"update": "change", "delete": "delete"}


def allows(request: MCPRequest, model: Component, operation: str) -> bool:
    return request.gate.get("operation", f"{model.name}.{operation}") is not None


def controls(request: MCPRequest, model: str, op: str) -> list[Component]:
    """Return what an operator switches to control an operation, or raise if it is not allowed.

    With delete_record switched off, no other data tool deletes either.
    """
    gate = request.gate
    operation, tool = gate.get("operation", f"{model}.{op}"), gate.declared("tool", f"{op}_record")
    tools = [tool] if tool and tool.builtin else []
    if operation is None or not all(map(gate.referable, tools)):
        raise Forbidden(f"You cannot {op} {model}. describe_models says what you can.")
    return [operation, *tools]


class RowRights:
    """Asks about one row at a time. Loading the backends costs more than asking them."""

    def __init__(self, request: MCPRequest):
        self.request = request
        # Django's own say no to every row, and never veto.
        others = [backend for backend in get_backends() if not is_djangos(type(backend))]
        is_above_all = getattr(request.user, "is_superuser", False)
        self.backends = [] if is_above_all else [b for b in others if hasattr(b, "has_perm")]

    def permits(self, scope: Scope, op: str, row: Model) -> bool:
        if not getattr(scope.resource, OPERATIONS[op])(self.request, row):
            return False
        try:
            # As in user.has_perm(), a backend that grants it comes before a later one's veto.
            name = permission_name(scope.model, ACTIONS[op])
            any(backend.has_perm(self.request.user, name, row) for backend in self.backends)
        except PermissionDenied:
            return False
        return True


def is_children(field: Any) -> bool:
    """Whether this is the far end of a foreign key, under which rows can nest."""
    return isinstance(field, ManyToOneRel) and not field.parent_link


def can_write(field: Any) -> bool:
    """A through model has rules of its own."""
    if field is None or field.auto_created:
        return is_children(field)
    if field.many_to_many:
        return bool(field.remote_field.through._meta.auto_created)
    return bool(field.concrete and not field.generated)


@lru_cache(maxsize=2048)
def find_writable(model: Any, names: tuple[str, ...], is_update: bool) -> Mapping[str, Any]:
    fields = [find_field(model, name) for name in names]
    fixed = [key.field for key in key_members(model)] if is_update else []
    return {field.name: field for field in fields if can_write(field) and field not in fixed}


def writable_fields(request: MCPRequest, scope: Scope, row: Model | None = None) -> dict[str, Any]:
    """Return the fields that can be given to a new row, or else changed in this one."""
    names = tuple(scope.resource.get_writable_fields(request, row))
    return switched_on(scope, find_writable(scope.model, names, row is not None))


def switched_on(scope: Scope, fields: Mapping[str, Any]) -> dict[str, Any]:
    if not scope.limits[0]:
        return dict(fields)
    return {name: field for name, field in fields.items() if not scope.withheld(name)}


def writes_by_operation(request: MCPRequest, scope: Scope) -> dict[str, dict[str, Any]]:
    """Return all the fields that this caller can write, for each operation that they have."""
    assert scope.component is not None
    found = {}
    if allows(request, scope.component, "create"):
        found["create"] = writable_fields(request, scope)
    if allows(request, scope.component, "update"):
        names = tuple(scope.resource.get_changeable_fields(request))
        found["update"] = switched_on(scope, find_writable(scope.model, names, True))
    return found
