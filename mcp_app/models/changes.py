import uuid
from typing import ClassVar, Self

from django.db import models
from django.utils.translation import gettext_lazy as _

from mcp_app.models.base import PrimaryManager, TenantModel


class Change(TenantModel):
    """All that one call did to the project's tables. Its rows are kept for ``CHANGE_DAYS``."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created_at = models.DateTimeField(_("time"), auto_now_add=True, db_index=True)
    server = models.CharField(max_length=100)
    user_id = models.CharField(max_length=255)
    component = models.CharField(max_length=255)
    # Rows by operation and model: {"delete": {"shop.order": 1}}.
    counts = models.JSONField(default=dict)
    # Why its rows are not all that happened, and why it cannot be undone; or empty.
    incomplete = models.CharField(max_length=255)
    irreversible = models.CharField(max_length=255)
    undoes = models.UUIDField(null=True, db_index=True)
    # Only a data tool's change has the rest: the records that it named, and its key and reply.
    subjects = models.JSONField(null=True)
    key = models.CharField(max_length=64, null=True, unique=True)  # noqa: DJ001
    arguments = models.CharField(max_length=64)
    result = models.TextField()

    class Meta:
        verbose_name = _("change")
        default_permissions = ()
        permissions = [
            ("view_change", "Can view the old and new values of changed rows"),
            ("undo_change", "Can undo a change"),
        ]

    def __str__(self) -> str:
        return f"{self.component} ({self.pk})"


class ChangedRow(models.Model):
    """One row of one table, before and after. ``core.changes.load()`` reads it."""

    id = models.BigAutoField(primary_key=True)
    change = models.ForeignKey(Change, models.CASCADE, related_name="rows")
    model = models.CharField(max_length=255)
    key = models.CharField(max_length=255, db_index=True)
    op = models.CharField(max_length=6)
    data = models.TextField()

    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.op} {self.model} {self.key}"
