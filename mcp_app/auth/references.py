"""Restoring a caller without their secret, from the reference in ``Caller.credential``.

It names a kind, a row and any limits: ``token:12``, or ``oauth:7?grant=...&read_only=1``.
"""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlencode

from django.contrib.auth.models import AnonymousUser

from mcp_app.auth.standings import VerifiedCaller
from mcp_app.auth.tokens import token_caller
from mcp_app.auth.users import all_users, may_sign_in
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.lazy import LazyModule
from mcp_app.models import Token
from mcp_app.runtime.request import Caller

oauth = LazyModule("mcp_app.auth.oauth")  # It needs the toolkit.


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
    elif isinstance(caller.row, Token) and limits == limits_of(token_caller(caller.row)):
        return caller
    if limits:
        credential += ("&" if "?" in credential else "?") + urlencode(limits, doseq=True, safe=":")
    return replace(caller, credential=credential)


def caller_for(user_id: str, credential: str = "") -> Caller:
    """Return a caller as they stand now, for work that has no credentials of its own."""
    kind, key, limits = parse(credential)
    token = Token.objects.find_usable(pk=key) if kind == "token" else None
    user = restore_user(user_id, token)
    if kind == "oauth":  # A job may outlive an access token, but not the approval behind it.
        stands = conf.OAUTH and oauth.stands(limits.get("grant", []))
    else:
        stands = kind != "token" or token is not None
    if user is None or not stands:
        raise Refusal(401, "The user is inactive, or their token has expired or been revoked.")
    caller = token_caller(token) if token else Caller(user=user)
    components = caller.components
    if "components" in limits:
        named = frozenset(limits["components"])
        components = named if components is None else named & components
    read_only = caller.read_only or "read_only" in limits
    return replace(
        caller, user=user, credential=credential, read_only=read_only, components=components
    )


def restore_user(user_id: str, token: Token | None) -> Any:
    if not user_id:
        return AnonymousUser()
    # The token's own user is at hand, but an authenticator may have put another in their place.
    if token and str(token.user.pk) == user_id:
        user: Any = token.user
    else:
        user = all_users().filter(pk=user_id).first()
    return user if user and may_sign_in(user) else None
