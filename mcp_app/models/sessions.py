import secrets
from typing import ClassVar, Self

from django.db import models
from django.utils import timezone

from mcp_app.models.base import PrimaryManager, TenantModel


def unguessable_id() -> str:
    return secrets.token_hex(16)


class Session(TenantModel):
    """What a client said in ``initialize``, and has asked for since."""

    id = models.CharField(primary_key=True, max_length=32, default=unguessable_id)
    server = models.CharField(max_length=100)
    user_id = models.CharField(max_length=255, db_index=True)
    revision = models.CharField(max_length=10, blank=True)
    client = models.CharField(max_length=100, blank=True)
    capabilities = models.JSONField(default=dict)
    log_level = models.CharField(max_length=10, default="info")
    # Each URI, with its version or else its latest event when the client subscribed.
    subscriptions = models.JSONField(default=dict)
    # The one stream that carries this session's notifications.
    listener = models.CharField(max_length=32, blank=True)
    last_used_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.client

    @property
    def topic(self) -> str:
        return f"session:{self.id}"


class Receipt(models.Model):
    """Proof that a round of questions ended in a completed call, so that it cannot again."""

    id = models.CharField(primary_key=True, max_length=32)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id
