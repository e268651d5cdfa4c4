"""Checks of a model's declaration."""

import inspect
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from django.core import checks
from django.db import connections

from mcp_app.exceptions import ToolError, did_you_mean
from mcp_app.inputs.secrets import is_secret_field
from mcp_app.orm.aggregate import expressions
from mcp_app.orm.policy.members import (
    expand,
    find_field,
    find_member,
    public_names,
    spellings,
)
from mcp_app.orm.policy.parents import find_fault
from mcp_app.orm.policy.scopes import ModelComponent
from mcp_app.orm.resources import OPERATIONS, RESOURCE_OPTIONS, ModelResource, overrides
from mcp_app.orm.write.rights import can_write

Problem = tuple[str, str, str]  # An id, what is wrong, and the mend.

VENDORS = ("sqlite", "postgresql", "mysql")

# What other libraries, or the names of the operations, lead people to write for a hook.
MISNOMERS = {
    "get_queryset": ["queryset", "get_query_set", "has_object_permission"],
    "has_view_permission": ["has_permission", "has_read_permission", "permission_classes"],
    "has_add_permission": ["has_create_permission"],
    "has_change_permission": ["has_update_permission", "has_edit_permission"],
}


def refuse_what_is_ignored(resource: ModelResource) -> None:
    """A restriction with no effect is a leak. Servers skip system checks, so this raises."""
    for slip in ignored_restrictions(resource):
        raise TypeError(f"In the resource of {resource.model._meta.label}, {slip}")


def ignored_restrictions(resource: ModelResource) -> Iterator[str]:
    for name in RESOURCE_OPTIONS:
        if inspect.iscoroutinefunction(getattr(resource, name)):  # It would count as a yes.
            yield f"{name}() must be a plain def, not async."
    if "obj" in inspect.signature(resource.has_view_permission).parameters:
        yield "has_view_permission() is never given a row. Drop 'obj'; hide rows in get_queryset()."
    for hook, misnomers in MISNOMERS.items():
        for name in misnomers:
            if hasattr(resource, name) and not overrides(resource, hook):
                yield f"{name!r} would be ignored. Write {hook}() instead."
    if isinstance(resource.masked_fields, str):
        yield f"'masked_fields' must be a list, such as [{resource.masked_fields!r}]."
    for name in resource.masked_fields:
        member = find_member(resource, name)
        if member is None and name not in resource.fields:
            yield f"'masked_fields' names {name!r}, which is no field.{suggest(resource, name)}"
        if member and not member.can_mask:
            yield f"{name!r} cannot be masked, since it is a key. Leave it out of 'fields'."
    for name in ("permission", "enabled"):
        if hasattr(resource, name) and not inspect.ismethod(getattr(resource, name)):
            yield f"{name!r} would be ignored. Pass it as mcp.model(..., {name}=...)."


def check_model(component: ModelComponent) -> Iterator[checks.CheckMessage]:
    resource = component.resource
    for code, message, hint in chain(*(check(resource) for check in CHECKS)):
        level = checks.Error if code.startswith("E") else checks.Warning
        yield level(message, hint=hint.strip(), obj=component, id=f"mcp_app.{code}")


def check_keys(models: Mapping[str, Any]) -> Iterator[checks.CheckMessage]:
    """Check one server's models, by name, against each other."""
    for component in models.values():
        if fault := find_fault(component.resource, models.get):
            yield checks.Error(fault[0], hint=fault[1], obj=component, id="mcp_app.E110")
        for name in component.resource.writable_fields:
            target = getattr(find_field(component.resource.model, name), "related_model", None)
            if target and target._meta.label_lower not in models:
                yield checks.Warning(
                    f"{name!r} can never be set, since the model that it points at is hidden.",
                    hint=f"Declare it too: mcp.model({target.__name__}, fields=['pk']).",
                    obj=component,
                    id="mcp_app.W102",
                )


def suggest(resource: ModelResource, name: str) -> str:
    names = [field.name for field in resource.model._meta.get_fields()]
    return did_you_mean(name, names) or f" Choose among: {', '.join(names)}."


def check_fields(resource: ModelResource) -> Iterator[Problem]:
    model, fields = resource.model, resource.fields
    if not any(connections[alias].vendor in VENDORS for alias in connections):
        hint = "Offer its data through a tool or a view instead."
        yield "E109", "Models are served from SQLite, PostgreSQL, MariaDB or MySQL only.", hint
    if overrides(resource, "get_fields"):
        return
    if not fields or (isinstance(fields, str) and fields != "__all__"):
        example = list(public_names(model))[:5]
        yield "E101", "'fields' must be a list of names.", f"Set fields={example}, or '__all__'."
        return
    members = {
        name: find_member(resource, name) for name in expand(model, fields, resource.exclude)
    }
    for name, member in members.items():
        if member is None and not may_annotate(resource, name):
            yield "E102", f"{name!r} is no field, property or annotation.", suggest(resource, name)
        elif member and member.field and member.field.concrete and is_secret_field(member.field):
            yield "W101", f"{name!r} looks like a secret.", "Remove it from 'fields'."
    for name in resource.exclude:
        if find_field(model, name) is None:
            yield "E103", f"'exclude' names {name!r}, which is no field.", suggest(resource, name)
    for name in resource.search_fields:
        if (first := name.lstrip("^=@").partition("__")[0]) not in members:
            hint = f"Add {first!r} to 'fields': a search would give a hidden field away."
            yield "E104", f"'search_fields' names {name!r}, which is not exposed.", hint


def may_annotate(resource: ModelResource, name: str) -> bool:
    """Annotations are known only with a request, so judge by whether this looks like a slip."""
    if "__" in name:
        return False
    if overrides(resource, "get_queryset"):
        names = [field.name for field in resource.model._meta.get_fields()]
        is_slip = any(is_one_edit_apart(name, other) for other in names)
        return not is_slip
    return (
        type(resource.model._default_manager).get_queryset
        is not type(resource.model._base_manager).get_queryset
    )


def is_one_edit_apart(one: str, other: str) -> bool:
    """Whether a letter is missing, added or swapped. Short names differ so little on purpose."""

    def shortened(text: str) -> set[str]:
        return {text, *(text[:index] + text[index + 1 :] for index in range(len(text)))}

    return len(other) > 3 and not shortened(one.lower()).isdisjoint(shortened(other.lower()))


def check_writes(resource: ModelResource) -> Iterator[Problem]:
    operations: Any = resource.operations
    if isinstance(operations, str) or not set(operations) <= set(OPERATIONS):
        hint = f"Give a list with any of {', '.join(map(repr, OPERATIONS))}."
        yield "E105", f"operations={operations!r} is not valid.", hint
        return
    is_declared = resource.writable_fields or overrides(resource, "get_writable_fields")
    if {"create", "update"} & set(operations) and not is_declared:
        hint = "List the fields that callers may set in 'writable_fields'."
        yield "E106", "'operations' allows writing, but no field is writable.", hint
    for name in resource.writable_fields:
        field = find_field(resource.model, name)
        if field is None:
            yield "E107", f"The writable {name!r} is no field.", suggest(resource, name)
        elif not can_write(field):
            hint = "Remove it. For a relation with a through model, write that model itself."
            yield "E108", f"{name!r} cannot be written by value.", hint


def check_metrics(resource: ModelResource) -> Iterator[Problem]:
    metrics, example = resource.metrics, 'Write metrics = {"revenue": "sum(quantity * price)"}.'
    if not isinstance(metrics, Mapping) or not all(str(name).isidentifier() for name in metrics):
        yield "E111", "'metrics' must map names such as 'revenue' to definitions.", example
        return
    exposed = expand(resource.model, resource.fields, resource.exclude)
    known = {"pk", *(spelling for name in exposed for spelling in spellings(resource.model, name))}
    for name in metrics:
        try:
            nodes = list(expressions.walk(expressions.parse(name, metrics)))
        except ToolError as error:
            yield "E111", f"The metric {name!r} is wrong. {error}", example
            continue
        used = {
            n.text.replace(".", "__").split("__")[0]
            for n in nodes
            if isinstance(n, expressions.Name)
        }
        for field in () if overrides(resource, "get_fields") else sorted(used - known):
            yield "E111", f"The metric {name!r} uses {field!r}.", f"Add {field!r} to 'fields'."


CHECKS = (check_fields, check_writes, check_metrics)
