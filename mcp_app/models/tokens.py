import hashlib
import secrets
from datetime import datetime
from typing import Any, ClassVar, Self

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode
from django.utils.translation import gettext_lazy as _

from mcp_app.models.base import CredentialManager, TenantModel, UserTenantField, UserTenantManager

PREFIX = "mcp_"


def hash_secret(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


class TokenManager(CredentialManager["Token"]):
    def issue(self, user: Any, **fields: Any) -> tuple["Token", str]:
        """Create a token and return it with its secret, which is not stored."""
        token = self.model(user_id=user.pk, **fields)  # The user may be in a tenant's database.
        secret = token.make_secret()
        token.save()
        return token, secret

    def usable(self) -> models.QuerySet["Token"]:
        return self.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())


class Token(TenantModel):
    # No constraint, since each tenant may have users of its own while all share this table.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        related_name="mcp_tokens",
        verbose_name=_("user"),
        db_constraint=False,
    )
    user_tenant = UserTenantField()
    name = models.CharField(_("name"), max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(_("starts with"), max_length=12, editable=False)
    read_only = models.BooleanField(_("read-only"), default=False)
    # Component keys. An empty list leaves the token as wide as its user.
    components = models.JSONField(_("limited to"), default=list, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, editable=False)
    last_used_at = models.DateTimeField(_("last used"), null=True, editable=False)

    objects: ClassVar[TokenManager] = TokenManager()
    of_these_users: ClassVar[UserTenantManager[Self]] = UserTenantManager()

    class Meta:
        base_manager_name = "of_these_users"
        verbose_name = _("token")
        verbose_name_plural = _("tokens")
        permissions = [("revoke_token", _("Can revoke token"))]

    def __str__(self) -> str:
        return self.name or f"{self.hint}…"

    def make_secret(self, entropy: bytes = b"") -> str:
        secret = PREFIX + urlsafe_base64_encode(entropy or secrets.token_bytes(32))
        self.digest = hash_secret(secret)
        self.hint = secret[:8]
        return secret

    def is_older_than(self, user: Any) -> bool:
        """If so it was another's, who went without a cascade: by raw SQL, or with their tenant."""
        joined = getattr(user, "date_joined", None)
        return isinstance(joined, datetime) and joined.timestamp() > self.created_at.timestamp()

    @property
    def owner(self) -> Any:
        """Its user, or None if they are gone."""
        user = getattr(self, "user", None)
        return None if self.is_older_than(user) else user

    def revoke(self) -> None:
        self.revoked_at = self.revoked_at or timezone.now()
        self.save(update_fields=["revoked_at"])
