"""A ``process_view()`` may keep its books for a read-only caller, but may also call the view."""

import threading
from collections.abc import Callable
from typing import Any

from mcp_app.exceptions import Forbidden
from mcp_app.runtime.guards import ReadOnlyGuard, WriteGuard
from mcp_app.runtime.statements import Effect
from mcp_app.runtime.transactions import CallTransaction


class TentativeGuard(WriteGuard):
    """Lets through the writes that can be rolled back: those of this thread."""

    has_written = False

    def __init__(self, guard: WriteGuard):
        super().__init__()
        self.guard, self.thread = guard, threading.current_thread()

    def execute(self, effect: Effect, run: Callable[[], Any], sql: Any, *rest: Any) -> Any:
        if threading.current_thread() is not self.thread:
            return self.guard.execute(effect, run, sql, *rest)
        self.has_written = True
        return run()


def run_hook(hook: Callable[[], Any], guard: WriteGuard) -> Any:
    """One that answers stands for the view, so a read-only caller's writes in it are undone."""
    if not isinstance(guard, ReadOnlyGuard):
        with guard:
            return hook()
    with CallTransaction(eager=False), TentativeGuard(guard) as tentative:
        response = hook()
        if response is not None and tentative.has_written:
            guard.refusal = Forbidden(guard.message)
        guard.check()
    return response
