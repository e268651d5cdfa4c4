"""Running one call that has passed the gate: its guard, its transaction and its record."""

import math
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any, Self

from asgiref.sync import sync_to_async
from django.core.exceptions import (
    MiddlewareNotUsed,
)

from mcp_app.conf import conf
from mcp_app.core import audit, changes, tracing
from mcp_app.core.content import Result, text_block
from mcp_app.core.context import Call, current_call
from mcp_app.core.explanations import PARTLY_SAVED, ErrorResult, explain, translate
from mcp_app.core.questions import InputRequired
from mcp_app.core.registry import Registry
from mcp_app.core.watchdog import watch_statement
from mcp_app.core.withdrawal import guard_for
from mcp_app.exceptions import (
    ApprovalRequired,
    Cancelled,
    Forbidden,
    InternalError,
    Refusal,
    ToolError,
)
from mcp_app.inputs.secrets import PSEUDONYM
from mcp_app.models import AuditEntry
from mcp_app.runtime import host, internals, mode
from mcp_app.runtime.executor import LentThread
from mcp_app.runtime.failures import current_secrets
from mcp_app.runtime.guards import ReadOnlyGuard, unguarded
from mcp_app.runtime.transactions import (
    CallTransaction,
    is_in_transaction,
    run_hook,
    wait_briefly,
)
from mcp_app.signals import call_finished, call_started

Outcome = AuditEntry.Outcome
NOTHING = nullcontext()


@dataclass(slots=True)
class Await:
    """A pause: whoever drives the call runs ``coroutine`` on its event loop, as ``task``."""

    coroutine: Coroutine[Any, Any, Any]
    task: Any = None


def run(server: Registry, call: Call) -> Result:
    """Return the result, or raise ``ToolError``, ``ProtocolError``, ``MissingCapability`` or an
    ``Interruption``. No other exception's text gets out, and only a success leaves writes.
    """
    with Attempt(server, call) as attempt, tracing.span(call), guarding(call), attempt.saving():
        if handler := middleware_for(server, call):
            # A copy, since a call that asks a question is run again from its first arguments.
            attempt.conclude(handler(replace(call, arguments=deepcopy(call.arguments))))
        else:
            attempt.conclude(run_component(call))
    return attempt.result


def refuse_pseudonyms(call: Call) -> None:
    """The project's own code would store one as the value. Our tools know where one may stand."""
    if call.component.builtin or call.component.read_only:
        return
    for name, value in call.arguments.items():
        if PSEUDONYM.search(str(value)):
            raise ToolError(f"{name} holds the pseudonym of a masked value, and not the value.")


def run_component(call: Call) -> Result:
    refuse_pseudonyms(call)
    if not call.component.previews:
        call.check_approval()
    return call.component.run(call)


def run_ahead(call: Call, work: Callable[[], object]) -> None:
    """Run what a job's tool does before there is a job, under the same rules as the tool."""
    current_secrets.set(call.find_secrets)
    call.guard = guard_for(call)
    call.transaction = transaction_for(call)
    try:
        with guarding(call), call.transaction or NOTHING:
            work()
            check_writes(call)
    except Exception as error:
        raise explain(error, call) from None


def transaction_for(call: Call) -> CallTransaction | None:
    if isinstance(call.guard, ReadOnlyGuard):
        # Without a savepoint, a refused write would break a transaction around the call.
        return CallTransaction(eager=False) if is_in_transaction() else None
    if not call.component.atomic:
        return None
    return CallTransaction(eager=not call.component.read_only, lock_timeout=call.lock_timeout)


def observer_for(call: Call) -> changes.Observer | None:
    component = call.component
    if isinstance(call.guard, ReadOnlyGuard) or (component.builtin and component.read_only):
        return None
    return changes.Observer(atomic=component.atomic)


def limits_for(call: Call) -> list[Callable[..., Any]]:
    """The tools that read models watch their own statements."""
    if call.component.builtin and call.component.read_only:
        return []
    limits: list[Callable[..., Any]] = [partial(watch_statement, call)]
    if call.lock_timeout and not call.component.atomic:
        limits.append(partial(wait_briefly, call.lock_timeout))
    return limits


class guarding:
    """Make ``call`` the current one, and have its guard asked before each write."""

    def __init__(self, call: Call):
        self.call, self.guard = call, call.guard

    def __enter__(self) -> None:
        self.guard.__enter__()
        self.token = current_call.set(self.call)

    def __exit__(self, *exception: Any) -> None:
        current_call.reset(self.token)
        self.guard.__exit__(*exception)


def check_writes(call: Call) -> None:
    """Raise if a write was refused, or if those that await their commit are no longer allowed."""
    if call.guard.refusal or call.guard.writes.are_pending:
        call.guard.check()


def commit_early(call: Call) -> None:
    """Commit what a call has written. If that fails, so will the call."""
    try:
        # Without a write there is nothing to gain, and the locks on rows would be lost.
        if call.guard.writes.are_pending and call.transaction and call.transaction.can_commit_early:
            check_writes(call)
            if not call.peer.cancelled and monotonic() <= call.deadline:
                for observer in changes.watching():
                    observer.release()
                call.transaction.commit_early()
    except Exception as error:
        call.guard.refusal = ToolError(str(translate(error, call)))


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
        refuse_pseudonyms(call)
        call.check_approval()
        with guarding(call):
            work = call.component.start(call)
        pause = Await(attempt.attend(work))
        yield pause
        if pause.task.cancelled():
            call.check_cancelled()
            raise Cancelled("The call was cancelled.")
        pause.task.result()
    return attempt.result


def ends_without_blocking(task: Any) -> bool:
    """Whether what is left of ``run_detached()`` may be run on the event loop."""
    has_succeeded = not (task.cancelled() or task.exception())
    return has_succeeded and mode.is_serving() and not call_finished.receivers


class Attempt:
    """Watches one run of a call: explains what it raised, and records how it ended."""

    result: Result
    observer: changes.Observer | None = None
    change = ""
    is_recorded = False

    def __init__(self, server: Registry, call: Call):
        self.server = server
        self.call = call
        self.started = monotonic()
        call.guard = guard_for(call)
        call.guard.witness, call.guard.wrappers = self.overhear, limits_for(call)
        call.transaction = None

    def __enter__(self) -> Self:
        current_secrets.set(self.call.find_secrets)
        if call_started.receivers:
            call_started.send(type(self.call.component), call=self.call)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        call = self.call
        current_secrets.set(call.find_secrets)  # An async call ends in another context.
        call.guard.witness, call.guard.wrappers = None, ()
        explained = explain(error, call) if isinstance(error, (Exception, SystemExit)) else error
        outcome, wrote = outcome_of(explained), bool(call.guard.writes)
        if conf.AUDIT and (error is not None or not self.is_recorded):
            detail = str(explained) if isinstance(explained, InternalError) else ""
            told = error.result.text if isinstance(error, ErrorResult) else str(explained or "")
            self.record(outcome, detail, told if isinstance(error, Exception) else "")
        if wrote:
            call.request.writes.append(call.guard.writes)
            if isinstance(error, ErrorResult) and call.component.atomic:
                self.result = replace(
                    error.result, content=[*error.result.content, text_block(PARTLY_SAVED)]
                )
        if call_finished.receivers:
            sender, duration = type(call.component), monotonic() - self.started
            call_finished.send_robust(sender, call=call, outcome=outcome, duration=duration)
        if explained is not None and explained is not error:
            raise explained from None
        return isinstance(error, ErrorResult)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Entered on the thread that makes the call's queries."""
        call = self.call
        call.transaction, self.observer = transaction_for(call), self.observer or observer_for(call)
        try:
            with call.transaction or NOTHING, self.observer or NOTHING:
                yield
        except BaseException:
            self.change = ""
            for hook in [self.store_change] if call.guard.writes else call.on_rollback:
                with unguarded():
                    run_hook(hook, "Tidying up after a call")
            call.on_rollback.clear()
            raise
        if self.observer and self.observer.overheard:  # From on_commit() callbacks.
            with unguarded():
                run_hook(self.store_change, "Tidying up after a call")

    def overhear(self, sql: Any, context: Any) -> None:
        """An async call can write on another thread before it has borrowed its own."""
        self.observer = self.observer or observer_for(self.call)
        if self.observer:
            self.observer.overhear(sql, context)

    def store_change(self) -> None:
        if self.observer:
            caller, key = self.call.request.caller, self.call.component.key
            self.change = changes.record(self.observer, caller.id, self.server.name, key)

    def conclude(self, result: Result) -> None:
        """The last steps inside the transaction; any of them may still undo it."""
        call = self.call
        self.result = call.result = result
        if result.is_error and not call.guard.refusal:
            raise ErrorResult(result)
        check_writes(call)
        wrote = bool(call.guard.writes)
        is_done = wrote and not call.component.atomic
        if (size := result.size) > conf.MAX_RESULT_BYTES:
            advice = PARTLY_SAVED if is_done else "Ask for less at once."
            limit = conf.MAX_RESULT_BYTES
            raise ToolError(f"The result is {size} bytes, over the limit of {limit}. {advice}")
        if not is_done:
            call.check_cancelled()
        call.deadline = math.inf  # It will commit now, so it must not be reported as undone.
        if wrote or call.before_commit:
            with unguarded():
                if wrote:
                    self.store_change()
                for hook in call.before_commit:
                    hook(wrote)
                if self.has_changed_data:
                    self.record(Outcome.OK)
                    self.is_recorded = True

    async def attend(self, work: Awaitable[Result]) -> None:
        call = self.call
        thread = LentThread(self.saving(), call.request.caller.key, call.component)
        internals.send_sync_work_to(thread)
        with guarding(call):
            try:
                with tracing.span(call):
                    result = await work
                if thread.is_borrowed or call.before_commit or call.guard.writes:
                    await sync_to_async(self.conclude)(result)
                else:
                    self.conclude(result)
            except BaseException as error:
                await thread.give_back(error)
                if isinstance(error, SystemExit):  # It would stop the server's event loop.
                    raise RuntimeError from error
                raise
            await thread.give_back(None)

    @property
    def has_changed_data(self) -> bool:
        """A statement may write what was there already."""
        is_seen = self.observer and (self.observer.written or self.call.component.builtin)
        return bool(self.call.guard.writes and (self.change or not is_seen))

    def record(self, outcome: str, detail: str = "", error: str = "") -> None:
        call = self.call
        audit.record(
            call.request,
            self.server.name,
            outcome,
            component=call.component.key,
            arguments=call.arguments,
            secrets=call.component.secret_arguments,
            client=call.peer.name,
            detail=f"Approved by {call.approver}. {detail}".strip() if call.approver else detail,
            error=error,
            duration=monotonic() - self.started,
            wrote=self.has_changed_data,
            change=self.change,
        )


def outcome_of(error: BaseException | None) -> str:
    match error:
        case None:
            return Outcome.OK
        case InputRequired() | ApprovalRequired():
            return Outcome.ASKED
        case Forbidden() | Refusal():
            return Outcome.REFUSED
        case InternalError():
            return Outcome.CRASHED
        case Exception():
            return Outcome.ERROR
    return Outcome.CANCELLED
