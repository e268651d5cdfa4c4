"""The fields that an operator has switched off or masked."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, cast

from mcp_app.orm.policy.members import find_members
from mcp_app.orm.resources import overrides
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


def limits_of(request: MCPRequest, component: Any) -> Limits:
    """A proxy or a child shows its parent's columns, so the parent's limits hold for it too."""
    gate = request.gate
    off: set[str] = set()
    masked: set[str] = set()
    opts = component.resource.model._meta
    for model in opts.all_parents:
        if parent := gate.declared("model", model._meta.label_lower):
            masked.update(cast(Any, parent).resource.masked_fields)
    if switches := by_model(gate.switches):
        keys = [f"model:{m._meta.label_lower}" for m in (opts.model, *opts.all_parents)]
        for home in product([server for server, _ in gate.homes(component)], keys):
            for name, setting in switches.get(home, {}).items():
                is_out = setting.groups and gate.get_groups().isdisjoint(map(str, setting.groups))
                if setting.enabled is False or is_out:
                    off.add(name)
                if setting.masked:
                    masked.add(name)
    return frozenset(off), frozenset(masked)


def switchable_fields(component: Any) -> dict[str, bool]:
    """Return the names of the fields that any caller could get, and whether each can be masked."""
    resource = component.resource
    names = [resource.fields] if isinstance(resource.fields, str) else list(resource.fields)
    if overrides(resource, "get_fields") or overrides(resource, "get_writable_fields"):
        fields = resource.model._meta.get_fields()
        names += [f.name for f in fields if not getattr(f, "hidden", False)]
    members = find_members(resource, (*names, *resource.writable_fields))
    return {name: member is None or member.can_mask for name, member in members.items()}
