from django.db import models
from django.utils.translation import gettext_lazy as _

from mcp_app.models.base import TenantModel


class Switch(TenantModel):
    """An operator's overrides for one component or field. The row outlives the code."""

    # Switched off, this key makes the whole server read-only.
    WRITES = "server:writes"
    # A field's key is this and its name, as in "field:shop.customer.email".
    FIELD = "field:"

    server = models.CharField(_("server"), max_length=100)
    key = models.CharField(_("component"), max_length=255)
    # Null leaves it as declared.
    enabled = models.BooleanField(_("switched on"), null=True)
    # Group keys and not a relation, so that deleting a group cannot lift the restriction.
    groups = models.JSONField(_("only for groups"), default=list, blank=True)
    description = models.TextField(_("description"), blank=True)
    # These two only add to the code: neither lifts ``masked_fields`` or ``approval=``.
    masked = models.BooleanField(_("masked"), default=False, db_default=False)
    approval = models.BooleanField(_("needs approval"), default=False, db_default=False)

    class Meta:
        verbose_name = _("component")
        verbose_name_plural = _("components")
        constraints = [
            models.UniqueConstraint(fields=["tenant", "server", "key"], name="mcp_app_one_switch")
        ]
        default_permissions = ("view",)
        permissions = [
            ("switch_component", _("Can switch components on and off")),
            ("restrict_component", _("Can restrict components to groups")),
            ("reword_component", _("Can reword descriptions of components")),
            ("try_component", _("Can try components")),
            ("switch_read_only", _("Can make a server read-only and writable")),
        ]

    def __str__(self) -> str:
        return self.key


class ViewAs(Switch):
    """Gives the "View as" page, which is for superusers only, its place in the admin."""

    class Meta:
        proxy = True
        verbose_name = verbose_name_plural = _("view as")
        default_permissions = ()
