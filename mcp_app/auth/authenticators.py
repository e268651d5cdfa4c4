"""Authenticators: callables of the request that return a user, a ``Caller`` or None."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, Self

from asgiref.sync import async_to_sync
from django.utils.module_loading import import_string

from mcp_app.auth.tokens import token_authenticator
from mcp_app.conf import conf
from mcp_app.registry import Registry
from mcp_app.request import MCPRequest

OAUTH = "mcp_app.auth.grants.OAuthAuthenticator"


class SignInRequest(MCPRequest):
    """What an authenticator sees: the server asked for, no cookies, and no user."""

    server: Registry

    @classmethod
    def of(cls, request: MCPRequest, server: Registry) -> Self:
        # A stream signs in again at each step, and who it was must not vouch for it.
        left_out = ("caller", "catalog", "user", "session", "COOKIES")
        copy = cls.__new__(cls)
        vars(copy).update({k: v for k, v in vars(request).items() if k not in left_out})
        copy.header_map = {k: v for k, v in request.header_map.items() if k != "cookie"}
        copy.server = server
        return copy


Authenticator = Callable[[SignInRequest], Any]


def entries_for(server: Registry) -> list[Any]:
    if server.authenticators:
        return list(server.authenticators)
    # OAuth goes first, so that nothing more lenient accepts its tokens without their limits.
    return [*([OAUTH] if conf.OAUTH else []), *(conf.AUTHENTICATORS or [token_authenticator])]


def authenticators_for(server: Registry) -> list[Authenticator]:
    return [load(entry) for entry in entries_for(server)]


def load(entry: Any) -> Authenticator:
    if isinstance(entry, str | type):
        return build(entry)
    if inspect.iscoroutinefunction(entry):
        return async_to_sync(entry)
    if not callable(entry) and hasattr(entry, "authenticate_header"):
        entry = import_module("mcp_app.auth.drf").DRFAuthenticator(entry)
    if not callable(entry):
        raise TypeError("An authenticator must be a callable or a DRF authentication class.")
    authenticator: Authenticator = entry
    return authenticator


@cache
def build(entry: str | type) -> Authenticator:
    return load(import_string(entry) if isinstance(entry, str) else entry())
