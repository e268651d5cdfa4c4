from secrets import token_hex
from typing import Any

from django.core.validators import RegexValidator
from django.db import models
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils.translation import gettext_lazy as _

from mcp_app.models.base import TenantModel
from mcp_app.models.switches import Switch


class SavedQuery(TenantModel):
    """A SELECT that an operator offers as a tool. It runs under each caller's own policy."""

    # Every process reads the switches anyway, and tells its clients when they change. So the one
    # with this key changes with each saved query, and no request has to ask this table for news.
    VERSION = "server:queries"

    server = models.CharField(_("server"), max_length=100, default="default")
    name = models.CharField(
        _("name"),
        max_length=64,
        validators=[RegexValidator(r"\A[A-Za-z0-9_-]+\Z", _("Use letters, digits, _ and - only."))],
        help_text=_("The tool's name, such as top_customers."),
    )
    description = models.TextField(
        _("description"), help_text=_("Tell the model what this answers, and when to use it.")
    )
    sql = models.TextField(_("SQL"), help_text=_("One SELECT. Write a parameter as :since."))
    parameters = models.TextField(
        _("parameters"),
        blank=True,
        help_text=_(
            "One a line, such as “since: date” or “top: integer = 10  # How many”. The types are "
            "string, integer, decimal, boolean, date and datetime. “= null” makes one optional."
        ),
    )
    # The labels of the models that it reads. It is offered only to those who may read them all.
    reads = models.JSONField(default=list, editable=False)

    class Meta:
        verbose_name = _("saved query")
        verbose_name_plural = _("saved queries")
        constraints = [
            models.UniqueConstraint(fields=["tenant", "server", "name"], name="mcp_app_one_query")
        ]

    def __str__(self) -> str:
        return self.name


@receiver([post_save, post_delete], sender=SavedQuery)
def announce(*, instance: SavedQuery, **kwargs: Any) -> None:
    version = {"description": token_hex(8)}
    Switch.objects.update_or_create(version, server=instance.server, key=SavedQuery.VERSION)
