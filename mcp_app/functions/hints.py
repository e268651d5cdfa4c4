"""Reading a function's type hints, without pydantic."""

import datetime
import inspect
from collections.abc import Callable, Iterator
from decimal import Decimal
from enum import Enum
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from django.db.models import Model
from django.http import HttpRequest

from mcp_app.core.context import Context

ORDINARY = (
    *(str, int, float, bool, list, dict, set, tuple, NoneType, Decimal, UUID, Enum),
    *(datetime.date, datetime.time, datetime.timedelta, Model, Context, HttpRequest),
)


def innermost(function: Any) -> Any:
    """Return what a function's decorators and partials stand for."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, partial) else function


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Leave out the keywords that a partial binds, which Python would let a caller replace."""
    bound: set[str] = set()
    inner = function
    while isinstance(inner := inspect.unwrap(inner, stop=is_partial), partial):
        bound.update(inner.keywords)
        inner = inner.func
    return {n: p for n, p in inspect.signature(function).parameters.items() if n not in bound}


def is_partial(function: Any) -> bool:
    return isinstance(function, partial)


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    target = innermost(function)
    if not inspect.isroutine(target) and not inspect.isclass(target):
        target = type(target).__call__
    return get_type_hints(target, include_extras=True)


def is_a(hint: Any, kinds: Any) -> bool:
    return isinstance(hint, type) and not get_origin(hint) and issubclass(hint, kinds)


def leaves(hint: Any) -> Iterator[Any]:
    """Yield the types and literals that a hint is built from."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        yield from leaves(arguments[0])
    elif origin is None or origin is Literal:
        yield hint
    else:
        if origin not in (Union, UnionType):
            yield origin
        for argument in arguments:
            yield from leaves(argument)


def is_ordinary(hint: Any) -> bool:
    """Whether pydantic is sure to accept the hint."""
    return all(
        leaf in (Any, ...)
        or get_origin(leaf) is Literal
        or (is_a(leaf, ORDINARY) and not has_members(leaf))
        for leaf in leaves(hint)
    )


def has_members(kind: type) -> bool:
    """Whether it is a ``TypedDict`` or a ``NamedTuple``, whose members may be anything."""
    return issubclass(kind, dict | tuple) and hasattr(kind, "__annotations__")


def choices_of(hint: Any) -> Iterator[str]:
    for leaf in leaves(hint):
        if get_origin(leaf) is Literal:
            yield from map(str, get_args(leaf))
        elif is_a(leaf, Enum):
            yield from (str(member.value) for member in leaf)
        elif leaf is bool:
            yield from ("true", "false")
