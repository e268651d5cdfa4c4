from typing import ClassVar, Self

from django.db import models
from django.utils import timezone

from mcp_app.models.base import PrimaryManager


class Event(models.Model):
    """A message to the other processes. It is kept for a few minutes."""

    # A fingerprint, since a topic can be as long as a URI.
    topic = models.CharField(max_length=32, db_index=True)
    payload = models.TextField()
    origin = models.CharField(max_length=32)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.topic
