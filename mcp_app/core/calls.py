"""Running one call that has passed the gate: its transaction, its errors and its record."""

import logging
import math
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Self

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.exceptions import (
    NON_FIELD_ERRORS,
    MiddlewareNotUsed,
    ObjectDoesNotExist,
    PermissionDenied,
    ValidationError,
)
from django.db import OperationalError
from django.http import Http404
from django.utils.functional import Promise

from mcp_app.conf import conf
from mcp_app.core import audit, tracing
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.questions import InputRequired
from mcp_app.core.registry import Registry
from mcp_app.exceptions import (
    Cancelled,
    Forbidden,
    InternalError,
    MissingCapability,
    NotFound,
    ProtocolError,
    Refusal,
    ToolError,
    log_failure,
)
from mcp_app.models import AuditEntry
from mcp_app.runtime import host, scheduler
from mcp_app.runtime.executor import LentThread
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import LazyTransaction
from mcp_app.signals import call_finished, call_started

logger = logging.getLogger("mcp_app.calls")

Outcome = AuditEntry.Outcome


@dataclass(slots=True)
class Await:
    """A pause: whoever drives the call runs ``coroutine`` on its event loop, as ``task``."""

    coroutine: Coroutine[Any, Any, Any]
    task: Any = None


class ErrorResult(Exception):
    """Carries a result that reports an error out of its transaction, undoing the writes."""

    def __init__(self, result: Result):
        self.result = result


def run(server: Registry, call: Call) -> Result:
    """Return the result, or raise ``ToolError``, ``ProtocolError``, ``MissingCapability`` or an
    ``Interruption``. No other exception's text gets out, and only a success leaves writes.
    """
    with Attempt(server, call) as attempt, tracing.span(call), attempt.transaction:
        if handler := middleware_for(server, call):
            # A copy, since a call that asks a question is run again from its first arguments.
            attempt.conclude(handler(replace(call, arguments=deepcopy(call.arguments))))
        else:
            attempt.conclude(call.component.run(call))
    return attempt.result


def run_component(call: Call) -> Result:
    return call.component.run(call)


def middleware_for(server: Registry, call: Call) -> Callable[[Call], Result] | None:
    """Return the chain of the server's middleware, then that of any it mounts the call from."""
    key: tuple[Registry, ...] = ()
    if server.mounts:
        key = call.request.gate.wrappers(call.component)
    if key not in server.handlers:
        factories = server.get_middleware()
        for origin in reversed(key):
            factories += origin.get_middleware(mounted=True)
        handler: Any = run_component
        for factory in reversed(factories):
            with suppress(MiddlewareNotUsed):
                handler = factory(handler)
        server.handlers[key] = None if handler is run_component else handler
    found: Callable[[Call], Result] | None = server.handlers[key]
    return found


def can_detach(server: Registry, call: Call) -> bool:
    # Middleware may keep its state on the thread, so under any even an async call stays there.
    return host.get_handler().is_empty and not middleware_for(server, call)


def resolve(server: Registry, call: Call) -> None:
    """Follow aliases and bridges to the real component. Raises as ``run()`` does."""
    try:
        while call.component.forwards:
            call.component.forward(call)
    except Exception:
        with Attempt(server, call):
            raise


def run_detached(server: Registry, call: Call) -> Generator[Await, None, Result]:
    """As ``run()``, for an async component, holding no thread while it waits."""
    with Attempt(server, call) as attempt:
        pause = Await(attempt.attend(call.component.start(call)))
        yield pause
        if pause.task.cancelled():
            call.check_cancelled()
            raise Cancelled("The call was cancelled.")
        pause.task.result()
    return attempt.result


def ends_without_blocking(task: Any) -> bool:
    """Whether what is left of ``run_detached()`` may be run on the event loop."""
    has_succeeded = not (task.cancelled() or task.exception())
    return has_succeeded and scheduler.running and not call_finished.receivers


class Attempt:
    """Watches one run of a call: explains what it raised, and records how it ended."""

    result: Result

    def __init__(self, server: Registry, call: Call):
        self.server = server
        self.call = call
        # Whatever the component says, a write that will be refused must be possible to undo.
        atomic = call.component.atomic or not call.request.gate.may_write(call.component)
        self.transaction = LazyTransaction(enabled=atomic)
        self.started = monotonic()

    def __enter__(self) -> Self:
        if call_started.receivers:
            call_started.send(type(self.call.component), call=self.call)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        explained = (
            explain(error, self.call) if isinstance(error, (Exception, SystemExit)) else error
        )
        outcome = outcome_of(explained)
        if conf.AUDIT and (error is not None or not self.transaction.wrote):
            # A ToolError's text can repeat an argument, which may be a secret.
            detail = str(explained) if isinstance(explained, InternalError) else ""
            wrote = self.transaction.wrote and not self.transaction.enabled
            self.record(outcome, detail, wrote=wrote)
        if call_finished.receivers:
            sender, duration = type(self.call.component), monotonic() - self.started
            call_finished.send_robust(sender, call=self.call, outcome=outcome, duration=duration)
        if explained is not None and explained is not error:
            raise explained from None
        return isinstance(error, ErrorResult)

    def conclude(self, result: Result) -> None:
        """The last steps inside the transaction; any of them may still undo it."""
        self.result = self.call.result = result
        if result.is_error:
            raise ErrorResult(result)
        if (size := result.size) > conf.MAX_RESULT_BYTES:
            raise ToolError(
                f"The result is {size} bytes, over the limit of {conf.MAX_RESULT_BYTES}. "
                "Ask for less at once."
            )
        self.call.check_cancelled()
        self.call.deadline = math.inf  # It will commit now, so it must not be reported as undone.
        wrote = self.transaction.wrote
        if wrote and not self.call.request.gate.may_write(self.call.component):
            raise Forbidden("This changes data, and the token or the server is read-only.")
        for hook in self.call.before_commit:
            hook(wrote)
        self.transaction.wrote = wrote
        if wrote:
            self.record(Outcome.OK, wrote=True)

    async def attend(self, work: Awaitable[Result]) -> None:
        call = self.call
        thread = LentThread(self.transaction, call.request.caller.id, call.component)
        try:
            async with ThreadSensitiveContext(executor=thread):
                with tracing.span(call):
                    result = await work
                if thread.queue is None and not call.before_commit:
                    self.conclude(result)
                else:
                    await sync_to_async(self.conclude)(result)
        except BaseException as error:
            await thread.give_back(error)
            if isinstance(error, SystemExit):  # It would stop the server's event loop.
                raise RuntimeError from error
            raise
        await thread.give_back(None)

    def record(self, outcome: str, detail: str = "", *, wrote: bool = False) -> None:
        call = self.call
        audit.record(
            call.request,
            self.server.name,
            outcome,
            component=call.component.key,
            arguments=call.arguments,
            secrets=call.component.secret_arguments,
            client=call.peer.name,
            detail=detail,
            duration=monotonic() - self.started,
            wrote=wrote,
        )


def explain(error: Exception | SystemExit, call: Call) -> Exception:
    """Return the exception that a client may see in the place of ``error``."""
    written = error.args[0] if error.args and isinstance(error.args[0], str | Promise) else ""
    match error:
        case ToolError() | ProtocolError() | Refusal() | MissingCapability() | ErrorResult():
            return error
        case ValidationError() if hasattr(error, "error_dict"):
            fields = error.message_dict
            summary = " ".join(["Not valid.", *fields.pop(NON_FIELD_ERRORS, [])])
            return ToolError(summary, fields=fields)
        case ValidationError():
            return ToolError(" ".join(error.messages))
        case PermissionDenied():
            return Forbidden(f"Permission denied. {written}".strip())
        case Http404():
            return NotFound(f"Not found. {written}".strip())
        case ObjectDoesNotExist():
            return NotFound("Not found. No record matches these arguments.")
        case OperationalError() if is_locked(error):
            return ToolError(
                "Other work, such as a running job, holds the SQLite database's one write lock. "
                "Try again once it has ended."
            )
    reference = log_failure(logger, f"The {call.component}", error)
    return InternalError(f"The {call.component} failed on the server (reference {reference}).")


def outcome_of(error: BaseException | None) -> str:
    match error:
        case None:
            return Outcome.OK
        case InputRequired():
            return Outcome.ASKED
        case Forbidden() | Refusal():
            return Outcome.REFUSED
        case InternalError():
            return Outcome.CRASHED
        case Exception():
            return Outcome.ERROR
    return Outcome.CANCELLED
