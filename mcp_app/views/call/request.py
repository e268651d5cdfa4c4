"""Making the request that a view gets, and sending it through the project's middleware."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

from django.contrib.messages import WARNING
from django.core.handlers.wsgi import WSGIRequest
from django.urls import get_script_prefix, get_urlconf, set_script_prefix, set_urlconf
from django.utils.encoding import escape_uri_path
from django.utils.functional import cached_property  # Python 3.11's takes a lock for all threads.

from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden
from mcp_app.runtime import host
from mcp_app.runtime.guards import ReadOnlyGuard, WriteGuard, guards, unguarded
from mcp_app.runtime.request import Messages
from mcp_app.runtime.sessions import EmptySession
from mcp_app.runtime.statements import Effect
from mcp_app.runtime.transactions import CallTransaction
from mcp_app.views.call.overwrites import notice_lookups
from mcp_app.views.html.forms import PageForm, forms_in

# These are about the MCP exchange, or would change what the view is asked for.
DROPPED_HEADERS = (
    "CONTENT_",
    "HTTP_ACCEPT_ENCODING",
    "HTTP_AUTHORIZATION",
    "HTTP_CONTENT_",
    "HTTP_IF_",
    "HTTP_LAST_EVENT_ID",
    "HTTP_MCP_",
    "HTTP_ORIGIN",
    "HTTP_RANGE",
    "HTTP_TRANSFER_ENCODING",
    "HTTP_X_HTTP_METHOD",
    "HTTP_X_METHOD",
)


class ViewRequest(WSGIRequest):
    """What a browser would have sent, had the caller been signed in with it."""

    response: Any
    authenticate = None  # The call has done that.
    exception: Exception | None = None
    is_trusted = False  # Whether the caller's sign-in will do for a REST framework view's.
    has_read_form = has_read_raw_body = False
    # No cookie carries authority here, so there is nothing to forge.
    _dont_enforce_csrf_checks = True

    def __init__(self, call: Call, session: EmptySession, environ: dict[str, Any]):
        origin = call.request
        inherited = {k: v for k, v in origin.META.items() if not k.startswith(DROPPED_HEADERS)}
        if origin.caller.id:
            # A view never sees the caller's token. With no header in its place, a cache that
            # varies on Cookie or Authorization would give one caller's page to the next.
            key = session.session_key
            inherited |= {"HTTP_COOKIE": f"mcp_caller={key}", "HTTP_AUTHORIZATION": f"MCP {key}"}
        super().__init__(inherited | environ)
        if self.method != "GET":  # Views send the browser back to the page that it came from.
            self.META["HTTP_REFERER"] = self.build_absolute_uri(escape_uri_path(self.path))
        self.call, self.mcp_request, self.session = call, origin, session
        self._messages = Messages(self)

    @cached_property
    def user(self) -> Any:  # type: ignore[override]
        return self.mcp_request.user

    async def auser(self) -> Any:
        return self.user

    @property
    def _force_auth_user(self) -> Any:
        """Django REST framework takes this user in place of asking its authentication classes."""
        return self.user if self.is_trusted and self.user.is_authenticated else None

    def _load_post_and_files(self) -> None:
        super()._load_post_and_files()
        notice_lookups(self.POST, self.FILES)
        self.has_read_form = True

    def forms_for(self, path: str) -> list[PageForm]:
        """Return the forms in the response that are posted to a path."""
        response = self.response
        if response.status_code != 200 or response.streaming:
            return []
        html = response.content.decode(response.charset, "replace")
        return forms_in(html, self.path, self.META["SCRIPT_NAME"] + path)

    @contextmanager
    def viewing(self, guard: WriteGuard) -> Iterator[None]:
        """Held around the view, and not around the middleware."""
        stream, self.session.modified = self.META["wsgi.input"], False
        start = stream.tell()
        try:
            with guard:
                yield
        finally:
            self.has_read_raw_body = stream.tell() > start and not self.has_read_form
        if self.session.modified and self.method != "GET" and not self.call.guard.writes:
            self._messages.add(WARNING, "What the view kept in the session ends with this call.")

    @contextmanager
    def exchange(self) -> Iterator[Self]:
        """Get the response, and release what it and the request hold once it has been read."""
        with ExitStack() as stack:
            if (prefix := get_script_prefix()).rstrip("/") != self.META["SCRIPT_NAME"]:
                stack.callback(set_script_prefix, prefix)
                set_script_prefix(self.META["SCRIPT_NAME"])
            if urlconf := getattr(self.mcp_request, "urlconf", None):
                stack.callback(set_urlconf, get_urlconf())
                set_urlconf(urlconf)
            stack.callback(self.close)
            guard = guards.get()[-1] or self.call.guard
            self.around_view, self.around_hook = self.viewing(guard), partial(run_hook, guard=guard)
            with unguarded():
                self.response = host.get_handler().respond(self)
            if self.response.status_code < 300 and (target := self.response.get("HX-Redirect")):
                self.response.status_code, self.response["Location"] = 303, target  # As htmx does.
            # response.close() would also send request_finished, and so end the transaction.
            for close in self.response._resource_closers:
                stack.callback(close)
            yield self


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
    """A ``process_view()`` may keep its books for a read-only caller, unless it answers."""
    if not isinstance(guard, ReadOnlyGuard):
        with guard:
            return hook()
    with CallTransaction(eager=False), TentativeGuard(guard) as tentative:
        response = hook()
        if response is not None and tentative.has_written:
            guard.refusal = Forbidden(guard.message)
        guard.check()
    return response
