"""The fields that an operator has switched off or masked."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from mcp_app.core.components import Component
from mcp_app.orm.policy.members import find_members
from mcp_app.runtime.request import MCPRequest

if TYPE_CHECKING:  # Models cannot be imported with the package.
    from mcp_app.core.switches import Setting, Snapshot

Limits = tuple[frozenset[str], frozenset[str]]  # The names that are off, and those masked.


@lru_cache(maxsize=64)
def by_model(snapshot: "Snapshot") -> Mapping[tuple[str, str], Mapping[str, "Setting"]]:
    found: dict[tuple[str, str], dict[str, Setting]] = {}
    for (server, key), setting in snapshot.settings.items():
        kind, _, label = key.partition(":")
        if kind == "field":
            model, _, name = label.rpartition(".")
            found.setdefault((server, f"model:{model}"), {})[name] = setting
    return found


def limits_of(request: MCPRequest, component: Component) -> Limits:
    gate = request.gate
    off: set[str] = set()
    masked: set[str] = set()
    if switches := by_model(gate.switches):
        for home in gate.homes(component):
            for name, setting in switches.get(home, {}).items():
                is_out = setting.groups and gate.get_groups().isdisjoint(map(str, setting.groups))
                if setting.enabled is False or is_out:
                    off.add(name)
                if setting.masked:
                    masked.add(name)
    return frozenset(off), frozenset(masked)


def switchable_fields(component: Any, request: MCPRequest | None = None) -> dict[str, bool]:
    """Return the names of a model's fields, each with whether it can be masked."""
    resource = component.resource
    fields: Iterable[str] = resource.get_fields(request) if request else resource.fields
    members = find_members(resource, (fields,) if isinstance(fields, str) else tuple(fields))
    names = {name: member is None or member.can_mask for name, member in members.items()}
    return dict.fromkeys(resource.writable_fields, False) | names
