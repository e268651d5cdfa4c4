"""From a request's credentials to a ``Caller``."""

from time import time
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied

from mcp_app.auth.authenticators import SignInRequest, authenticators_for
from mcp_app.auth.limits import count_failed_sign_in
from mcp_app.auth.references import with_reference
from mcp_app.auth.scopes import challenge
from mcp_app.auth.tokens import Rejected
from mcp_app.auth.users import may_sign_in
from mcp_app.conf import conf
from mcp_app.core import audit
from mcp_app.core.registry import Registry
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry
from mcp_app.runtime import scheduler, tenants
from mcp_app.runtime.request import Caller, MCPRequest


def authenticate(server: Registry, request: MCPRequest) -> Caller:
    """Return the caller, or raise ``Refusal``."""
    with tenants.remembered():
        try:
            caller = identify(server, request)
        except PermissionDenied as denied:  # As in Django's backends, it ends the search.
            raise refusal(server, request, denied) from None
    if tenants.is_settled():
        scheduler.note_use(caller.tenant)
    return caller


def identify(server: Registry, request: MCPRequest) -> Caller:
    found = first_answer(server, request)
    if found is None:
        if not server.allow_anonymous or "authorization" in request.header_map:
            raise PermissionDenied
        return Caller(user=AnonymousUser())
    caller = found if isinstance(found, Caller) else Caller(user=found)
    if has_expired(caller):
        raise Rejected("The token has expired.", caller)
    if not may_sign_in(caller.user):
        raise Rejected("The user may not sign in.", caller)
    return with_reference(caller)


def refusal(server: Registry, request: MCPRequest, denied: PermissionDenied) -> Refusal:
    count_failed_sign_in(server.name, request)
    detail, caller = denied.args if isinstance(denied, Rejected) else ("Not authenticated.", None)
    who, tenant = (audit.describe(caller), caller.tenant) if caller else (None, None)
    outcome, has_token = AuditEntry.Outcome.REFUSED, "authorization" in request.header_map
    error = "The token is unknown, expired or revoked. Get a new one." if has_token else ""
    audit.record(request, server.name, outcome, who=who, tenant=tenant, detail=detail, error=error)
    if has_token:
        return Refusal(401, error, headers=challenge(server, request, error="invalid_token"))
    message = "Send a token in the header 'Authorization: Bearer TOKEN'."
    return Refusal(401, message, headers=challenge(server, request))


def first_answer(server: Registry, request: MCPRequest) -> Any:
    if not (server.authenticators or conf.AUTHENTICATORS or "authorization" in request.header_map):
        return None  # Ours read nothing else.
    asking = SignInRequest.of(request, server)
    answers = (authenticator(asking) for authenticator in authenticators_for(server))
    return next(filter(None, answers), None)


def has_expired(caller: Caller) -> bool:
    return caller.expires_at is not None and caller.expires_at.timestamp() <= time()
