"""From a request's credentials, or a stored reference to them, to a ``Caller``."""

from collections.abc import Hashable
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import AnonymousUser
from django.db import router
from django.db.models.signals import post_delete, post_save
from django.utils.module_loading import import_string

from mcp_app import audit, background, host
from mcp_app.auth.limits import count_failed_sign_in
from mcp_app.auth.tokens import token_authenticator, token_caller
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry, Token
from mcp_app.registry import Registry
from mcp_app.request import Caller, MCPRequest

STALENESS = 0.5

callers: background.BriefCache[Caller] = background.BriefCache(STALENESS)
post_save.connect(callers.clear, sender=Token)
post_delete.connect(callers.clear, sender=Token)


def authenticate(server: Registry, request: MCPRequest) -> Caller:
    """Return the caller, or raise ``Refusal``."""
    headers = request.header_map
    key: Hashable
    if host.get_handler().is_empty and not (server.authenticators or conf.AUTHENTICATORS):
        key = (server, headers.get("authorization"), headers.get("host"))
    else:
        # Anything in the request may choose the tenant, and with it the user and permissions.
        steady = [item for item in headers.items() if item[0] not in VARYING_HEADERS]
        key = (server, request.path, request.query_string, request.remote_addr, *steady)
    return callers.get(key, identify, server, request)


VARYING_HEADERS = frozenset({"content-length", "mcp-method", "mcp-name", "traceparent"})


def identify(server: Registry, request: MCPRequest) -> Caller:
    for entry in server.authenticators or conf.AUTHENTICATORS or [token_authenticator]:
        found = (import_string(entry) if isinstance(entry, str) else entry)(request)
        if found is not None:
            caller = found if isinstance(found, Caller) else Caller(user=found)
            if caller.user.is_active:
                return caller
            break
    else:
        if server.allow_anonymous and "authorization" not in request.header_map:
            return Caller(user=AnonymousUser())
    count_failed_sign_in(request)
    audit.record(request, server.name, AuditEntry.Outcome.REFUSED, detail="Not authenticated.")
    raise challenge(request)


def challenge(request: MCPRequest) -> Refusal:
    if "authorization" in request.header_map:
        message = "The token is unknown, expired or revoked. Get a new one."
        return Refusal(401, message, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'})
    message = "Send a token in the header 'Authorization: Bearer TOKEN'."
    return Refusal(401, message, headers={"WWW-Authenticate": "Bearer"})


def caller_for(user_id: str, credential: str = "") -> Caller:
    """Return a caller as they stand now, for work that has no credentials of its own."""
    kind, _, key = credential.partition(":")
    caller = None
    if kind == "token":
        token = Token.objects.usable().select_related("user").filter(pk=key).first()
        caller = token and token_caller(token)
    elif not user_id:
        return Caller(user=AnonymousUser())
    else:
        model: Any = get_user_model()
        user = model._default_manager.using(router.db_for_write(model)).filter(pk=user_id).first()
        caller = user and Caller(user=user, credential=credential)
    if not caller or not caller.user.is_active:
        raise Refusal(401, "The user is inactive, or their token has expired or been revoked.")
    return caller
