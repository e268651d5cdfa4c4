"""The guard that holds while the project's middleware runs around a view."""

import contextlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from asgiref.sync import SyncToAsync, iscoroutinefunction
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
        codes = set(codes_of(self.view))
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code in codes:
                break
            if frame.f_globals is vars(host):  # Which calls each middleware.
                return run()
        return self.guard.execute(effect, run, sql, *rest)


def codes_of(view: Any) -> Iterator[CodeType]:
    """Yield code that is on the stack whenever a view writes."""
    functions = [*layers(view), type(view).__call__, SimpleTemplateResponse.render]
    if iscoroutinefunction(view):  # Its own frames are on another thread.
        functions.append(SyncToAsync.thread_handler)
    for function in functions:
        code = getattr(function, "__code__", None)
        if code and code.co_filename != contextlib.__file__:  # Middleware may be atomic() too.
            yield code
