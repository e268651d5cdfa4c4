"""The guard that holds while the project's middleware runs around a view."""

import contextlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from asgiref import sync
from django.template.response import SimpleTemplateResponse

from mcp_app.runtime import host
from mcp_app.runtime.guards import WriteGuard
from mcp_app.runtime.statements import Effect
from mcp_app.views.wrappers import layers


class MiddlewareGuard(WriteGuard):
    """Lets middleware keep its books. A view that it calls by itself answers to the call's guard.

    The stack tells the two apart. Handing it a wrapped view would defeat its ``view is ...`` tests.
    """

    def __init__(self, guard: WriteGuard, view: Any):
        super().__init__()
        self.guard, self.view = guard, view

    def execute(self, effect: Effect, run: Callable[[], Any], sql: Any, *rest: Any) -> Any:
        return self.guard.execute(effect, run, sql, *rest) if self.is_in_view() else run()

    def is_in_view(self) -> bool:
        codes, is_awaited = set(codes_of(self.view)), False
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code in codes:
                break
            is_awaited |= frame.f_globals is vars(sync)
            if frame.f_globals is vars(host):  # Which calls each middleware.
                # An async view's own frames are on another thread.
                is_in_hook = frame.f_code is host.Handler.run_view.__code__
                return is_in_hook and is_awaited and sync.iscoroutinefunction(self.view)
        return True


def codes_of(view: Any) -> Iterator[CodeType]:
    """Yield code that is on the stack whenever a sync view writes."""
    for function in [*layers(view), type(view).__call__, SimpleTemplateResponse.render]:
        code = getattr(function, "__code__", None)
        if code and code.co_filename != contextlib.__file__:  # Middleware may be atomic() too.
            yield code
