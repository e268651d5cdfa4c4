"""Writes as entries in the admin's history, if the project has an admin."""

import json
import logging
from typing import Any

from django.apps import apps
from django.db import router
from django.db.models import Model
from django.utils import timezone

from mcp_app.core.changes.tables import table_of
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import MCPRequest

logger = logging.getLogger("mcp_app.orm")

FLAGS = {"create": 1, "update": 2, "delete": 3}  # The admin's ADDITION, CHANGE and DELETION.


class Unnamed(Exception):
    """The row's ``__str__()`` fails, so it would break each page of the admin that lists it."""


class History:
    def __init__(self, request: MCPRequest):
        self.user_id = request.user.pk
        is_kept = apps.is_installed("django.contrib.admin") and self.user_id is not None
        self.model: Any = apps.get_model("admin.LogEntry") if is_kept else None
        self.entries: list[Any] = []
        self.types: dict[type[Model], Any] = {}

    def add(self, op: str, row: Model, message: Any = "") -> None:
        if self.model is None:
            return
        try:
            name = str(row)
        except Exception as error:
            reference = log_failure(logger, f"{row._meta.label}.__str__()", error)
            if op != "delete":
                raise Unnamed(
                    f"The project's code cannot display it (reference {reference})."
                ) from None
            name = Model.__str__(row)
        if type(row) not in self.types:
            types: Any = apps.get_model("contenttypes.ContentType")._default_manager
            self.types[type(row)] = types.get_for_model(row, for_concrete_model=False).pk
        self.entries.append(
            {
                "content_type_id": self.types[type(row)],
                "object_id": str(row.pk),
                "object_repr": name[:200],
                "action_flag": FLAGS[op],
                "change_message": message if isinstance(message, str) else json.dumps([message]),
            }
        )

    def save(self) -> None:
        """As the admin does it: ``save()`` for one entry, and one statement for many."""
        shared = {"user_id": self.user_id, "action_time": timezone.now()}
        if len(self.entries) == 1:
            self.model(**shared, **self.entries[0]).save()
        elif self.entries:
            table_of(self.model, router.db_for_write(self.model)).insert(shared, self.entries)
