"""Fields whose Python value is not what their column holds."""

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import msgspec
from django.db import connection
from django.db.models import Field, FileField

from mcp_app.inputs.secrets import is_encrypted
from mcp_app.orm.fields.kinds import (
    NUMBERS,
    choices_of,
    has_descriptor,
    kind_of,
    replaced,
    value_field,
)

USES = {
    "compare": "compared",
    "order": "ordered",
    "group": "grouped",
    "sum": "summed",
    "search": "searched",
}
CONVERSIONS = frozenset(
    ["from_db_value", "to_python", "get_prep_value", "get_db_prep_value", "get_db_prep_save"]
) | {"get_db_converters", "get_placeholder", "get_placeholder_sql"}
HSTORE = "django.contrib.postgres.fields.hstore"  # Importing it needs psycopg.

registered: dict[type, type["FieldAdapter"]] = {}


class FieldAdapter:
    """Says how the values of a field class are shown and read, and what its column is good for.

    Defining a subclass registers it, for that field class and its subclasses::

        class ColourAdapter(FieldAdapter, field=ColourField):
            kind = "string"
            uses = ["compare", "group"]

            def to_json(self, value):
                return value.hex

            def from_json(self, value):
                return Colour(value)

    ``uses`` lists what the database may do with the column: any of "compare", "order", "group",
    "sum" and "search". ``units`` names the model's fields without which two values cannot be
    compared or added, such as a currency. ``kind`` is the type that callers are told; if it is
    one such as "string", "decimal" or "date", ``from_json()`` is given a value of that type.
    """

    kind: str = "other"
    uses: Collection[str] = ()
    units: Sequence[str] = ()
    reason = "its column does not hold it in a form that allows that"

    def __init_subclass__(cls, field: "type[Field[Any, Any]] | None" = None) -> None:
        if unknown := [use for use in cls.uses if use not in USES]:
            raise TypeError(f"{cls.__name__}.uses has {unknown[0]!r}. Choose among {list(USES)}.")
        if field is not None:
            registered[field] = cls
            adapter_for.cache_clear()

    def __init__(self, field: Any):
        self.field = field

    def to_json(self, value: Any) -> Any:
        """Return what callers see of a value that is not None.

        By default that is the value itself if JSON has a form for it, and otherwise what Django's
        serializers would write.
        """
        with suppress(TypeError):
            msgspec.to_builtins(value, str_keys=True)
            return value
        if kind_of(self.field) == "string" and isinstance(value, Collection):
            return value
        if not hasattr(self.field, "attname"):
            return value
        text = self.field.value_to_string(SimpleNamespace(**{self.field.attname: value}))
        return json.loads(text) if kind_of(self.field) == "json" and isinstance(text, str) else text

    def from_json(self, value: Any) -> Any:
        """Return the Python value for what a caller sent, or raise ``ValueError``."""
        return self.field.to_python(value)


class RangeAdapter(FieldAdapter):
    kind = "range"
    uses = ("compare", "order", "group")

    def to_json(self, value: Any) -> Any:
        if value.isempty:
            return {"empty": True}
        bounds = "(["[value.lower_inc] + ")]"[value.upper_inc]
        return {"lower": value.lower, "upper": value.upper, "bounds": bounds}

    def from_json(self, value: Any) -> Any:
        return self.field.range_type(**value)


class HStoreAdapter(FieldAdapter):
    uses = ("compare", "group")
    reason = "it holds keys and values"

    def from_json(self, value: Any) -> Any:
        if not isinstance(value := super().from_json(value), dict):
            raise ValueError
        return value


# Three in rising order, of which the last is the sum of the others.
SAMPLES: dict[str, list[Sequence[Any]]] = {
    "array": [[[]]],
    "base64": [[b"a", b"b", b"c"]],
    "boolean": [[False, True]],
    "date": [[date(2000 + n, 4 - n, 1) for n in (1, 2, 3)]],
    "datetime": [[datetime(2000 + n, 4 - n, 1, tzinfo=UTC) for n in (1, 2, 3)]],
    "decimal": [[Decimal(2), Decimal(9), Decimal(11)]],
    "duration": [[timedelta(days=n) for n in (2, 9, 11)]],
    "float": [[2.0, 9.0, 11.0]],
    "integer": [[2, 9, 11]],
    "ip address": [["10.0.0.1"]],
    "json": [[{"a": "b"}], [["a"]], [[]]],
    "time": [[time(n) for n in (2, 9, 11)]],
    "uuid": [[UUID(int=n) for n in (1, 2, 3)]],
}
TEXT_SAMPLES: list[Sequence[Any]] = [
    ["Ab1", "b2a", "cc3" * 2000],
    ["2", "9", "11"],
    [["a"]],
    [{"a": "b"}],
    [[]],
]
PYTHON_KINDS = {
    bool: "boolean",
    date: "date",
    datetime: "datetime",
    Decimal: "decimal",
    float: "float",
    int: "integer",
    str: "string",
    time: "time",
    timedelta: "duration",
    UUID: "uuid",
}


class ObservedAdapter(FieldAdapter):
    """Stands in where a project has declared none. It watches what becomes of a few values."""

    reason = "what its column holds is unknown. The project can declare a FieldAdapter for it"

    def __init__(self, field: Any):
        super().__init__(field)
        self.column_kind = kind_of(field)
        self.is_native = False
        self.is_as_stored = self.column_kind in ("json", "array")
        choices = [key for key, _ in choices_of(field) if key not in (None, "")][:3]
        for samples in filter(None, [choices, *SAMPLES.get(self.column_kind, TEXT_SAMPLES)]):
            with suppress(Exception):  # It takes only values of its own.
                self.observe([field.to_python(sample) for sample in samples])
                break

    def from_json(self, value: Any) -> Any:
        # to_python() also reads what is stored, and might unpickle or decrypt a caller's text.
        return value if self.is_native else super().from_json(value)

    def observe(self, values: list[Any]) -> None:
        field, kind = self.field, self.column_kind
        stored = [self.store(value) for value in values]
        asked = [field.get_db_prep_value(value, connection) for value in values]
        if is_encrypted(field) or list(map(spelling, stored)) != list(map(spelling, asked)):
            self.note_type(values[0])
            self.reason = "it is stored encrypted, or in another form each time"
            return
        if not replaced(type(field)).isdisjoint(["get_placeholder", "get_placeholder_sql"]):
            return  # The database itself converts it.
        if kind in ("json", "array"):
            self.kind, self.uses = kind, ["compare", "search" if kind == "json" else "group"]
            self.reason = f"it holds {kind}"
            return
        if kind not in ("string", "integer", "float", "base64", "other"):
            stored = [field.get_prep_value(value) for value in values]
        values = [self.load(raw) for raw in stored]
        self.note_type(values[0])
        self.is_as_stored = all(
            raw == value or raw == msgspec.to_builtins(self.to_json(value), enc_hook=str)
            for raw, value in zip(stored, values, strict=True)
        )
        if kind in NUMBERS and has_descriptor(field):
            self.units = self.find_units(stored[0])
        if self.units and not has_converters(field):
            self.kind, self.is_native = kind, True
            self.uses = ["compare", "order", "group", "sum"]
        elif isinstance(values[0], Iterable) and not isinstance(values[0], str | bytes):
            self.reason = "it is a list or an object that is stored as one piece of text"
        else:
            self.uses = ["compare", "group", *self.further_uses(stored, values)]
            self.reason = FieldAdapter.reason
            if "search" in self.uses:
                self.kind = "string"

    def note_type(self, value: Any) -> None:
        self.kind = PYTHON_KINDS.get(type(value), "other")
        self.is_native = self.kind != "other"

    def further_uses(self, stored: list[Any], values: list[Any]) -> Iterable[str]:
        shown = list(map(self.to_json, values))
        if isinstance(stored[0], str):
            texts = [str(msgspec.to_builtins(value, enc_hook=str)) for value in shown]
            prefixes = {text.removesuffix(raw) for text, raw in zip(texts, stored, strict=True)}
            if prefixes == {""} and not isinstance(values[0], int | float | Decimal):
                yield from ("order", "search")
            elif len(prefixes) == 1 < len(stored) and prefixes != {""}:
                yield "order"
            return
        places = sorted(range(len(stored)), key=stored.__getitem__)
        for ranks in values, shown:
            with suppress(TypeError):
                if all(ranks[a] < ranks[b] for a, b in pairwise(places)):
                    yield "order"
                break
        if self.column_kind in (*NUMBERS, "duration") and not self.field.choices:
            with suppress(ArithmeticError):
                a, b, c = (v if isinstance(v, timedelta) else Decimal(str(v)) for v in shown)
                if a + b == c and stored[0] + stored[1] == stored[2]:  # type: ignore[operator]
                    yield "sum"

    def store(self, value: Any) -> Any:
        field = self.field
        is_undone = has_converters(field) or has_descriptor(field)
        if is_undone and "pre_save" in replaced(type(field)) and hasattr(field, "model"):
            value = field.pre_save(self.instance({field.attname: value}), True)
        return field.get_db_prep_save(value, connection)

    def load(self, raw: Any, **others: Any) -> Any:
        """Return what an instance gives for a stored value."""
        field = self.field
        for convert in field.get_db_converters(connection):
            raw = convert(raw, None, connection)
        if not has_descriptor(field):
            return raw
        instance = self.instance({field.attname: raw, **others})
        if getattr(instance, field.attname) in (None, ""):  # It reads another column.
            setattr(instance, field.attname, raw)
        return getattr(instance, field.attname)

    def instance(self, values: dict[str, Any]) -> Any:
        """Make one as if it were loaded, since a default may query the database."""
        fields = self.field.model._meta.concrete_fields
        if self.column_kind in NUMBERS:
            values = {name: labels[0] for name, labels in self.labels().items()} | values
        names = [field.attname for field in fields]
        return self.field.model.from_db(None, names, [values.get(name) for name in names])

    def labels(self) -> dict[str, list[Any]]:
        """Return two values for each field that could be this one's unit."""
        return {
            field.attname: [key for key, _ in choices_of(field) if key][:2] or ["EUR", "USD"]
            for field in self.field.model._meta.concrete_fields
            if kind_of(field) == "string" and not has_descriptor(field)
        }

    def find_units(self, raw: Any) -> list[str]:
        def state(**others: Any) -> Any:
            value = self.load(raw, **others)
            return getattr(value, "__dict__", value)

        return [name for name, two in self.labels().items() if state(**{name: two[-1]}) != state()]


def has_converters(field: Any) -> bool:
    return hasattr(field, "from_db_value") or "get_db_converters" in replaced(type(field))


def spelling(stored: Any) -> str:
    """Tell what a parameter holds, without the wrapper that a driver puts around it."""
    stored = getattr(stored, "obj", getattr(stored, "adapted", stored))
    return repr(stored)


@lru_cache(maxsize=4096)
def adapter_for(field: Any) -> FieldAdapter | None:
    """Return None for a field whose value is what Django's own class makes of its column."""
    field = value_field(field)
    for cls in type(field).__mro__:
        if cls in registered:
            return registered[cls](field)
    if kind_of(field) == "range":
        return RangeAdapter(field)
    is_own = has_descriptor(field) and not isinstance(field, FileField)
    if kind_of(field) == "array":
        is_own = is_own or adapter_for(field.base_field) is not None
    if is_own or replaced(type(field)) & CONVERSIONS:
        return ObservedAdapter(field)
    is_hstore = any(cls.__module__ == HSTORE for cls in type(field).__mro__)
    return HStoreAdapter(field) if is_hstore else None


@lru_cache(maxsize=4096)
def is_recoded(field: Any) -> bool:
    """Whether the column holds something other than what is shown of it, such as cents."""
    return (
        bool(adapter_for(field))
        and has_converters(field)
        and not ObservedAdapter(field).is_as_stored
    )


def is_custom(field: Any) -> bool:
    """Whether what is read from the column must be turned into a value of the field's own."""
    adapter = adapter_for(field)
    return bool(adapter and (has_converters(field) or adapter.kind != kind_of(field)))
