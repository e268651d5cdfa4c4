"""Authenticators: callables of the request that return a user, a ``Caller`` or None."""

import inspect
from collections.abc import Callable, Container, Mapping
from functools import cache
from typing import Any, Self

from asgiref.sync import async_to_sync
from django.utils.module_loading import import_string

from mcp_app.auth.tokens import token_authenticator
from mcp_app.conf import conf
from mcp_app.core.registry import Registry
from mcp_app.runtime.request import MCPRequest

# By name, since each needs a package that is optional.
DRF = "mcp_app.auth.drf.DRFAuthenticator"
OAUTH = "mcp_app.auth.oauth.OAuthAuthenticator"
# A stream signs in again at each step, and who it was must not vouch for it.
HIDDEN_ATTRIBUTES = {"caller", "gate", "user", "session", "COOKIES", "headers", "_stream"}


class SignInRequest(MCPRequest):
    """What an authenticator sees: the server asked for, and no cookies, body or user."""

    server: Registry

    @classmethod
    def of(cls, request: MCPRequest, server: Registry) -> Self:
        copy = cls.__new__(cls)
        copy.__dict__ = without(HIDDEN_ATTRIBUTES, request.__dict__)
        copy.server, copy._body = server, b""
        copy.header_map = without({"cookie", "content-length"}, request.header_map)
        if "META" in copy.__dict__:  # Middleware has read it, and may have changed it.
            copy.META = without({"HTTP_COOKIE", "CONTENT_LENGTH"}, request.META)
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
        entry = import_string(DRF)(entry)
    if not callable(entry):
        raise TypeError("An authenticator must be a callable or a DRF authentication class.")
    authenticator: Authenticator = entry
    return authenticator


@cache
def build(entry: str | type) -> Authenticator:
    return load(import_string(entry) if isinstance(entry, str) else entry())
