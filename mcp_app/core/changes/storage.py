"""Keeping an observation in the database, without its secrets, and reading it back."""

import base64
import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import connections
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac
from django.utils.dateparse import parse_duration
from django.utils.duration import duration_iso_string

from mcp_app.conf import conf
from mcp_app.core.changes.observation import AFTERWARDS, Observation, RowChange
from mcp_app.core.changes.observer import Observer
from mcp_app.core.changes.tables import Image, Key, Table, table_of
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import REDACTED, redact
from mcp_app.models import Change, ChangedRow
from mcp_app.runtime import tenants

SECRET = ["secret"]
NOT_KEPT = "Old values are not kept on this server."
LOST_SECRET = "Its rows held a secret, and secrets are not kept."
LOST_COLUMNS = "It deleted rows whose table has columns that the model lacks."

# A driver's values that JSON lacks are kept as [name, text].
TYPES: dict[str, tuple[Any, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "duration": (timedelta, duration_iso_string, parse_duration),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "float": (float, repr, float),
    "bytes": (bytes | memoryview, lambda data: base64.b64encode(data).decode(), base64.b64decode),
}


def pack(value: Any) -> Any:
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, float) and math.isfinite(value) and len(repr(value)) < 16:
        return value
    for name, (kind, write, _) in TYPES.items():
        if isinstance(value, kind):
            return [name, write(value)]
    return str(value)


def unpack(value: Any) -> Any:
    return TYPES[value[0]][2](value[1]) if isinstance(value, list) and value != SECRET else value


def is_secret(table: Table, name: str, value: Any) -> bool:
    if value is None or value == "":
        return False
    return name in table.secrets or (isinstance(value, str) and redact(value) != value)


def pack_image(table: Table, image: Image | None, names: Iterable[str]) -> Image | None:
    if image is None:
        return None
    return {n: SECRET if is_secret(table, n, image[n]) else pack(image[n]) for n in names}


def fingerprint(image: Image | None) -> str:
    """Tell whether a row is still as it was left. It is keyed, since the row may hold secrets."""
    if image is None:
        return ""
    text = codec.encode([pack(image[name]) for name in sorted(image)])
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()[:32]


def spell_key(pk: Any) -> str:
    text = ",".join(map(str, pk)) if isinstance(pk, tuple) else str(pk)
    is_plain = len(text) <= 255 and "\0" not in text
    return text if is_plain else hashlib.sha256(text.encode()).hexdigest()


def pack_row(row: RowChange) -> dict[str, Any]:
    """Of a row that was there throughout, only the values that changed are kept."""
    table, images = row.table, [image for _, image in row.steps]
    names: Iterable[str] = table.fields
    if row.after is not None and None not in images:
        varying = {name for image in images for name in table.differences(image or {}, row.after)}
        names = [name for name in names if name in varying]
    steps = [(order, pack_image(table, image, names)) for order, image in row.steps]
    # On its way back a row can pass through a later state without that state's secrets.
    for (_, image), following in zip(steps[1:], [*images[2:], row.after], strict=False):
        if image and following:
            for name in [name for name in image if image[name] == SECRET]:
                del image[name]
    return {
        "using": table.using,
        "key": list(map(pack, row.key)),
        "steps": steps,
        "after": pack_image(table, row.after, names),
        "fingerprint": fingerprint(row.after),
    }


def record(observer: Observer, user_id: str, server: str, component: str) -> str:
    """Store what a call changed, in the open transaction. Return the change's id, if any.

    Called again, it adds what the observer has overheard since.
    """
    if observer.change_id:
        if gaps := observer.take_overheard():
            amend(Change.objects.get(pk=observer.change_id), Observation(gaps=gaps))
    elif (observer.written or observer.overheard) and (observation := observer.finish()):
        change = Change(server=server, user_id=user_id, component=component[:255])
        with observer.paused():
            save(change, observation)
        observer.change_id = str(change.pk)
    return observer.change_id


def amend(change: Change, more: Observation) -> None:
    for op, counts in more.counts().items():
        change.counts[op] = dict(Counter(change.counts.get(op)) + Counter(counts))
    change.incomplete = f"{change.incomplete} {more.incomplete}".strip()[:255]
    # What follows a commit stays when it is undone, as mail does. It is often only an index.
    if more.incomplete != AFTERWARDS:
        change.irreversible = change.incomplete
    change.save(update_fields=["counts", "incomplete", "irreversible"])


def save(change: Change, observation: Observation) -> None:
    change.counts = observation.counts()
    change.incomplete = observation.incomplete[:255]
    change.irreversible = change.incomplete if conf.CHANGE_DAYS else NOT_KEPT
    rows = []
    for row in observation.rows if conf.CHANGE_DAYS else ():
        if row.table.has_secret_key:
            change.irreversible = LOST_SECRET
            continue
        data = pack_row(row)
        if any(image and SECRET in image.values() for _, image in data["steps"]):
            change.irreversible = LOST_SECRET
        if row.op == "delete" and row.table.has_other_columns:
            change.irreversible = LOST_COLUMNS
        text = codec.encode(data).decode()
        rows.append(
            {"model": row.table.label, "key": spell_key(row.pk), "op": row.op, "data": text}
        )
    change.save(force_insert=change._state.adding)
    table_of(ChangedRow, tenants.alias(ChangedRow)).insert({"change_id": change.pk}, rows)


def touching(label: str, key: str) -> QuerySet[Change]:
    """Return the changes to one record, in its own table or in a parent's or child model's."""
    try:
        model = apps.get_model(label)._meta.concrete_model
    except (LookupError, ValueError):
        return Change.objects.none()
    assert model is not None
    family = [m for m in apps.get_models() if issubclass(m, model) or issubclass(model, m)]
    rows = ChangedRow.objects.filter(
        model__in=[m._meta.label_lower for m in family], key=spell_key(key)
    )
    return Change.objects.filter(pk__in=rows.values("change"))


@dataclass(eq=False)
class StoredRow:
    """A ``ChangedRow``, read. ``table`` is None if its model or its database is gone."""

    label: str
    name: str  # Its primary key, as text.
    op: str
    table: Table | None
    key: Key
    steps: list[tuple[int, Image | None]]
    after: Image | None
    fingerprint: str

    @property
    def before(self) -> Image | None:
        return self.steps[0][1]

    def values(self) -> list[tuple[str, Any, Any]]:
        """Return each field's name, and its Python value before and after, for people to read."""
        before, after = self.before or {}, self.after or {}
        return [
            (name, self.readable(name, before.get(name)), self.readable(name, after.get(name)))
            for name in before or after
            if self.op != "update" or before[name] != after[name] or before[name] == SECRET
        ]

    def readable(self, name: str, value: Any) -> Any:
        if value == SECRET:
            return REDACTED
        is_known = self.table and name in self.table.fields and value is not None
        return self.table.to_python(name, value) if self.table and is_known else value


def load(change: Change, limit: int | None = None) -> list[StoredRow]:
    def image(packed: Image | None) -> Image | None:
        return packed and {name: unpack(value) for name, value in packed.items()}

    models = {model._meta.label_lower: model for model in apps.get_models(True)}
    rows = []
    for row in ChangedRow.objects.filter(change=change).order_by("pk")[:limit]:
        data = codec.decode(row.data)
        exists = row.model in models and data["using"] in connections
        rows.append(
            StoredRow(
                label=row.model,
                name=row.key,
                op=row.op,
                table=table_of(models[row.model], data["using"]) if exists else None,
                key=tuple(map(unpack, data["key"])),
                steps=[(order, image(packed)) for order, packed in data["steps"]],
                after=image(data["after"]),
                fingerprint=data["fingerprint"],
            )
        )
    return rows
