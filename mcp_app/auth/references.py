"""Restoring a caller without their secret, from the reference in ``Caller.credential``.

It names a kind, a row and any limits: ``token:12``, or ``oauth:7?grant=...&read_only=1``.
"""

from dataclasses import replace
from importlib import import_module
from typing import Any
from urllib.parse import parse_qs, urlencode

from django.contrib.auth import get_user_model
from django.contrib.auth.models import AnonymousUser
from django.db import router

from mcp_app.auth.tokens import token_caller
from mcp_app.conf import conf
from mcp_app.exceptions import Refusal
from mcp_app.models import Token
from mcp_app.request import Caller


def with_limits(caller: Caller) -> Caller:
    """Write a caller's limits into its credential, unless a token's row holds them."""
    limits: dict[str, Any] = {"read_only": 1} if caller.read_only else {}
    if caller.components is not None:
        limits["components"] = sorted(caller.components) or ""
    if not limits or caller.credential.startswith("token:"):
        return caller
    query = ("&" if "?" in caller.credential else "?") + urlencode(limits, doseq=True, safe=":")
    return replace(caller, credential=caller.credential + query)


def caller_for(user_id: str, credential: str = "") -> Caller:
    """Return a caller as they stand now, for work that has no credentials of its own."""
    if not user_id:
        return Caller(user=AnonymousUser())
    name, _, query = credential.partition("?")
    kind, _, key = name.partition(":")
    limits = parse_qs(query, keep_blank_values=True)
    caller = None
    if kind == "token":
        token = Token.objects.usable().select_related("user").filter(pk=key).first()
        caller = token and token_caller(token)
    # A job may outlive an access token, but not the approval that it came from.
    elif kind != "oauth" or grant_stands(limits.get("grant", [])):
        model: Any = get_user_model()
        user = model._default_manager.using(router.db_for_write(model)).filter(pk=user_id).first()
        caller = user and Caller(
            user=user,
            credential=credential,
            read_only="read_only" in limits,
            components=frozenset(limits["components"]) if "components" in limits else None,
        )
    if not caller or not caller.user.is_active:
        raise Refusal(401, "The user is inactive, or their token has expired or been revoked.")
    return caller


def grant_stands(families: list[str]) -> bool:
    # That module needs the toolkit, which only a project with OAuth has.
    return bool(conf.OAUTH and import_module("mcp_app.auth.grants").stands(families))
