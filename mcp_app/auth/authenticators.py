"""Authenticators: callables of the request that return a user, a ``Caller`` or None."""

import inspect
from collections.abc import Callable, Container, Mapping
from functools import cache
from typing import Any, Self

from asgiref.sync import async_to_sync
from django.http.request import HttpHeaders
from django.utils.module_loading import import_string

from mcp_app.auth.tokens import token_authenticator
from mcp_app.conf import conf
from mcp_app.core.registry import Registry
from mcp_app.lazy import LazyModule
from mcp_app.runtime.request import MCPRequest

drf = LazyModule("mcp_app.auth.drf")

OAUTH = "mcp_app.auth.oauth.OAuthAuthenticator"
# These differ between the requests that one answer is reused for, and so does the body.
VARYING_HEADERS = frozenset({"content-length", "mcp-method", "mcp-name", "traceparent"})
HIDDEN_HEADERS = VARYING_HEADERS | {"cookie"}
HIDDEN_META = {"CONTENT_LENGTH", *map(HttpHeaders.to_wsgi_name, HIDDEN_HEADERS)}
# A stream signs in again at each step, and who it was must not vouch for it.
HIDDEN_ATTRIBUTES = {"caller", "gate", "user", "session", "COOKIES", "headers", "_stream"}


class SignInRequest(MCPRequest):
    """What an authenticator sees: the server asked for, and no cookies, body or user."""

    server: Registry

    @classmethod
    def of(cls, request: MCPRequest, server: Registry) -> Self:
        copy = cls.__new__(cls)
        vars(copy).update(without(HIDDEN_ATTRIBUTES, vars(request)), server=server, _body=b"")
        copy.header_map = without(HIDDEN_HEADERS, request.header_map)
        if "META" in vars(request):  # Middleware has read it, and may have changed it.
            copy.META = without(HIDDEN_META, request.META)
        return copy


def without(names: Container[str], values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


Authenticator = Callable[[SignInRequest], Any]


def entries_for(server: Registry) -> list[Any]:
    if server.authenticators is not None:
        return list(server.authenticators)
    listed = [token_authenticator] if conf.AUTHENTICATORS is None else conf.AUTHENTICATORS
    return [OAUTH, *listed] if conf.OAUTH else list(listed)


def authenticators_for(server: Registry) -> list[Authenticator]:
    return [load(entry) for entry in entries_for(server)]


def load(entry: Any) -> Authenticator:
    if isinstance(entry, str | type):
        return build(entry)
    if inspect.iscoroutinefunction(entry):
        return async_to_sync(entry)
    if not callable(entry) and hasattr(entry, "authenticate_header"):
        entry = drf.DRFAuthenticator(entry)
    if not callable(entry):
        raise TypeError("An authenticator must be a callable or a DRF authentication class.")
    authenticator: Authenticator = entry
    return authenticator


@cache
def build(entry: str | type) -> Authenticator:
    return load(import_string(entry) if isinstance(entry, str) else entry())
