"""The host project's ``MIDDLEWARE``, run around our work.

Tenant, locale and time-zone middleware decide what the ORM returns, so no transport skips them.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any, TypeVar

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.exceptions import (
    BadRequest,
    MiddlewareNotUsed,
    PermissionDenied,
    SuspiciousOperation,
)
from django.core.handlers.base import BaseHandler
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.urls import ResolverMatch, get_urlconf, set_urlconf
from django.utils.module_loading import import_string

from mcp_app.conf import conf
from mcp_app.exceptions import DATABASE_DOWN, Refusal
from mcp_app.runtime import tenants
from mcp_app.runtime.failures import current_request, log_failure
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.runtime.transactions import has_lost_a_database

logger = logging.getLogger("mcp_app.host")

T = TypeVar("T")
View = TypeVar("View", bound=Callable[..., Any])
GetResponse = Callable[[HttpRequest], HttpResponseBase]

BROWSER_ONLY = frozenset(
    {
        "allauth.account.middleware.AccountMiddleware",
        "corsheaders.middleware.CorsMiddleware",
        "csp.middleware.CSPMiddleware",
        "debug_toolbar.middleware.DebugToolbarMiddleware",
        "django.contrib.auth.middleware.PersistentRemoteUserMiddleware",
        "django.contrib.auth.middleware.RemoteUserMiddleware",
        "django.contrib.flatpages.middleware.FlatpageFallbackMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        "django.contrib.redirects.middleware.RedirectFallbackMiddleware",
        "django.middleware.cache.FetchFromCacheMiddleware",
        "django.middleware.cache.UpdateCacheMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
        "django.middleware.common.BrokenLinkEmailsMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csp.ContentSecurityPolicyMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.middleware.gzip.GZipMiddleware",
        "django.middleware.http.ConditionalGetMiddleware",
        "django.middleware.security.SecurityMiddleware",
        "django_browser_reload.middleware.BrowserReloadMiddleware",
        "oauth2_provider.middleware.OAuth2ExtraTokenMiddleware",
        "oauth2_provider.middleware.OAuth2TokenMiddleware",
        "whitenoise.middleware.WhiteNoiseMiddleware",
    }
)


class Handler(BaseHandler):
    """Django's handler without the browser-only middleware, the debug page or exception text.

    A request says what to do through two attributes: ``authenticate()``, which takes the place
    of ``AuthenticationMiddleware``, and ``resolver_match``, the view to run. What was raised on the
    way is left in ``request.exception``.
    """

    def __init__(self) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        skipped = BROWSER_ONLY.union(conf.SKIP_HOST_MIDDLEWARE)
        factories = [import_string(path) for path in settings.MIDDLEWARE if path not in skipped]
        self.is_empty = True
        self.respond = as_response(self.run_view)
        for factory in reversed(factories):
            if extends(factory, AuthenticationMiddleware):
                self.respond = as_response(authentication(self.respond))
            if factory is not AuthenticationMiddleware and not extends(factory, SessionMiddleware):
                self.add(factory)
        if not any(extends(factory, AuthenticationMiddleware) for factory in factories):
            self.respond = as_response(authentication(self.respond))
        self._view_middleware.append(enter_view)

    def run_view(self, request: Any) -> Any:
        with ExitStack() as request.view_scope:
            return self._get_response(request)  # type: ignore[attr-defined]

    def add(self, factory: Any) -> None:
        is_sync = getattr(factory, "sync_capable", True)
        try:
            middleware = factory(self.respond if is_sync else sync_to_async(self.respond))
        except MiddlewareNotUsed:
            return
        self.is_empty = False
        self.respond = as_response(middleware if is_sync else async_to_sync(middleware))
        for name, hooks, first in (
            ("process_view", self._view_middleware, True),
            ("process_template_response", self._template_response_middleware, False),
            ("process_exception", self._exception_middleware, False),
        ):
            if hasattr(middleware, name):
                hook = self.adapt_method_mode(False, getattr(middleware, name))
                if first:
                    hooks.insert(0, partial(process_view, hook))
                else:
                    hooks.append(hook)

    def resolve_request(self, request: Any) -> Any:
        if hasattr(request, "urlconf"):  # Middleware's choice, which reverse() must follow.
            request.view_scope.callback(set_urlconf, get_urlconf())
            set_urlconf(request.urlconf)
        return request.resolver_match


def process_view(hook: Callable[..., Any], request: Any, *view: Any) -> Any:
    """Run a middleware's hook, by way of the request's ``around_hook()`` if it has one."""
    if not hasattr(request, "around_hook"):
        return hook(request, *view)
    if (response := request.around_hook(partial(hook, request, *view))) is not None:
        enter_view(request)
    return response


def enter_view(request: Any, *view: Any) -> None:
    """Hold a request's ``around_view`` from the last ``process_view()`` until it is rendered."""
    if scope := getattr(request, "around_view", None):
        request.view_scope.enter_context(scope)


def extends(factory: Any, base: type) -> bool:
    return isinstance(factory, type) and issubclass(factory, base)


def authentication(get_response: GetResponse) -> GetResponse:
    def middleware(request: Any) -> HttpResponseBase:
        # A subclass of AuthenticationMiddleware has just made the user anonymous.
        for name in ("user", "auser"):
            with suppress(AttributeError):
                delattr(request, name)
        # Lazily, as in Django: later middleware may yet choose the tenant that has the users.
        request.sign_in = request.authenticate
        return get_response(request)

    return middleware


def as_response(get_response: GetResponse) -> GetResponse:
    """Give outer middleware a response whatever happens inside, as Django does."""

    def inner(request: Any) -> HttpResponseBase:
        try:
            return get_response(request)
        except Exception as error:
            request.exception = error
            return HttpResponse(status=status_for(error))

    return inner


def status_for(error: Exception) -> int:
    match error:
        case Refusal():
            return error.status
        case Http404():
            return 404
        case PermissionDenied():
            return 403
        case BadRequest() | SuspiciousOperation():
            return 400
    return 503 if is_outage(error) else 500


def is_outage(error: BaseException) -> bool:
    """Middleware may have put an error of its own around the database's."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(isinstance(each, DATABASE_DOWN) for each in seen)


def unavailable(message: str) -> Refusal:
    return Refusal(503, message, headers={"Retry-After": "1"})


def refusal_for(error: BaseException) -> Refusal:
    """Log a request's failure, and return what to tell its client."""
    reference = log_failure(logger, "A request", error)
    if is_outage(error):
        return unavailable(f"The database is not available (reference {reference}). Try again.")
    return Refusal(500, f"The request failed on the server (reference {reference}).")


@cache
def get_handler() -> Handler:
    return Handler()


@receiver(setting_changed)
def forget_handler(*, setting: str, **kwargs: Any) -> None:
    if setting in ("MIDDLEWARE", "MCP"):
        get_handler.cache_clear()


def bearer_only(view: View) -> View:
    """Mark a view that no cookie authenticates, and that sees to its own transactions."""
    # What csrf_exempt, login_not_required and non_atomic_requests do, without their wrappers.
    marked: Any = view
    marked.csrf_exempt, marked.login_required = True, False
    marked._non_atomic_requests = set(settings.DATABASES)
    return view


def run(request: MCPRequest, authenticate: Callable[[], None], work: Callable[[], T]) -> T:
    """Return ``work()``, run inside the host's middleware. Raise ``Refusal`` if one refuses."""
    current_request.set(request)
    request.writes.clear()
    handler = get_handler()
    if handler.is_empty:
        with tenants.settled():
            authenticate()
            return work()

    results: list[T] = []
    early: Caller | None = None

    def sign_in() -> None:
        nonlocal early
        authenticate()
        early = request.caller

    @bearer_only
    def mcp_endpoint(_: HttpRequest) -> HttpResponse:
        request.sign_in = None
        try:
            with tenants.settled():
                tenant = tenants.current()
                if early is None or early.tenant != tenant:
                    authenticate()
                if early and early.tenant.users != tenant.users:
                    request.user = request.caller.user
                results.append(work())
        except Exception as error:  # Kept, since a process_exception() may answer in its place.
            request.exception = error
            if isinstance(error, Refusal):
                return HttpResponse(status=error.status)
            raise
        return HttpResponse(content_type="application/json")

    match = ResolverMatch(mcp_endpoint, (), {}, url_name="endpoint", namespaces=["mcp_app"])
    request.authenticate, request.exception = sign_in, None
    request.resolver_match = match  # type: ignore[assignment]
    with tenants.observing():
        status = handler.respond(request).status_code
    error = request.exception
    # The middleware may have a transaction of its own around the work, which decides its fate.
    is_undone = not all(request.writes)
    if results and status < 300 and not is_undone:
        return results[0]
    if isinstance(error, Refusal):
        refusal = error
    elif error is not None and status_for(error) >= 500:
        refusal = refusal_for(error)
    elif status < 300 and is_undone:
        refusal = Refusal(500, "The project's middleware undid this request. Nothing was changed.")
    elif status >= 500 and has_lost_a_database():
        refusal = unavailable("The database is not available. Try again.")
    else:
        message = f"The project's middleware refused this request (HTTP {status})."
        refusal = Refusal(status if status >= 400 else 403, message)
    if results and any(request.writes):  # A refusal would have the client send the writes again.
        return results[0]
    raise refusal


def release(request: MCPRequest) -> None:
    """Drop what refers back to a request that has ended, so that it needs no collector."""
    for name in ("gate", "sign_in", "authenticate", "resolver_match"):
        request.__dict__.pop(name, None)
