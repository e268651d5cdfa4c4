"""A Celery task that a function sends must find the rows that the function has written."""

import threading
from contextvars import copy_context
from typing import Any

from celery.signals import before_task_publish

from mcp_app.core import calls
from mcp_app.core.context import current_call
from mcp_app.functions.components import Function
from mcp_app.runtime import internals


def commit_first(**kwargs: Any) -> None:
    """A message cannot be held back or recalled, so the writes that precede it are committed."""
    call = current_call.get()
    if not (call and isinstance(call.component, Function) and call.transaction):
        return
    transaction = call.transaction

    def commit() -> None:
        if threading.current_thread() is transaction.thread:
            calls.commit_early(call)

    if threading.current_thread() is transaction.thread:
        commit()
    elif transaction.can_commit_early and (executor := internals.executor_of_sync_work()):
        executor.submit(copy_context().run, commit).result()  # From an async function.


before_task_publish.connect(commit_first)
