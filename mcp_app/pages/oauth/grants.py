"""Codes and tokens: issuing, renewing and ending them. Only hashes of them are stored.

A user's last answer holds. One link to the consent page therefore leaves at most one grant, and
"read only" or "disconnect" also reaches what the client was given earlier.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac
from oauth2_provider.models import get_grant_model
from oauthlib.oauth2 import InvalidGrantError

from mcp_app.auth.oauth import (
    ACCESS_PREFIX,
    SCOPE_TEXTS,
    AccessToken,
    RefreshToken,
    checksum,
    live_tokens,
    seal,
    tenant_name,
    tenant_of,
)
from mcp_app.auth.scopes import READ, WRITE
from mcp_app.conf import conf
from mcp_app.models.base import primary
from mcp_app.pages.oauth import clients
from mcp_app.runtime import tenants
from mcp_app.runtime.transactions import bookkeeping

Code = get_grant_model()

REFRESH_PREFIX = "mcprt_"
CODE_LIFETIME = timedelta(seconds=60)
# How long a refresh token may be used again: by a second window, or after a lost reply.
GRACE = timedelta(seconds=30)


def stored_code(code: str) -> str:
    """With a key, since the host's token endpoint would take the stored form for a code."""
    return salted_hmac("mcp_app.oauth.validator", code, algorithm="sha256").hexdigest()


def codes() -> QuerySet[Any]:
    """Those that wait to be redeemed. The host's own are not among them."""
    return primary(Code).filter(scope__in=SCOPE_TEXTS, expires__gt=timezone.now())


def honoured(rows: QuerySet[Any]) -> list[Any]:
    """Return the codes or tokens that count in this tenant."""
    with tenants.settled():
        return list(filter(tenant_of, rows.select_related("user", "application")))


@contextmanager
def locking(client: Any) -> Iterator[None]:
    """A client's grants change one at a time, so that nothing is issued past a withdrawal."""
    with bookkeeping(RefreshToken):
        primary(clients.Application).select_for_update().filter(pk=client.pk).first()
        yield


def end(tokens: Iterable[Any]) -> None:
    for family in {token.token_family for token in tokens}:
        RefreshToken.revoke_family(family)


def end_link(user: Any, client: Any, link: str) -> None:
    codes().filter(user=user, application=client, nonce=link).delete()
    held = live_tokens().filter(user=user, application=client)
    end(token for token in held if token.token_family.hex.startswith(link))


def end_writing(user: Any, client: Any, audience: str) -> None:
    for code in honoured(codes().filter(user=user, application=client).exclude(scope=READ)):
        if audience in code.resource:
            code.delete()
    held = live_tokens().filter(user=user, application=client).exclude(access_token__scope=READ)
    end(token for token in honoured(held) if audience in token.resource)


def link_of(asked: Any) -> str:
    """Name the link that a user followed. Its code keeps the name, and its family starts so."""
    return hashlib.sha256(f"{asked.code_challenge} {asked.state}".encode()).hexdigest()[:12]


def deny(user: Any, asked: Any) -> None:
    with locking(asked.client):
        end_link(user, asked.client, link_of(asked))


def approve(user: Any, asked: Any, audience: str, *, may_write: bool) -> str:
    """Return the code for oauthlib's validated request."""
    code = secrets.token_urlsafe(32)
    with locking(asked.client):
        if not may_write:
            end_writing(user, asked.client, audience)
        primary(Code).create(
            user=user,
            application=asked.client,
            code=stored_code(code),
            nonce=link_of(asked),
            expires=timezone.now() + CODE_LIFETIME,
            redirect_uri=asked.redirect_uri,
            scope=f"{READ} {WRITE}" if may_write else READ,
            code_challenge=asked.code_challenge,
            code_challenge_method=asked.code_challenge_method,
            resource=[audience, seal(user, tenants.current().name)],
        )
    return code


def redeem(code: Any) -> dict[str, Any]:
    with locking(code.application):
        if not codes().filter(pk=code.pk).delete()[0]:
            raise InvalidGrantError("The code has just been used or revoked.")
        if code.nonce:  # One without a name would match every family.
            end_link(code.user, code.application, code.nonce)
        # The name ends before the digit for the UUID's version, which MariaDB checks.
        return issue(code, code.scope, UUID(code.nonce + uuid4().hex[len(code.nonce) :]))


def current_for(token: Any) -> Any:
    """Return ``token`` if it is live, or else the one that has only just replaced it."""
    live = live_tokens().select_related("access_token")
    successor = live.filter(
        access_token__source_refresh_token=token, created__gt=timezone.now() - GRACE
    )
    return live.filter(pk=token.pk).first() or successor.first()


def renew(token: Any, *, read_only: bool) -> dict[str, Any]:
    with locking(token.application):
        if (current := current_for(token)) is None:
            raise InvalidGrantError("The token has just been used or revoked.")
        scope = READ if read_only else current.access_token.scope
        if current != token:  # The first reply cannot be sent again, as only its hashes are kept.
            return issue(token, scope, token.token_family)
        primary(RefreshToken).filter(pk=token.pk).update(revoked=timezone.now())
        current.access_token.delete()
        return issue(token, scope, token.token_family, replaces=token)


def issue(source: Any, scope: str, family: UUID, replaces: Any = None) -> dict[str, Any]:
    """Store a pair of tokens like ``source``, a code or a token, and return the client's reply."""
    access, refresh = (p + secrets.token_urlsafe(32) for p in (ACCESS_PREFIX, REFRESH_PREFIX))
    access += checksum(refresh)  # By which the audit log names it once its own row is gone.
    lifetime = max(int(conf.OAUTH_TOKEN_LIFETIME), 1)
    resource = [source.resource[0], seal(source.user, tenant_name(source))]
    same = {"user": source.user, "application": source.application, "resource": resource}
    row = primary(AccessToken).create(
        token_checksum=checksum(access),
        scope=scope,
        expires=timezone.now() + timedelta(seconds=lifetime),
        source_refresh_token=replaces,
        **same,
    )
    primary(RefreshToken).create(
        token_checksum=checksum(refresh), access_token=row, token_family=family, **same
    )
    reply = {"access_token": access, "token_type": "Bearer", "expires_in": lifetime}
    return reply | {"scope": scope, "refresh_token": refresh}


@dataclass(frozen=True, kw_only=True)
class ConnectedClient:
    """All of a user's grants to one client."""

    client: clients.Identity
    servers: list[str]
    may_write: bool
    last_used_at: datetime


def connections(user: Any) -> list[ConnectedClient]:
    by_client = defaultdict(list)
    for token in honoured(live_tokens().filter(user=user).select_related("access_token")):
        by_client[token.application].append(token)
    found = [
        ConnectedClient(
            client=clients.identify(client),
            servers=sorted({token.resource[0] for token in held}),
            may_write=any(WRITE in token.access_token.scope for token in held),
            last_used_at=max(token.updated for token in held),
        )
        for client, held in by_client.items()
    ]
    return sorted(found, key=lambda connection: connection.last_used_at, reverse=True)


def disconnect(user: Any, key: str) -> None:
    rows = [*honoured(codes().filter(user=user)), *honoured(live_tokens().filter(user=user))]
    for client in {row.application for row in rows if str(row.application_id) == key}:
        with locking(client):
            for code in honoured(codes().filter(user=user, application=client)):
                code.delete()
            end(honoured(live_tokens().filter(user=user, application=client)))
