"""Seeing through the decorators around a view."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any


def held_by(function: Any) -> dict[int, Any]:
    """Return the values that a function closes over, by their place."""
    values = {}
    for place, cell in enumerate((inspect.isfunction(function) and function.__closure__) or ()):
        with suppress(ValueError):  # The cell is empty.
            values[place] = cell.cell_contents
    return values


def layers(view: Any) -> list[Any]:
    """Return a view and all that it wraps, outermost first."""
    found = [view]
    for layer in found:
        found += [inner for inner in wrapped_by(layer) if not any(inner is seen for seen in found)]
    return found


def class_of(view: Any) -> Any:
    """Return the class whose ``as_view()`` made this very function. Wrappers copy its marks."""
    cls = getattr(view, "view_class", None) or getattr(view, "cls", None)
    return cls if cls and any(value is cls for value in held_by(view).values()) else None


def wrapped_by(view: Any) -> list[Any]:
    if inspect.isclass(view):
        return []
    if cls := class_of(view):
        return [cls]
    if hasattr(view, "__wrapped__"):
        return [view.__wrapped__]
    # Not every decorator uses functools.wraps().
    if isinstance(view, functools.partial):
        held = [view.func, *view.args, *view.keywords.values()]
    elif inspect.isroutine(view):
        held = [*held_by(view).values()]
    else:
        held = [*getattr(view, "__dict__", {}).values()]
    return [value for value in held if callable(value) and not inspect.isclass(value)]


def innermost(view: Any) -> Any:
    """Return the class or function that was written as the view."""
    found = layers(view)
    return next((layer for layer in found if not is_wrapper(layer)), found[-1])


def is_wrapper(layer: Any) -> bool:
    if not wrapped_by(layer):
        return False
    if hasattr(layer, "__wrapped__") or not inspect.isfunction(layer):
        return True
    return bool(layer.__code__.co_flags & inspect.CO_VARKEYWORDS)


def as_published(view: Any) -> Any:
    """Return a view with the decorators that were applied after ours, which may be its guards."""
    published = getattr(inspect.getmodule(view), getattr(view, "__name__", ""), view)
    return published if any(layer is view for layer in layers(published)) else view


def uses_of(decorator: Callable[[Any], Any], view: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each wrapper that ``decorator(argument)`` put around a view, with that argument.

    Django's decorators leave no mark. One that we make ourselves shows where they keep it.
    """

    def plain() -> None: ...
    async def awaited() -> None: ...

    argument = object()
    places = {
        sample.__code__: place
        for sample in map(decorator(argument), (plain, awaited))
        for place, value in held_by(sample).items()
        if value is argument
    }
    while inspect.isfunction(view):
        if view.__code__ in places:
            yield view, held_by(view)[places[view.__code__]]
        view = getattr(view, "__wrapped__", None)
