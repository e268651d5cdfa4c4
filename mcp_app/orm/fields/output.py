"""The database's values as JSON's, a column at a time: most then convert without a Python loop."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from itertools import repeat
from operator import add, is_
from types import NoneType
from typing import Any

import msgspec
from django.db.models import Manager, Model, QuerySet
from django.db.models.expressions import Col
from django.db.models.fields.files import FieldFile
from django.utils import timezone
from django.utils.duration import duration_iso_string

from mcp_app.inputs import codec
from mcp_app.orm.fields.adapters import adapter_for, is_custom
from mcp_app.orm.fields.kinds import has_descriptor, is_djangos, kind_of, value_field
from mcp_app.orm.fragments import Sql, compose

Column = Sequence[Any]

FLOAT_DIGITS = 15  # As many as a float is sure to hold.
ROUNDED = Context(prec=FLOAT_DIGITS)
MAX_SAFE_INTEGER = 2**53 - 1  # JavaScript rounds any that is larger.
LONG_NUMBER = b"0" * len(str(MAX_SAFE_INTEGER))
AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
CELL_TYPES = (Decimal, date, datetime, int, time, timedelta)


class Converter:
    """Converts the values of one expression, with the same result as Django's converters.

    With ``is_quick`` the values must come from the column that ``select()`` returns. With
    ``is_typed`` they become what ``as_cell()`` gives, and not JSON.
    """

    def __init__(
        self, source: Any, connection: Any, *, is_quick: bool = False, is_typed: bool = False
    ):
        self.source = source
        self.field = value_field(source.output_field)
        self.converters = [
            *connection.ops.get_db_converters(source),
            *source.get_db_converters(connection),
        ]
        self.kind = "other" if is_custom(self.field) else kind_of(self.field)
        self.is_column = isinstance(source, Col)
        self.shortcut = None
        if is_quick and not is_typed and self.is_column and is_djangos(type(self.field)):
            self.shortcut = SHORTCUTS.get(connection.vendor, {}).get(self.kind)
        self.finish = (TYPED_FINISHES if is_typed else FINISHES).get(self.kind)

    def __call__(self, values: Column, connection: Any) -> Column:
        if self.shortcut is not None:
            try:
                return around_nulls(self.shortcut, self, values, connection)
            except (TypeError, ValueError, msgspec.DecodeError):
                pass  # Whatever is stored in an unusual way is left to Django.
        values = self.to_python(values, connection)
        return around_nulls(self.finish, self, values, connection) if self.finish else values

    def select(self, column: Sql, connection: Any) -> Sql:
        """Ask for text where that is wanted in the end: the driver's own parsing is slow."""
        if self.shortcut and connection.vendor == "postgresql":
            return compose("{}::text", column, field=column.output_field)
        return column

    def to_python(self, values: Column, connection: Any) -> Column:
        for convert in self.converters:
            values = list(map(convert, values, repeat(self.source), repeat(connection)))
        return values


Step = Callable[[Converter, Column, Any], Column]


def around_nulls(step: Step, converter: Converter, values: Column, connection: Any) -> Column:
    if not any(map(is_, values, repeat(None))):
        return step(converter, values, connection)
    present = [value for value in values if value is not None]
    remaining = iter(step(converter, present, connection) if present else ())
    return [None if value is None else next(remaining) for value in values]


def sqlite_decimals(converter: Converter, values: Column, connection: Any) -> Column:
    text = (f",%.{converter.field.decimal_places}f" * len(values) % tuple(values))[1:]
    texts = text.split(",")
    if msgspec.json.decode(f"[{text}]") != list(values) or max(map(len, texts)) > FLOAT_DIGITS:
        raise ValueError("These need rounding.")
    return texts


def sqlite_datetimes(converter: Converter, values: Column, connection: Any) -> Column:
    if connection.timezone is None:
        return list(map(datetime.fromisoformat, values))
    if connection.timezone is not UTC:
        raise ValueError("The database has a time zone of its own.")
    # The parser attaches the time zone several times faster than replace() does.
    return localized(list(map(datetime.fromisoformat, map(add, values, repeat("Z")))))


def postgresql_datetimes(converter: Converter, values: Column, connection: Any) -> Column:
    try:
        moments = list(map(datetime.fromisoformat, values))
    except ValueError:  # Such as "infinity".
        return values
    if connection.timezone is None:
        return [moment.replace(tzinfo=None) for moment in moments]
    return in_active_zone(converter, moments, connection)


def in_active_zone(converter: Converter, values: Column, connection: Any) -> Column:
    if connection.timezone is None:  # USE_TZ is off.
        return values
    if values and values[0].tzinfo is None:  # From a column of a table that Django did not make.
        values = [value.replace(tzinfo=connection.timezone) for value in values]
    return localized(values)


def localized(values: Column) -> Column:
    zone = timezone.get_current_timezone()
    try:
        return list(map(datetime.astimezone, values, repeat(UTC if str(zone) == "UTC" else zone)))
    except OverflowError:  # Such as datetime.max, stored to mean "never".
        return values


def decimals(converter: Converter, values: Column, connection: Any) -> Column:
    places = converter.field.decimal_places
    if not converter.is_column and (places is None or connection.vendor == "sqlite"):
        return [approximate(value, places or 0) for value in values]
    # str() writes a number with more than six zeros after the point with an exponent.
    return values if places is not None and places <= 6 else [f"{value:f}" for value in values]


def approximate(value: Any, places: int) -> str:
    """Write a quotient alike on every database: 15 digits, and at least ``places`` decimals."""
    number = Decimal(value)
    if not number.is_finite():
        return str(number)
    if isinstance(value, float) or number.adjusted() + places < FLOAT_DIGITS:
        number = ROUNDED.normalize(number)
        places = max(places, -int(number.as_tuple().exponent))
    return f"{number or 0:.{places}f}"


def as_json(value: Any, field: Any = None) -> Any:
    """Return the JSON for the value of a field or a property. A row is shown by its key."""
    if field is not None and value is not None and (adapter := adapter_for(field)):
        value = adapter.to_json(value)
    if type(value) in (str, bool, NoneType):
        return value
    return with_safe_integers(msgspec.to_builtins(styled(value), enc_hook=spell_out, str_keys=True))


def as_cell(value: Any, field: Any = None) -> Any:
    """Return a value for a spreadsheet, which has types for amounts and times that JSON lacks."""
    if field is not None and value is not None and (adapter := adapter_for(field)):
        value = adapter.to_json(value)
        if adapter.kind == "decimal" and isinstance(value, str):
            return Decimal(value)
    if isinstance(value, datetime) and timezone.is_aware(value):
        return localized([value])[0]
    return value if type(value) in CELL_TYPES else as_json(value)


def styled(value: Any) -> Any:
    """Write times and amounts as those of columns are written."""
    if type(value) is dict:
        return {key: styled(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(styled, value))
    if isinstance(value, datetime) and timezone.is_aware(value):
        return localized([value])[0]
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    return f"{value:f}" if isinstance(value, Decimal) else value


def with_safe_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_safe_integers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_safe_integers, value))
    return str(value) if type(value) is int and abs(value) > MAX_SAFE_INTEGER else value


def encode(value: Any) -> bytes:
    """Return JSON in which an integer that JavaScript would round is text."""
    encoded = codec.encode(value)
    if LONG_NUMBER not in encoded.translate(AS_ZEROS):
        return encoded
    return codec.encode(with_safe_integers(msgspec.to_builtins(value, enc_hook=codec.plain)))


def custom_values(converter: Converter, values: Column, connection: Any) -> Column:
    # Without an instance there is no descriptor, and so not the value that an adapter expects.
    field = (
        None if has_descriptor(converter.field) and not converter.converters else converter.field
    )
    return [as_json(value, field) for value in values]


def spell_out(value: Any) -> Any:
    if isinstance(value, Model):
        return value.pk
    if isinstance(value, Manager | QuerySet):
        return list(value.all())
    if isinstance(value, FieldFile):
        return value.name
    try:
        return codec.plain(value)
    except (TypeError, ValueError):
        return str(value)


SQLITE_SHORTCUTS: dict[str, Step] = {
    "boolean": lambda _, values, __: list(map({0: False, 1: True}.get, values, values)),
    "date": lambda _, values, __: list(map(date.fromisoformat, values)),
    "datetime": sqlite_datetimes,
    "decimal": sqlite_decimals,
}
POSTGRESQL_SHORTCUTS: dict[str, Step] = {
    "datetime": postgresql_datetimes,
    "decimal": lambda _, values, __: values,
    "uuid": lambda _, values, __: values,
}
SHORTCUTS = {"sqlite": SQLITE_SHORTCUTS, "postgresql": POSTGRESQL_SHORTCUTS}
FINISHES: dict[str, Step] = {
    "array": lambda _, values, __: list(map(as_json, values)),
    "datetime": in_active_zone,
    "decimal": decimals,
    "duration": lambda _, values, __: list(map(duration_iso_string, values)),
    "other": custom_values,
    "range": custom_values,
}
TYPED_FINISHES: dict[str, Step] = {
    **dict.fromkeys(["array", "base64", "uuid"], lambda _, values, __: list(map(as_json, values))),
    "datetime": in_active_zone,
    "decimal": lambda converter, values, connection: list(
        map(Decimal, decimals(converter, values, connection))
    ),
    "other": custom_values,
    "range": custom_values,
}
