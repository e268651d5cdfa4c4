"""One thing that a client sent, and all that goes back for it.

An exchange is a generator of synchronous steps. Each step that may run the project's code does so
inside the host's middleware, as a freshly checked caller. Between steps it holds no thread,
connection or transaction: it has yielded a pause, and a transport's driver decides how to wait.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import GEN_CLOSED, getgeneratorstate
from time import monotonic
from typing import Any, TypeVar

from django.urls import set_script_prefix

from mcp_app import auth
from mcp_app.conf import conf
from mcp_app.core.calls import Await
from mcp_app.core.context import Call
from mcp_app.core.gate import Gate
from mcp_app.core.registry import Registry
from mcp_app.events import hub
from mcp_app.exceptions import INTERNAL_ERROR, Cancelled, ProtocolError, Refusal
from mcp_app.models import Session
from mcp_app.protocol import jsonrpc
from mcp_app.protocol.revisions import NEWEST_WITH_SESSIONS
from mcp_app.runtime import host
from mcp_app.runtime.failures import current_request, log_failure
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.tenants import Tenant

logger = logging.getLogger("mcp_app.protocol")

T = TypeVar("T")


@dataclass(slots=True)
class Wait:
    """A pause until something is posted to the exchange, or until ``until`` on the clock."""

    until: float


Steps = Generator[Await | Wait, None, T]


class Exchange:
    # What the transport offers.
    can_stream = True  # Messages ahead of the reply.
    can_listen = True  # Streams that stay open.
    can_await = False  # An event loop.
    can_ask = True  # Taking another request, with an answer, while this one waits.
    can_commit = True  # While it waits. Not inside a transaction that ends with the reply.
    headers: Mapping[str, str] | None = None  # The protocol's own HTTP headers, to be checked.
    session_id: str | None = None

    # What the protocol has found out.
    revision = NEWEST_WITH_SESSIONS
    session: Session | None = None
    ends_on_disconnect = False
    is_batch = False
    is_listening = False  # It only passes on news.
    # The call that is running, and its request's id.
    call: Call | None = None
    call_id: jsonrpc.RequestId | None = None

    pause: Await | Wait | None = None
    cancelled = False
    is_closing = False  # It is the server that cancelled, so the client still awaits a reply.
    connected = True
    wants_stream = False
    finished = False
    status = 200
    reply: bytes | None = None
    reply_headers: Mapping[str, str] = {}
    bytes_sent = 0
    steps: Steps[None] | None = None

    def __init__(self, server: Registry, request: MCPRequest):
        self.server = server
        self.request = request
        self.outbox: deque[bytes] = deque()
        self.inbox: list[Any] = []
        self.subscriptions: list[tuple[str, Callable[[Any], None]]] = []

    def wake(self) -> None:
        """Replaced by the driver. Any thread may call it."""

    def admit(self) -> bool:
        """Check what can be checked before anything runs. False: it has been answered."""
        return True

    def authenticate(self) -> None:
        self.request.caller = auth.authenticate(self.server, self.request)

    def converse(self) -> Steps[None]:
        raise NotImplementedError

    def advance(self) -> None:
        """Run the next step, leaving either ``pause`` or ``finished`` set. It never raises."""
        request = self.request
        current_request.set(request)
        try:
            if self.steps is not None:
                with suppress(AttributeError):
                    del request.user
            elif not self.admit():
                return self.finish()
            if request.script_name:
                set_script_prefix(request.script_name)
            if self.steps and self.has_awaited:  # Its outcome stands, even if the token has lapsed.
                with self.tenant.enter():
                    self.pause = next(self.steps, None)
            else:
                self.pause = host.run(request, self.authenticate, self.step)
        except Refusal as refusal:
            self.refuse(refusal)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # Also SystemExit, which would end a thread of the pool.
            self.refuse(host.refusal_for(error))
        if self.pause is None:
            self.finish()

    @property
    def tenant(self) -> Tenant:
        """For what is done outside the project's middleware, once the caller is known."""
        return self.request.caller.tenant

    @property
    def has_awaited(self) -> bool:
        """Whether the next step only ends an async call. In a batch it may begin another."""
        return isinstance(self.pause, Await) and not self.is_batch

    def step(self) -> Await | Wait | None:
        self.request.gate = Gate(self.server, self.request)
        self.steps = self.steps or self.converse()
        return next(self.steps, None)

    def refuse(self, refusal: Refusal) -> None:
        self.pause = None
        self.status, self.reply_headers = refusal.status, refusal.headers
        # Codes outside JSON-RPC's reserved range are the application's, so ours are HTTP's.
        code = INTERNAL_ERROR if refusal.status == 500 else refusal.status
        request_id = jsonrpc.peek(self.request.body).get("id")
        self.reply = jsonrpc.error(request_id, ProtocolError(str(refusal), code=code))

    def finish(self) -> None:
        if self.steps is not None and getgeneratorstate(self.steps) != GEN_CLOSED:
            try:
                with self.tenant.enter():
                    self.steps.close()
            except Exception as error:
                log_failure(logger, "Cleaning up after a request", error)
        host.release(self.request)
        while self.subscriptions:
            hub.unsubscribe(*self.subscriptions.pop())
        self.finished = True

    @property
    def deadline(self) -> float:
        call = self.call
        return math.inf if call is None else call.deadline

    def abandon(self) -> None:
        """Answer for a step that is stuck past its deadline. It will be rolled back."""
        # A batch has one reply for all its calls, and some of them may be done.
        if (call := self.call) and not self.is_batch:
            self.reply = jsonrpc.error(self.call_id, ProtocolError(call.describe_timeout()))
            self.finished = True

    @property
    def is_spent(self) -> bool:
        """Whether the stream has carried its limit, which bounds what a stalled reader costs."""
        return self.bytes_sent > conf.MAX_STREAM_BYTES

    def send(self, message: bytes) -> None:
        self.bytes_sent += len(message)
        self.outbox.append(message)
        self.wake()

    def take_messages(self) -> list[bytes]:
        return [self.outbox.popleft() for _ in range(len(self.outbox))]

    def open_stream(self) -> None:
        self.wants_stream = True
        self.wake()

    def close_stream(self) -> None:
        """End the connection and go on, where the transport lets a client resume."""

    def cancel(self) -> None:
        self.cancelled = True
        self.wake()

    def disconnect(self) -> None:
        self.connected = False
        self.wake()

    @property
    def is_cancelled(self) -> bool:
        return self.cancelled or (
            self.ends_on_disconnect and (not self.connected or self.has_left())
        )

    def has_left(self) -> bool:
        """For a transport that is not told of a disconnect, but can look."""
        return False

    def subscribe(
        self, topic: str, subscriber: Callable[[Any], None] | None = None, *, eager: bool = False
    ) -> None:
        """Hear a topic until the exchange ends; by default, through ``wait()``."""
        self.subscriptions.append((topic, subscriber or self.post))
        hub.subscribe(*self.subscriptions[-1], eager=eager)

    def unsubscribe(self, topic: str, subscriber: Callable[[Any], None]) -> None:
        self.subscriptions.remove((topic, subscriber))
        hub.unsubscribe(topic, subscriber)

    def post(self, event: Any = None) -> None:
        self.inbox.append(event)
        self.wake()

    @property
    def is_due(self) -> bool:
        """Whether a ``Wait`` is over."""
        assert isinstance(self.pause, Wait)
        return bool(self.inbox) or self.is_cancelled or monotonic() >= self.pause.until

    def wait(self, until: float = math.inf) -> Steps[list[Any]]:
        """Pause, and return what was posted: nothing if the time ran out."""
        yield Wait(until)
        if self.is_cancelled:
            raise Cancelled("The request was cancelled.")
        events = self.inbox[:]
        del self.inbox[: len(events)]
        return events

    def sleep(self, seconds: float) -> Steps[None]:
        """Pause, keeping what is posted meanwhile for the next ``wait()``."""
        until = monotonic() + seconds
        heard = []
        while monotonic() < until:
            heard += yield from self.wait(until)
        self.inbox[:0] = heard
