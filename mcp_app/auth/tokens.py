"""Our own bearer tokens."""

from functools import cache
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, Model, OuterRef, QuerySet
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils import timezone

from mcp_app.auth.standings import VerifiedCaller
from mcp_app.auth.users import all_users, has_plain_manager
from mcp_app.models import Token
from mcp_app.models.tokens import PREFIX, hash_secret
from mcp_app.runtime import scheduler, tenants
from mcp_app.runtime.caches import Prepared
from mcp_app.runtime.permissions import Permissions, has_djangos_fields
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.runtime.transactions import bookkeeping

UNREAD = ("digest", "last_used_at")
COLUMNS = [field.attname for field in Token._meta.concrete_fields if field.name not in UNREAD]


class Rejected(PermissionDenied):
    """A known credential that is no longer good: the reason and the caller, for the audit log."""


def bearer(request: MCPRequest) -> str:
    scheme, _, secret = request.header_map.get("authorization", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def token_authenticator(request: MCPRequest) -> Caller | None:
    """Accept a token that ``manage.py mcp token``, the admin or ``Token.objects.issue()`` made."""
    secret = bearer(request)
    caller = find("digest", hash_secret(secret)) if secret.startswith(PREFIX) else None
    if caller:
        used.add(caller.row.pk)
    return caller


def find(field: str, value: Any) -> Any:
    """Return the caller of this tenant's token, or None. Raise ``Rejected`` if it is revoked."""
    model, using = get_user_model(), tenants.alias(Token)
    is_plain = has_djangos_fields(model) and has_plain_manager(model)
    read = read_at_once if is_plain and tenants.alias(model) == using else read_in_turn
    token, permissions = read(field, value, using)
    tenant = token and tenants.current().admit(token.tenant, token.user_tenant)
    if not (token and tenant and permissions.user) or token.is_older_than(permissions.user):
        return None
    caller = VerifiedCaller(
        row=token,
        user=permissions.user,
        tenant=tenant,
        credential=f"token:{token.pk}",
        label=str(token),
        read_only=token.read_only,
        components=frozenset(token.components) or None,
        expires_at=token.expires_at,
    )
    caller.permissions = permissions
    if token.revoked_at:
        raise Rejected("The token is revoked.", caller)
    return caller


def read_in_turn(field: str, value: Any, using: str) -> tuple[Token | None, Permissions]:
    """Read the user as Django's login does: through the project's own manager."""
    token = Token.everyones.using(using).filter(**{field: value}).first()
    return token, Permissions(token and all_users().filter(pk=token.user_id).first())


def read_at_once(field: str, value: Any, using: str) -> tuple[Token | None, Permissions]:
    """Give what ``read_in_turn()`` does, and the user's groups too, with one query."""
    rows = joined[field](using, value)
    if not rows:
        return None, Permissions(None)
    model, row = get_user_model(), rows[0]
    user = model.from_db(using, columns_of(model), row[len(COLUMNS) : -2])
    groups = [row[-2] for row in rows if row[-2] is not None]
    return Token.from_db(using, COLUMNS, row[: len(COLUMNS)]), Permissions(user, groups, row[-1])


@cache
def columns_of(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def join(**lookup: Any) -> QuerySet[Any, Any]:
    field: Any = get_user_model()._meta.get_field("user_permissions")
    own = field.remote_field.through._base_manager.filter(
        **{field.m2m_field_name(): OuterRef("user")}
    )
    user = [f"user__{name}" for name in (*columns_of(get_user_model()), "groups")]
    return Token.everyones.filter(**lookup).values_list(*COLUMNS, *user, Exists(own))


joined = {
    "digest": Prepared(lambda digest: join(digest=digest)),
    "pk": Prepared(lambda key: join(pk=key)),
}


@receiver(post_delete, sender=settings.AUTH_USER_MODEL)
def delete_tokens_elsewhere(*, instance: Any, using: str, **kwargs: Any) -> None:
    """Django's cascade stays in one database, and a tenant's may not be the one with the tokens."""
    if (home := tenants.alias(Token)) != using and tenants.actual().users_label:
        Token.of_these_users.using(home).filter(user=instance.pk).delete()


def record_use(keys: list[int]) -> None:
    with bookkeeping(Token):
        Token.everyones.filter(pk__in=set(keys)).update(last_used_at=timezone.now())


used = scheduler.Batch(record_use, 5)
