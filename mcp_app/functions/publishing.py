"""A Celery task that a function sends must find the rows that the function has written."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from asgiref.sync import sync_to_async
from celery.signals import before_task_publish

from mcp_app.core import calls
from mcp_app.core.context import current_call
from mcp_app.functions.components import Function


def commit_first(**kwargs: Any) -> None:
    """A message cannot be held back or recalled, so the writes that precede it are committed."""
    call = current_call.get()
    if not (call and isinstance(call.component, Function) and call.transaction):
        return
    transaction = call.transaction

    def commit() -> None:
        if threading.current_thread() is transaction.thread:
            calls.commit_early(call)

    if not transaction.can_commit_early or threading.current_thread() is transaction.thread:
        return commit()
    # An async function, whose event loop is held up by this very call.
    with ThreadPoolExecutor(1) as helper:
        helper.submit(copy_context().run, asyncio.run, sync_to_async(commit)()).result()


before_task_publish.connect(commit_first)
