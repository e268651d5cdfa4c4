"""A caller's JSON as a field's Python value. What cannot be read raises ``ValueError``."""

import base64
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils import dateparse, timezone

from mcp_app.exceptions import NotFound, did_you_mean, quote
from mcp_app.inputs import codec
from mcp_app.inputs.dates import read_date
from mcp_app.inputs.durations import read_duration
from mcp_app.inputs.form_data import read_boolean
from mcp_app.inputs.numerals import spell_number
from mcp_app.inputs.secrets import PSEUDONYM
from mcp_app.orm.fields.adapters import adapter_for, is_custom
from mcp_app.orm.fields.kinds import choices_of, key_fields, kind_of, value_field

NUMBER = re.compile(r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})([eE][+-]?[0-9]{1,3})?")
TRAILING_ZEROS = re.compile(r"(?<=[0-9])\.0*$|(\.[0-9]*[1-9])0+$")
NUMBERING = re.compile(r"^\d+ ?[.):-] ")  # As in the label "2. High".
CUT = re.compile(r"…\[cut at \d+\]")  # How results end a text that they have cut.
MAX_CHOICES_SHOWN = 30


def read_value(field: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, str):
        refuse_stand_in(value)
    adapter = adapter_for(field)
    kind = adapter.kind if adapter else kind_of(field)
    if kind == "array":
        return [read_value(field.base_field, item) for item in read_list(value)]
    if field.choices and (choice := find_choice(field, value)) is not None:
        return choice
    if kind == "range":
        value = read_range(field.base_field, value)
    elif kind in READERS and not (is_custom(field) and isinstance(value, dict | list)):
        try:
            value = READERS[kind](value)
        except ValueError:
            check_choice(field, value)  # The choices say more than the type does.
            raise
        if adapter is None:
            return value
    else:
        value = read_json(value)
    try:
        return adapter.from_json(value) if adapter else field.to_python(value)
    except ValidationError as error:
        raise ValueError(" ".join(error.messages)) from None
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError):
        raise ValueError(f"{quote(value)} is not a value that this field can hold.") from None


def refuse_stand_in(text: str) -> None:
    """What was shown in the place of a value must never be stored as one."""
    if PSEUDONYM.search(text):
        raise ValueError("This is the pseudonym of a masked value, and not the value itself.")
    if CUT.search(text):
        raise ValueError("This is only the beginning of a text that was cut. Read it whole first.")


def read_range(base_field: Any, value: Any) -> dict[str, Any]:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, ArithmeticError, RecursionError):
            value = codec.decode(value)
    if isinstance(value, list) and len(value) == 2:
        value = {"lower": value[0], "upper": value[1]}
    if value == {"empty": True}:
        return {"empty": True}
    is_known = isinstance(value, dict) and value and value.keys() <= {"lower", "upper", "bounds"}
    if not is_known or value.get("bounds", "[)") not in ("[)", "[]", "()", "(]"):
        example = '{"lower": ..., "upper": ..., "bounds": "[)"}'
        raise ValueError(f"Expected a range such as {example}, not {quote(value)}.")
    lower, upper = (read_value(base_field, value.get(end)) for end in ("lower", "upper"))
    if lower is not None and upper is not None and lower > upper:
        raise ValueError("The lower end of a range cannot be past its upper end.")
    return {"lower": lower, "upper": upper, "bounds": value.get("bounds", "[)")}


def find_choice(field: Any, value: Any) -> Any:
    """Match a value exactly, then in any letter case, then by its label."""
    text, choices = str(value), choices_of(field)
    folded = text.strip().casefold()
    for matches in (
        [key for key, _ in choices if str(key) == text],
        [key for key, _ in choices if str(key).casefold() == folded],
        [key for key, label in choices if str(label).casefold() == folded],
        [key for key, label in choices if NUMBERING.sub("", str(label)).casefold() == folded],
    ):
        if len(matches) == 1:
            return matches[0]
    return None


def check_choice(field: Any, value: Any) -> None:
    if not field.choices or value is None or value == "" or is_custom(field):
        return
    keys = [key for key, _ in choices_of(field)]
    if value not in keys:
        mend = did_you_mean(str(value), map(str, keys))
        names = [
            str(key) if isinstance(key, str) else f"{key} ({label})"
            for key, label in choices_of(field)
        ]
        if not mend or len(names) <= MAX_CHOICES_SHOWN:
            mend += f" Choices include: {', '.join(names[:MAX_CHOICES_SHOWN])}."
        raise ValueError(f"{quote(value)} is not one of the choices.{mend}")


def read_list(value: Any) -> list[Any]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = codec.decode(value)
        except (ValueError, ArithmeticError, RecursionError):
            raise ValueError(f"{quote(value)} is not a JSON list.") from None
    return list(value) if isinstance(value, list | tuple) else [value]


def read_text(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        raise ValueError(f"Expected text, not {quote(value)}.")
    text = str(value)
    if "\0" in text:
        raise ValueError("Text cannot hold a null character.")
    return text


def read_decimal(value: Any, expected: str = "a number such as 1234.5") -> Decimal:
    text = spell_number(str(value))
    if not NUMBER.fullmatch(text) or abs(Decimal(text).adjusted()) > 64:
        raise ValueError(f"Expected {expected}, not {quote(value)}.")
    return Decimal(TRAILING_ZEROS.sub(r"\1", text))


def read_float(value: Any) -> float:
    return (
        value if isinstance(value, float) and math.isfinite(value) else float(read_decimal(value))
    )


def read_integer(value: Any) -> int:
    is_digits = type(value) is str and len(value) < 20 and value.isascii() and value.isdigit()
    is_plain = is_digits or type(value) is int
    number = int(value) if is_plain else read_decimal(value, "a whole number")
    if number != int(number) or not -(2**63) <= number < 2**63:
        raise ValueError(f"Expected a whole number of at most 18 digits, not {quote(value)}.")
    return int(number)


def read_moment(value: Any) -> date | datetime:
    moment: date = read_date(read_text(value))
    if not 1 < moment.year < 9999:  # Moving these to another time zone overflows.
        raise ValueError(f"The year of {quote(value)} is out of range.")
    return moment


def as_datetime(moment: date) -> datetime:
    """Take a date as its first instant, and a time with no offset in the active time zone."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.min)
    if not settings.USE_TZ:
        return timezone.make_naive(moment) if timezone.is_aware(moment) else moment
    return (moment if timezone.is_aware(moment) else timezone.make_aware(moment)).astimezone(UTC)


def read_day(value: Any) -> date:
    moment = read_moment(value)
    if not isinstance(moment, datetime):
        return moment
    if moment.time() != time.min:
        raise ValueError(f"Expected a date without a time, such as {moment.date()}.")
    return moment.date()


def parsed_by(parse: Callable[[str], Any], expected: str) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            result = parse(read_text(value).strip())
        except (ValueError, OverflowError):
            result = None
        if result is None:
            raise ValueError(f"Expected {expected}, not {quote(value)}.")
        return result

    return read


def parse_time(text: str) -> time | None:
    if re.fullmatch(r"\d{1,2}(:\d\d)? ?[ap]m", text, re.IGNORECASE):
        return datetime.strptime(text.replace(" ", ""), "%I:%M%p" if ":" in text else "%I%p").time()
    # Django's parser reads "14:30+02:00" and "9:30 tonight" by dropping the end.
    return dateparse.parse_time(text) if re.fullmatch(r"[\d:.]+", text) else None


def read_json(value: Any) -> Any:
    """Return plain JSON values, since Django's JSON field cannot store a ``Decimal``."""
    text = json.dumps(value, default=float, allow_nan=False, ensure_ascii=False)
    refuse_stand_in(text)
    if re.search(r"(?<!\\)(\\\\)*\\u0000", text):
        raise ValueError("Text cannot hold a null character.")
    return json.loads(text)


READERS: dict[str, Callable[[Any], Any]] = {
    "base64": parsed_by(lambda text: base64.b64decode(text, validate=True), "base64"),
    "boolean": read_boolean,
    "date": read_day,
    "datetime": lambda value: as_datetime(read_moment(value)),
    "decimal": read_decimal,
    "duration": read_duration,
    "float": read_float,
    "integer": read_integer,
    "json": read_json,
    "string": read_text,
    "time": parsed_by(parse_time, "a time such as 14:30"),
    "uuid": parsed_by(UUID, "a UUID"),
}


def read_key(model: type[Model], key: Any) -> list[Any]:
    """Read a primary key, part by part. A composite one is a list, an object or ``"1,2"``."""
    fields = key_fields(model)
    names = [field.name for field in fields]
    try:
        if isinstance(key, dict):
            parts = [key.get(name) for name in names]
        elif len(fields) == 1:
            parts = [key]
        elif isinstance(key, str) and not key.startswith("["):
            parts = list(key.split(","))
        else:
            parts = read_list(key)
        if len(parts) != len(fields) or None in parts:
            raise ValueError(f"Give a value for {' and '.join(names)}.")
        return [
            # A key that came through a function's type hints is already of its field's type.
            part if isinstance(part, UUID | date) else read_value(value_field(field), part)
            for field, part in zip(fields, parts, strict=True)
        ]
    except ValueError as error:
        raise NotFound(f"That is not a key of {model._meta.label_lower}. {error}") from None


def key_text(key: Any) -> str:
    """Spell a primary key as ``read_key`` reads it."""
    if not isinstance(key, tuple | list):
        return str(key)
    parts = list(map(str, key))
    is_unclear = any("," in part or "[" in part for part in parts)
    return json.dumps(parts) if is_unclear else ",".join(parts)
