import hashlib
from typing import Any

from django.db import models

from mcp_app.models.base import TenantModel
from mcp_app.models.jobs import JSONText


class Download(TenantModel):
    """What a link leads to: a file that a tool made, or a call to make again."""

    # Of the link's secret, so that reading this table opens no link.
    digest = models.CharField(primary_key=True, max_length=64)
    server = models.CharField(max_length=100)
    user_id = models.CharField(max_length=255)
    credential = models.TextField()
    tool = models.CharField(max_length=255)
    call: Any = JSONText(default=dict)
    name = models.CharField(max_length=255, blank=True)
    content_type = models.CharField(max_length=255, blank=True)
    content = models.BinaryField(null=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name or self.tool

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()
