"""Noticing that a view which reads ``request.POST`` by hand took an omission for a new value."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db.models import Model
from django.db.models.signals import pre_save

from mcp_app.exceptions import ToolError

# The names that a call left out, each with whether a field of that name was overwritten.
current: ContextVar[dict[str, bool] | None] = ContextVar("omitted", default=None)


@contextmanager
def guarding(omitted: set[str]) -> Iterator[None]:
    """Fail, and so undo the call, if it changes a stored field that is named like one of these."""
    if omitted:
        pre_save.connect(compare)
    lost = dict.fromkeys(sorted(omitted), False)
    token = current.set(lost)
    try:
        yield
    finally:
        current.reset(token)
    if any(lost.values()):
        hint = ["Give this too, with its present value to keep it."]
        message = "The view would overwrite what was left out."
        raise ToolError(message, fields={name: hint for name in lost if lost[name]})


def compare(instance: Model, using: str, update_fields: Any, **kwargs: Any) -> None:
    lost = current.get()
    if not lost or instance._state.adding:
        return
    row = type(instance)._base_manager.using(using).filter(pk=instance.pk)
    for field in instance._meta.concrete_fields:
        names = {field.name, field.attname}
        if names.isdisjoint(lost) or (update_fields and names.isdisjoint(update_fields)):
            continue
        stored = row.values_list(field.attname, flat=True).first()
        if stored not in (None, "") and stored != getattr(instance, field.attname):
            lost.update(dict.fromkeys(names & lost.keys(), True))
