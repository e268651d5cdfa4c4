"""From a request's credentials to a ``Caller``."""

from collections.abc import Hashable
from contextlib import suppress
from time import time
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models.signals import post_delete, post_save

from mcp_app.auth.authenticators import VARYING_HEADERS, SignInRequest, authenticators_for
from mcp_app.auth.limits import count_failed_sign_in
from mcp_app.auth.references import with_reference
from mcp_app.auth.scopes import challenge
from mcp_app.auth.users import may_sign_in
from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.core.registry import Registry
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry, Token
from mcp_app.runtime import host, scheduler
from mcp_app.runtime.request import Caller, MCPRequest

STALENESS = 0.5

callers: scheduler.BriefCache[Caller] = scheduler.BriefCache(STALENESS)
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
        target = request.method, request.path, request.query_string
        key = (server, target, request.remote_addr, *steady)
    return callers.get(key, identify, server, request)


def identify(server: Registry, request: MCPRequest) -> Caller:
    with suppress(PermissionDenied):  # As in Django's backends, it ends the search.
        found = first_answer(server, request)
        if found is not None:
            caller = found if isinstance(found, Caller) else Caller(user=found)
            if may_sign_in(caller.user) and not has_expired(caller):
                return with_reference(caller)
        elif server.allow_anonymous and "authorization" not in request.header_map:
            return Caller(user=AnonymousUser())
    count_failed_sign_in(request)
    audit.record(request, server.name, AuditEntry.Outcome.REFUSED, detail="Not authenticated.")
    if "authorization" in request.header_map:
        message = "The token is unknown, expired or revoked. Get a new one."
        raise Refusal(401, message, headers=challenge(server, request, error="invalid_token"))
    message = "Send a token in the header 'Authorization: Bearer TOKEN'."
    raise Refusal(401, message, headers=challenge(server, request))


def first_answer(server: Registry, request: MCPRequest) -> Any:
    asking = SignInRequest.of(request, server)
    answers = (authenticator(asking) for authenticator in authenticators_for(server))
    return next(filter(None, answers), None)


def has_expired(caller: Caller) -> bool:
    return caller.expires_at is not None and caller.expires_at.timestamp() <= time()
