"""Seeing through the decorators around a view."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


def closure(function: Any) -> dict[str, Any]:
    variables = {}
    if inspect.isfunction(function):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The cell is empty.
                variables[name] = cell.cell_contents
    return variables


def layers(view: Any) -> list[Any]:
    """Return a view and all that it wraps, outermost first."""
    found = [view]
    for layer in found:
        found += [inner for inner in wrapped_by(layer) if not any(inner is seen for seen in found)]
    return found


def wrapped_by(view: Any) -> list[Any]:
    if inspect.isclass(view):
        # Django REST framework's @api_view makes a class whose handlers call the function.
        members = vars(view) if view.__qualname__ == "WrappedAPIView" else {}
        return [members[name] for name in members.get("http_method_names", ()) if name in members]
    variables = closure(view)
    if inspect.isclass(variables.get("cls")) and hasattr(variables["cls"], "as_view"):
        return [variables["cls"]]
    if hasattr(view, "__wrapped__"):
        return [view.__wrapped__]
    # Not every decorator uses functools.wraps().
    if isinstance(view, functools.partial):
        held = [view.func, *view.args, *view.keywords.values()]
    else:
        held = [*(variables if inspect.isroutine(view) else getattr(view, "__dict__", {})).values()]
    return [value for value in held if callable(value) and not inspect.isclass(value)]


def ninja_operations(view: Any) -> Any:
    """Return the operations behind one of Django Ninja's views; None for any other view."""
    owners: Iterator[Any] = (closure(layer).get("self") for layer in layers(view))
    return next((o.operations for o in owners if type(o).__module__ == "ninja.operation"), None)


def innermost(view: Any) -> Any:
    """Return the class or function that was written as the view."""
    found = layers(view)
    return next((layer for layer in found if not is_wrapper(layer)), found[-1])


def is_wrapper(layer: Any) -> bool:
    if inspect.isclass(layer) or not wrapped_by(layer):
        return False
    if hasattr(layer, "__wrapped__") or not inspect.isfunction(layer):
        return True
    return bool(layer.__code__.co_flags & inspect.CO_VARKEYWORDS)


def as_published(view: Any) -> Any:
    """Return a view with the decorators that were applied after ours, which may be its guards."""
    published = getattr(inspect.getmodule(view), getattr(view, "__name__", ""), view)
    return published if any(layer is view for layer in layers(published)) else view


def django_decorators(view: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Yield each of Django's own wrappers around a view that holds ``name``, with that value."""
    while inspect.isfunction(view):
        variables = closure(view)
        if name in variables and view.__globals__.get("__name__", "").startswith("django."):
            yield view, variables[name]
        view = getattr(view, "__wrapped__", None)
