"""Foreseeing what a delete would reach, without calling ``delete()``."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Model, ProtectedError, QuerySet, RestrictedError
from django.db.models.deletion import Collector

from mcp_app.conf import conf
from mcp_app.core.changes.observer import MAX_BYTES
from mcp_app.core.changes.tables import table_of
from mcp_app.exceptions import ToolError
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.write.effects import Touch, too_large
from mcp_app.orm.write.finding import lock
from mcp_app.orm.write.refusals import BY_THE_DATABASE


class Cascade(Collector):
    """Django's own search for dependent rows. It counts and weighs them before it loads any."""

    def __init__(self, using: str, room: int):
        super().__init__(using)
        self.force_collection = True  # Also those that the database would delete by itself.
        self.room, self.size = room, 0
        self.updates: list[tuple[Any, Any, list[Any]]] = []

    def can_fast_delete(self, *args: Any, **kwargs: Any) -> bool:
        return False

    def related_objects(self, *args: Any) -> Any:
        return self.counted(super().related_objects(*args))

    def collect(self, objs: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(objs, QuerySet) and not kwargs.get("source_attr"):  # A generic relation's.
            objs = self.counted(objs)
        super().collect(objs, *args, **kwargs)

    def counted(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        room = max(self.room - sum(map(len, self.data.values())), 0)
        keys = list(rows.order_by().values_list("pk", flat=True)[: room + 1])
        self.size += lock(rows.model, self.using, keys) if len(keys) <= room else 0
        if len(keys) > room or self.size > MAX_BYTES:
            raise too_large()
        return rows

    def add_field_update(self, field: Any, value: Any, objs: Any) -> None:
        self.updates.append((field, value, [row.pk for row in objs]))
        self.room -= len(self.updates[-1][2])

    def touches(self) -> Iterator[Touch]:
        for model, rows in self.data.items():
            yield from (Touch("delete", model, row.pk) for row in rows)
        for field, value, keys in self.updates:
            planned = {field.attname: getattr(value, "pk", value)}
            yield from (Touch("update", field.model, pk, [field.attname], planned) for pk in keys)

    def rehearse(self) -> None:
        """Clear the rows away, with no signal, for later changes in a preview to go by."""
        self.sort()
        with suppress(IntegrityError), transaction.atomic(self.using):
            for field, value, keys in self.updates:
                QuerySet(field.model, using=self.using).filter(pk__in=keys).update(
                    **{field.name: value}
                )
            for model, rows in self.data.items():
                table = table_of(model, self.using)
                for row in rows:
                    table.write(table.key_for(row.pk), None, exists=True)


def foresee(scope: Scope, rows: Sequence[Model], room: int) -> Cascade:
    cascade = Cascade(scope.db, room)
    by_class = defaultdict(list)
    for row in rows:
        by_class[type(row)].append(row)
    for group in by_class.values():
        cascade.collect(group)
    return cascade


def protected(access: Access, scope: Scope, error: IntegrityError) -> ToolError:
    if not isinstance(error, ProtectedError | RestrictedError):
        return ToolError(BY_THE_DATABASE)
    keys = defaultdict(list)
    for row in error.args[1]:
        keys[access.get(type(row))].append(row.pk)
    names = sorted(
        other.name for other in keys if other and other.existing(keys[other][: conf.MAX_ROWS])
    )
    subject = " and ".join(names) or "other models"
    return ToolError(f"Records of {subject} protect this {scope.name}. Delete or move them first.")
