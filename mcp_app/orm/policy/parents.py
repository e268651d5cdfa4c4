"""Rows that belong to others: ``scoped_by``, and the refusal of a model that needs it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist

from mcp_app.orm.resources import UNDECLARED, ModelResource, overrides

# Finds a server's component for a model by its label, whether or not the caller may use it.
Declared = Callable[[str], Any]


def parent_paths(resource: ModelResource) -> list[str]:
    paths = resource.scoped_by or ()
    return [paths] if isinstance(paths, str) else list(paths)


def parent_model(model: Any, path: str) -> Any:
    """Return the model that a path of to-one relations leads to, or None if it is no such path."""
    for name in path.split("__"):
        try:
            field = model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
        if not (field.related_model and (field.many_to_one or field.one_to_one)):
            return None
        model = field.related_model
    return model


@cache
def ancestors(model: Any) -> Mapping[str, str]:
    """Return the labels of all that foreign keys lead to, nearest first, each with its path."""
    paths, queue = {model._meta.concrete_model: ""}, [model._meta.concrete_model]
    for current in queue:
        for field in current._meta.get_fields(include_hidden=True):
            # The other end of a GenericRelation is a foreign key in all but name.
            is_key = field.many_to_one or (field.one_to_one and field.concrete)
            target = is_key and field.related_model and field.related_model._meta.concrete_model
            if target and target not in paths:
                paths[target] = f"{paths[current]}__{field.name}".removeprefix("__")
                queue.append(target)
    found = {target._meta.label_lower: paths[target] for target in queue[1:]}
    proxies = [other._meta for other in apps.get_models() if other._meta.proxy]
    return found | {
        o.label_lower: paths[o.concrete_model] for o in proxies if o.concrete_model in queue[1:]
    }


def find_fault(resource: ModelResource, declared: Declared) -> tuple[str, str] | None:
    """Return why it is unknown which of a model's rows may be seen, and what to declare."""
    if resource.scoped_by is not UNDECLARED:
        return wrong_parent(resource, declared, ())
    if overrides(resource, "get_queryset"):
        return None
    opts: Any = resource.model._meta
    while opts.proxy:
        opts = opts.proxy_for_model._meta
        if (parent := declared(opts.label_lower)) and parent.resource.restricts_rows:
            return (
                "It is a proxy of rows that not everybody may see, and it has no scope itself.",
                "Add a get_queryset() to its declaration, or scoped_by=None to show every row.",
            )
    for label, path in ancestors(resource.model).items():
        if (parent := declared(label)) and parent.resource.restricts_rows:
            is_usable = parent_model(resource.model, path) is parent.resource.model
            line = f"scoped_by={path!r}" if is_usable else "a get_queryset()"
            return (
                "Its rows belong to rows that not everybody may see, and it has no scope itself.",
                f"Add {line} to its declaration, or scoped_by=None to show every row.",
            )
    return None


def wrong_parent(
    resource: ModelResource, declared: Declared, seen: tuple[ModelResource, ...]
) -> tuple[str, str] | None:
    if resource in seen:
        return "'scoped_by' leads in a circle.", "Give one of the models a get_queryset() instead."
    for path in parent_paths(resource):
        model = parent_model(resource.model, str(path))
        if model is None:
            keys = [field.name for field in resource.model._meta.fields if field.is_relation]
            return f"scoped_by={path!r} is no foreign key.", f"Choose among: {', '.join(keys)}."
        if (parent := declared(model._meta.label_lower)) is None:
            return (
                f"scoped_by={path!r} leads to a model that is not declared.",
                f"Declare it, or go on to one that is, as in scoped_by='{path}__owner'.",
            )
        if fault := wrong_parent(parent.resource, declared, (*seen, resource)):
            return fault
    return None
