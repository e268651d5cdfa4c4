"""Saving ``request.user``, which is a copy of a cached row, must not undo others' changes."""

from typing import Any

from django.conf import settings
from django.db.models.signals import pre_save
from django.dispatch import receiver

from mcp_app.auth.callers import callers


@receiver(pre_save, sender=settings.AUTH_USER_MODEL)
def keep_newer_values(*, instance: Any, using: str, update_fields: Any, **kwargs: Any) -> None:
    cached = vars(instance._state).pop("copied_from", None)
    if cached is None or instance._state.adding:
        return
    callers.clear()
    now, then = vars(instance), vars(cached)
    untouched = [
        field.attname
        for field in instance._meta.concrete_fields
        if now.get(field.attname) == then.get(field.attname)
        and {field.name, field.attname}.isdisjoint(update_fields or ())
    ]
    instance.refresh_from_db(using, untouched)
