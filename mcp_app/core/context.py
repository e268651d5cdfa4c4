"""One use of a component, and the handle on it that users' functions get."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, Literal

from mcp_app.core.components import Component
from mcp_app.core.content import Result
from mcp_app.core.questions import Answer, Answers, Elicit, Question, Ready, Roots, Sample
from mcp_app.exceptions import ApprovalRequired, Cancelled, MissingCapability, ToolError
from mcp_app.inputs.secrets import redact
from mcp_app.runtime.error_reports import secrets_in
from mcp_app.runtime.guards import WriteGuard
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.transactions import CallTransaction

LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class Peer:
    """The far end of a call: a client, or a job's row. This one declares and hears nothing."""

    name = ""
    capabilities: Mapping[str, Any] = {}
    cancelled = False

    def progress(self, progress: float, total: float | None, message: str | None) -> None:
        pass

    def log(self, level: LogLevel, data: Any, logger: str | None) -> None:
        pass

    def close_stream(self) -> None:
        pass

    async def attend(self, work: Awaitable[Any]) -> Any:
        """Await an async call that holds a thread. A peer may interrupt it."""
        return await work


@dataclass(slots=True, kw_only=True, repr=False)
class Call:
    request: MCPRequest
    component: Component
    arguments: dict[str, Any]
    uri: str = ""  # Of the resource being read.
    meta: Mapping[str, Any] = field(default_factory=dict)
    peer: Peer = field(default_factory=Peer)
    answers: Answers = field(default_factory=Answers)
    deadline: float = math.inf  # On the monotonic clock.
    lock_timeout: float | None = None  # How long a write waits for a row that is locked.
    guard: WriteGuard = field(default_factory=WriteGuard)  # Of the latest run.
    transaction: CallTransaction | None = None
    # Run once the component has succeeded, inside its transaction; told whether it wrote.
    before_commit: list[Callable[[bool], None]] = field(default_factory=list)
    # Run if the call ends with none of its writes standing.
    on_rollback: list[Callable[[], None]] = field(default_factory=list)
    result: Result | None = None  # Set before the commit's hooks run.
    # Once a person has approved the call: their name, and the fingerprint of what they saw.
    approver: str = ""
    approved: str | None = None

    def __repr__(self) -> str:
        return f"<Call of {self.component}>"

    def find_secrets(self) -> Iterable[str]:
        try:
            names = self.component.secret_arguments
        except Exception:  # A broken declaration may be the very failure that is being logged.
            names = [name.casefold() for name in self.arguments]
        return secrets_in(self.arguments, redact(self.arguments, names))

    def needs_approval(self, operations: Iterable[Component] = ()) -> bool:
        gate = self.request.gate
        return gate.needs_approval(self.component) or any(map(gate.needs_approval, operations))

    def check_approval(
        self,
        operations: Iterable[Component] = (),
        preview: Mapping[str, Any] | None = None,
        fingerprint: str = "",
    ) -> None:
        """Stop the call unless it needs no approval, or a person has approved exactly this."""
        if self.approved is None:
            if self.needs_approval(operations):
                raise ApprovalRequired(preview, fingerprint)
        elif self.approved != fingerprint:
            raise ToolError(
                "The rows have changed since this was approved, so nothing was written. "
                "Call again to ask for a new approval."
            )

    def check_cancelled(self) -> None:
        if self.peer.cancelled:
            raise Cancelled("The call was cancelled.")
        if monotonic() > self.deadline:
            raise Cancelled(self.describe_timeout())

    def describe_timeout(self) -> str:
        is_undone = self.component.atomic and not self.guard.writes.has_committed
        fate = "was undone" if is_undone else "may be partly done"
        return f"The call ran out of time and {fate}. Ask for less at once."


current_call: ContextVar[Call | None] = ContextVar("mcp_app.call", default=None)


class Context:
    """Annotate a parameter with this to reach the caller and their client.

    Reporting and asking raise once the call is cancelled or out of time. In an ``async def``
    they may be awaited, and need not be.
    """

    def __init__(self, call: Call):
        self.call = call

    @property
    def request(self) -> MCPRequest:
        return self.call.request

    @property
    def user(self) -> Any:
        return self.call.request.user

    @property
    def capabilities(self) -> Mapping[str, Any]:
        """What the client declared that it can do."""
        return self.call.peer.capabilities

    def require(self, capability: str) -> None:
        """Fail the call unless the client declared ``capability``, such as ``"sampling"``."""
        if capability not in self.capabilities:
            message = f"This needs a client that supports {capability}."
            raise MissingCapability(message, required={capability: {}})

    def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Ready:
        self.call.check_cancelled()
        self.call.peer.progress(progress, total, message)
        return Ready()

    def log(self, data: Any, level: LogLevel = "info", *, logger: str | None = None) -> Ready:
        self.call.check_cancelled()
        self.call.peer.log(level, data, logger)
        return Ready()

    def close_stream(self) -> None:
        """Let go of the connection while the call goes on, if the client can resume it."""
        self.call.peer.close_stream()

    def can_ask(self, question: Question) -> bool:
        return question.is_supported(self.capabilities)

    def ask(self, **questions: Question) -> dict[str, Any]:
        """Put several questions in one round, and return the answers by the same names.

        Until all are answered this stops the function, undoes its writes, and runs it again
        from the start once the answers are in.
        """
        self.call.check_cancelled()
        for key, question in questions.items():
            if isinstance(question, Elicit) and question.url:  # It may come from reverse().
                url = self.request.build_absolute_uri(question.url)
                questions[key] = replace(question, url=url)
        return self.call.answers.get(questions, self.capabilities)

    def ask_one(self, key: str | None, question: Question) -> Any:
        key = key or self.call.answers.next_key()
        return self.ask(**{key: question})[key]

    def elicit(
        self, message: str, schema: Any = None, *, url: str | None = None, key: str | None = None
    ) -> Answer:
        """Ask the user to confirm, to fill in ``schema``, or to visit ``url``."""
        answer: Answer = self.ask_one(key, Elicit(message, schema, url=url))
        return answer

    def sample(
        self, messages: str | Sequence[Any], *, key: str | None = None, **options: Any
    ) -> Any:
        """Ask the client's model. Returns an ``mcp_types.CreateMessageResult``."""
        return self.ask_one(key, Sample(messages, **options))

    def roots(self, *, key: str | None = None) -> list[Any]:
        """Ask for the client's folders. Returns a list of ``mcp_types.Root``."""
        roots: list[Any] = self.ask_one(key, Roots())
        return roots
