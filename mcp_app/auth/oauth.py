"""The tokens of our own OAuth sign-in, which are rows of django-oauth-toolkit.

A grant is one approval by a user. The refresh tokens that descend from it share a family, and it
stands while one of them is live. Each row's ``resource`` holds its server's URL, and a seal.
"""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from oauth2_provider.models import get_access_token_model, get_refresh_token_model
from oauthlib.common import Request

from mcp_app.auth.authenticators import SignInRequest
from mcp_app.auth.scopes import READ, WRITE, ScopedAuthenticator
from mcp_app.auth.standings import field_of, usable
from mcp_app.auth.tokens import Rejected, bearer
from mcp_app.conf import conf
from mcp_app.core.addresses import canonical, endpoint_url, issuer_url
from mcp_app.models.base import primary
from mcp_app.runtime import scheduler, tenants
from mcp_app.runtime.request import Caller
from mcp_app.runtime.transactions import bookkeeping

ACCESS_PREFIX = "mcpat_"
# The scopes that the sign-in gives, as the toolkit stores them.
SCOPE_TEXTS = (READ, f"{READ} {WRITE}")
# In the seals that ``migrate`` adds, since it runs without the middleware that names a tenant.
ANY_USERS = "*"

AccessToken = get_access_token_model()
RefreshToken = get_refresh_token_model()


def checksum(secret: str) -> str:
    """Not the toolkit's hash, so that nothing of the host's finds our tokens in its tables."""
    return hashlib.sha3_256(secret.encode()).hexdigest()


def toolkit_headers(request: HttpRequest) -> dict[str, str]:
    """The toolkit, and the host's hooks in it, look for headers under their names in META."""
    return {name: value for name, value in request.META.items() if isinstance(value, str)}


def live_tokens(rows: QuerySet[Any] | None = None) -> QuerySet[Any]:
    """The refresh tokens that keep a grant standing. The host's own are not among them."""
    return (primary(RefreshToken) if rows is None else rows).filter(
        revoked=None,
        created__gt=timezone.now() - timedelta(seconds=conf.OAUTH_IDLE_LIFETIME),
        access_token__scope__in=SCOPE_TEXTS,
    )


def seals(user: Any, users: str, tenant: str) -> Iterator[str]:
    """Yield what binds a grant to a tenant and, as a session is bound, to the password.

    Those after the first are for ``SECRET_KEY_FALLBACKS``. They take names and not labels, since
    tenants may share the toolkit's tables though each has its own of ours.
    """
    hashes: Iterable[str] = [""]
    if hasattr(user, "get_session_auth_hash"):
        hashes = chain([user.get_session_auth_hash()], user.get_session_auth_fallback_hash())
    for each in hashes:
        yield f"urn:mcp-app:{checksum(f'{users} {each}')[:32]}#{tenant}"


def seal(user: Any, tenant: str) -> str:
    return next(seals(user, tenants.current().users, tenant))


def tenant_name(row: Any) -> str:
    return "".join(each.partition("#")[2] for each in row.resource[1:])


def is_intact(row: Any) -> bool:
    """A code or a token from before there were seals gets one when it is next exchanged."""
    return len(row.resource) == 1 or any(
        row.resource[-1] in seals(row.user, users, tenant_name(row))
        for users in (tenants.current().users, ANY_USERS)
    )


def tenant_of(row: Any) -> tenants.Tenant | None:
    """Return None if the code or token counts for nothing here."""
    here, name = tenants.current(), tenant_name(row)
    label = here.label if name == here.name else name
    users_label = here.users_label if row.resource[1:] else ""  # Only a seal vouches for that.
    return here.admit(label, users_label) if is_intact(row) else None


def seal_older_grants(using: str) -> None:
    """Bind the grants that have no seal to their users' passwords as those are now."""
    rows = RefreshToken._base_manager.using(using)
    for token in live_tokens(rows).select_related("user").iterator():
        if len(token.resource) == 1:
            resource = [*token.resource, next(seals(token.user, ANY_USERS, ""))]
            rows.filter(pk=token.pk).update(resource=resource)


def stands(families: list[str]) -> bool:
    tokens = live_tokens().filter(token_family__in=families).select_related("application", "user")
    return any(tenant_of(token) and token.application.is_usable(Request("/")) for token in tokens)


def usable_access_tokens() -> QuerySet[Any, Any]:
    # Revoking deletes the row.
    rows = primary(AccessToken).filter(expires__gt=timezone.now())
    password = ["user__password"] if field_of(get_user_model(), "password") else []
    return rows.values_list("pk", "user_id", "scope", *password)


usable[AccessToken] = usable_access_tokens


def record_use(keys: list[Any]) -> None:
    with bookkeeping(RefreshToken):
        primary(RefreshToken).filter(pk__in=set(keys)).update(updated=timezone.now())


used = scheduler.Batch(record_use, 5)


class OAuthAuthenticator(ScopedAuthenticator):
    def get_issuer(self, request: HttpRequest) -> str:
        return issuer_url(request)

    def __call__(self, request: SignInRequest) -> Caller | None:
        secret = bearer(request)
        if not secret.startswith(ACCESS_PREFIX):
            return None
        tokens = live_tokens().select_related("access_token", "application", "user")
        token = tokens.filter(access_token__token_checksum=checksum(secret)).first()
        # The toolkit's own test would pass a token for no audience, or for a parent path.
        audience = canonical(endpoint_url(request.server, request))
        if (
            token is None
            or token.access_token.resource[:1] != [audience]
            or not (tenant := tenant_of(token))
            or not token.application.is_usable(Request("/", headers=toolkit_headers(request)))
        ):
            raise rejection(secret, audience)
        if not token.access_token.is_expired():  # Else it is refused by name, for ``expires_at``.
            used.add(token.pk)
        return self.make_caller(
            token.access_token.scope.split(),
            tenant=tenant,
            row=token.access_token,
            expires_at=token.access_token.expires,
            **holder(token),
        )


def holder(token: Any) -> dict[str, Any]:
    """The reference stays the same from one refresh to the next, so the log can be searched."""
    client = token.application
    credential = f"oauth:{client.pk}?grant={token.token_family.hex}"
    label = f"{client} ({short_id(client)})"
    return {"user": token.user, "credential": credential, "label": label}


def short_id(client: Any) -> str:
    """What tells clients of one name apart: a metadata document's host, or the ID's beginning."""
    host = client.client_id.partition("https://")[2].partition("/")[0]
    return str(host or client.client_id[:8])


def rejection(secret: str, audience: str) -> PermissionDenied:
    """An access token's row goes when it is revoked, but it ends in its refresh token's hash."""
    tokens = primary(RefreshToken).select_related("application", "user").exclude(token_family=None)
    token = tokens.filter(token_checksum=secret[-64:]).first() if secret.isprintable() else None
    if not (token and token.resource[:1] == [audience]):
        return PermissionDenied()
    # A new password breaks the seal, and leaves only the tenant's name to go by.
    if not ((tenant := tenant_of(token)) or tenant_name(token) == tenants.current().name):
        return PermissionDenied()
    caller = Caller(tenant=tenant or tenants.current(), **holder(token))
    return Rejected("The token is revoked, or a refresh has replaced it.", caller)
