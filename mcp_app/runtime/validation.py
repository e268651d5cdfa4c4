"""Hearing of the forms that a view validates.

A response does not say whether a form was invalid, and Django has no signal for it. So a project
that declares a view has ``full_clean()`` wrapped. Outside a call of a view it only hands on.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from django.forms import BaseForm, BaseFormSet

listener: ContextVar[Callable[[Any], None] | None] = ContextVar("listener", default=None)


def announced(full_clean: Callable[[Any], None]) -> Callable[[Any], None]:
    @wraps(full_clean)
    def wrapper(self: Any) -> None:
        if listen := listener.get():
            listen(self)
        return full_clean(self)

    return wrapper


@cache
def install() -> None:
    for cls in (BaseForm, BaseFormSet):
        cls.full_clean = announced(cls.full_clean)  # type: ignore[method-assign,assignment]
