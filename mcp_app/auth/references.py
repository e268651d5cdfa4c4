"""Restoring a caller without their secret, from the reference in ``Caller.credential``.

It names a kind, a row and any limits: ``token:12``, or ``oauth:7?grant=...&read_only=1``.
"""

from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlencode

from django.contrib.auth import get_user_model
from django.contrib.auth.models import AnonymousUser
from django.utils import timezone
from django.utils.module_loading import import_string

from mcp_app.auth import tokens
from mcp_app.auth.standings import VerifiedCaller
from mcp_app.auth.users import all_users, may_sign_in
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.models import Token
from mcp_app.runtime import tenants
from mcp_app.runtime.request import Caller
from mcp_app.runtime.tenants import Tenant

GRANT_STANDS = "mcp_app.auth.oauth.stands"  # By name, since the toolkit is optional.


def parse(credential: str) -> tuple[str, str, dict[str, list[str]]]:
    name, _, query = credential.partition("?")
    kind, _, key = name.partition(":")
    return kind, key, parse_qs(query, keep_blank_values=True) if query else {}


def limits_of(caller: Caller) -> dict[str, Any]:
    limits: dict[str, Any] = {"read_only": 1} if caller.read_only else {}
    if caller.components is not None:
        limits["components"] = sorted(caller.components) or ""
    return limits


def with_reference(caller: Caller) -> Caller:
    """Return the caller with a credential from which ``caller_for()`` restores no more."""
    credential, limits = caller.credential, limits_of(caller)
    if not isinstance(caller, VerifiedCaller):
        if parse(credential)[0] in ("token", "oauth"):
            credential = f"own:{credential}"  # It names none of our rows.
    elif isinstance(token := caller.row, Token):
        own = token.read_only, frozenset(token.components) or None
        limits = {} if (caller.read_only, caller.components) == own else limits
    if limits:
        credential += ("&" if "?" in credential else "?") + urlencode(limits, doseq=True, safe=":")
    # An authenticator's own caller may be shared between requests, or changed since it was made.
    if not isinstance(caller, VerifiedCaller):
        caller = replace(caller, credential=credential, tenant=tenants.current())
    elif credential != caller.credential:
        caller = replace(caller, credential=credential)
    if isinstance(caller.user, get_user_model()) and caller.id:
        caller.is_withdrawn = partial(is_withdrawn, caller.id, credential)
    return caller


def caller_for(user_id: str, credential: str = "", *, tenant: Tenant | None = None) -> Caller:
    """Return a caller as they stand now, for work that has no credentials of its own.

    ``tenant`` is where ``user_id`` was read, if the project's middleware has run since.
    """
    with tenants.remembered():
        here = tenants.current()
        if tenant and tenant.users != here.users:
            raise Refusal(
                403,
                f"The user is of the tenant {tenant.users!r}, and the project's middleware chose "
                f"{here.users!r}. Send the host or the header that names the user's tenant.",
            )
        caller = restore(user_id, credential)
    if caller is None:
        raise Refusal(401, "The user is inactive, or their token has expired or been revoked.")
    caller.is_withdrawn = partial(is_withdrawn, user_id, credential)
    return caller


def is_withdrawn(user_id: str, credential: str) -> bool:
    return restore(user_id, credential) is None


def restore(user_id: str, credential: str) -> Caller | None:
    kind, key, limits = parse(credential)
    caller: Caller | None
    if kind == "token":
        try:
            caller = tokens.find("pk", int(key))
        except tokens.Rejected:
            return None
        if caller is None or (caller.expires_at and caller.expires_at <= timezone.now()):
            return None
        if caller.id != user_id:  # An authenticator put another user in the place of the token's.
            caller = replace(caller, user=user) if (user := read_user(user_id)) else None
    # A job may outlive an access token, but not the approval behind it.
    elif kind != "oauth" or (conf.OAUTH and import_string(GRANT_STANDS)(limits.get("grant", []))):
        caller = Caller(user=user) if (user := read_user(user_id)) else None
    else:
        return None
    if caller is None or (user_id and not may_sign_in(caller.user)):
        return None
    caller.credential = credential
    caller.read_only |= "read_only" in limits
    if "components" in limits:
        named = frozenset(limits["components"])
        caller.components = named if caller.components is None else named & caller.components
    return caller


def read_user(user_id: str) -> Any:
    return all_users().filter(pk=user_id).first() if user_id else AnonymousUser()
