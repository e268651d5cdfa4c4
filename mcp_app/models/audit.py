from django.db import models
from django.utils.translation import gettext_lazy as _

from mcp_app.models.base import TenantModel


class AuditEntry(TenantModel):
    """One call, read or refusal. It names its user and token as text, and so outlives them."""

    class Outcome(models.TextChoices):
        OK = "ok", _("Succeeded")
        ERROR = "error", _("Failed")
        CRASHED = "crashed", _("Crashed")
        REFUSED = "refused", _("Refused")
        ASKED = "asked", _("Asked a question")
        CANCELLED = "cancelled", _("Cancelled")
        LOST = "lost", _("Lost")
        LIMITED = "limited", _("Rate-limited")

    # How the detail begins where an operator ran a command, and no client called.
    COMMAND = "manage.py mcp"

    created_at = models.DateTimeField(_("time"), db_index=True)
    server = models.CharField(_("server"), max_length=100)
    user_id = models.CharField(_("user key"), max_length=255)
    username = models.CharField(_("user"), max_length=255)
    credential = models.CharField(_("token"), max_length=255)
    client = models.CharField(_("client"), max_length=100)
    component = models.CharField(_("component"), max_length=255)
    arguments = models.TextField(_("arguments"))
    outcome = models.CharField(_("outcome"), max_length=10, choices=Outcome)
    detail = models.CharField(_("detail"), max_length=255)
    error = models.TextField(_("error that the client got"), default="", db_default="")
    # The id of the stored change, and not a relation: old values are kept for less long.
    change = models.CharField(_("change"), max_length=64, default="", db_default="", db_index=True)
    # A flood of rate-limited calls shares an entry.
    count = models.PositiveIntegerField(_("calls"), default=1, db_default=1)
    wrote = models.BooleanField(_("changed data"))
    duration = models.FloatField(_("duration in milliseconds"))

    class Meta:
        verbose_name = _("audit entry")
        verbose_name_plural = _("audit log")
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["component", "created_at"], name="mcp_app_audit_component"),
            models.Index(fields=["username", "created_at"], name="mcp_app_audit_username"),
            models.Index(fields=["outcome", "created_at"], name="mcp_app_audit_outcome"),
        ]

    def __str__(self) -> str:
        return f"{self.component} ({self.outcome})"

    @property
    def credential_name(self) -> str:
        """``credential`` is a reference, a space and this."""
        return self.credential.split(" ", 1)[-1]


class Overview(AuditEntry):
    """Gives the overview page its place in the admin, and its permission."""

    class Meta:
        proxy = True
        verbose_name = verbose_name_plural = _("overview")
        default_permissions = ("view",)
