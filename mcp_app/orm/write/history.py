"""Writes as entries in the admin's history, if the project has an admin."""

import json
import logging
from typing import Any, Literal

from django.apps import apps
from django.db.models import Model

from mcp_app.exceptions import log_failure
from mcp_app.lazy import LazyModule
from mcp_app.runtime.request import MCPRequest

logger = logging.getLogger("mcp_app.orm")

admin = LazyModule("django.contrib.admin.models")
contenttypes = LazyModule("django.contrib.contenttypes.models")


class Unnamed(Exception):
    """The row's ``__str__()`` fails, so it would break each page of the admin that lists it."""


def log(
    request: MCPRequest,
    instance: Model,
    action: Literal["ADDITION", "CHANGE", "DELETION"],
    message: Any = None,
) -> None:
    if not apps.is_installed("django.contrib.admin") or request.user.pk is None:
        return
    try:
        name = str(instance)
    except Exception as error:
        reference = log_failure(logger, f"{instance._meta.label}.__str__()", error)
        if action != "DELETION":
            raise Unnamed(
                f"The project's code cannot display it (reference {reference})."
            ) from None
        name = Model.__str__(instance)
    admin.LogEntry.objects.create(
        user_id=request.user.pk,
        content_type=contenttypes.ContentType.objects.get_for_model(instance, False),
        object_id=str(instance.pk),
        object_repr=name[:200],
        action_flag=getattr(admin, action),
        change_message=json.dumps([message]) if message else "",
    )
