"""Django forms as JSON schemas, and JSON values as the data that a browser would submit."""

import base64
import binascii
import datetime
import mimetypes
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.core import validators
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.db import connections
from django.http import QueryDict
from django.utils import formats
from django.utils.choices import flatten_choices
from django.utils.datastructures import MultiValueDict
from django.utils.html import strip_tags

from mcp_app import codec
from mcp_app.components import Schema
from mcp_app.dates import read_date
from mcp_app.exceptions import ToolError, quote

MAX_CHOICES = 300
COLUMN_RANGE = 2**31 - 1  # Limits this far out come from the database, and tell nothing.
TRUTH = {"true": True, "yes": True, "on": True, "1": True}
TRUTH |= {"false": False, "no": False, "off": False, "0": False}

FILE_SCHEMA: Schema = {
    "type": "object",
    "properties": {
        "filename": {"type": "string"},
        "content": {"type": "string", "description": "The file's bytes in base64."},
    },
    "required": ["filename", "content"],
}
# Subclasses come before their bases.
SCHEMAS: list[tuple[Any, Schema]] = [
    (forms.BooleanField, {"type": "boolean"}),
    (forms.FloatField | forms.DecimalField, {"type": "number"}),
    (forms.IntegerField, {"type": "integer"}),
    (forms.DateField, {"type": "string", "format": "date"}),
    (forms.DateTimeField | forms.SplitDateTimeField, {"type": "string", "format": "date-time"}),
    (forms.TimeField, {"type": "string", "description": "As HH:MM or HH:MM:SS."}),
    (forms.DurationField, {"type": "string", "description": "As DD HH:MM:SS."}),
    (forms.EmailField, {"type": "string", "format": "email"}),
    (forms.URLField, {"type": "string", "format": "uri"}),
    (forms.JSONField, {"description": "Any JSON value."}),
    (forms.FileField, FILE_SCHEMA),
    (forms.MultiValueField, {"type": "array", "items": {"type": "string"}}),
    (object, {"type": "string"}),
]
LIMITS = {
    validators.MinValueValidator: "minimum",
    validators.MaxValueValidator: "maximum",
    validators.MinLengthValidator: "minLength",
    validators.MaxLengthValidator: "maxLength",
}


@contextmanager
def no_queries() -> Iterator[None]:
    """Make every query fail. All callers see one schema, so no row may find its way into it."""

    def refuse(*args: Any) -> None:
        raise RuntimeError("A schema may not read the database.")

    with ExitStack() as stack:
        for connection in connections.all():
            stack.enter_context(connection.execute_wrapper(refuse))
        yield


def fields_of(form: forms.BaseForm | type[forms.BaseForm]) -> dict[str, forms.Field]:
    """Return the fields that can be filled in, with what ``__init__`` adds if it runs unaided."""
    if isinstance(form, forms.BaseForm):
        fields = form.fields
    else:
        try:
            with no_queries():
                fields = form().fields
        except Exception:
            fields = form.base_fields  # type: ignore[attr-defined]
    return {name: field for name, field in fields.items() if not field.disabled}


def form_schema(form: forms.BaseForm | type[forms.BaseForm]) -> Schema:
    fields = fields_of(form)
    initial = getattr(form, "initial", {})
    return {
        "type": "object",
        "properties": {
            name: field_schema(name, field, initial.get(name, field.initial))
            for name, field in fields.items()
        },
        "required": [name for name, field in fields.items() if field.required],
    }


def field_schema(name: str, field: forms.Field, initial: Any = None) -> Schema:
    if isinstance(field, forms.ModelChoiceField):
        schema = key_schema(field.queryset, field.to_field_name)
    elif isinstance(field, forms.ChoiceField):
        schema = choices_schema(choices_of(field))
    else:
        schema = next(dict(schema) for kind, schema in SCHEMAS if isinstance(field, kind))
        schema |= limits(field.validators)
    hint = schema.pop("description", "")
    if takes_many(field):
        schema = {"type": "array", "items": schema}
    if (default := default_for(schema, initial)) is not None:
        schema["default"] = default
    return described(schema, name, field.label, field.help_text, hint)


def default_for(schema: Schema, initial: Any) -> Any:
    """Return an initial value as the schema's type, which a form does not insist on."""
    if not isinstance(initial, str | int | float | Decimal) or initial == "":
        return None
    kind = schema.get("type")
    with suppress(ArithmeticError, ValueError):
        if kind in ("integer", "number"):
            return as_number(Decimal(str(initial)))
        if kind == "boolean":
            return read_boolean(initial)
    return str(initial) if kind == "string" else None


def described(schema: Schema, name: str, label: Any, *sentences: Any) -> Schema:
    """Add a description. A label that only repeats the name is left out."""
    label = str(label or "")
    if label.casefold() == name.replace("_", " ").casefold():
        label = ""
    texts = [" ".join(strip_tags(str(text)).split()) for text in (label, *sentences) if text]
    description = " ".join(text if text.endswith((".", "?", "!")) else f"{text}." for text in texts)
    return schema | {"description": description} if description else schema


def takes_many(field: forms.Field) -> bool:
    many = (forms.MultipleChoiceField, forms.ModelMultipleChoiceField)
    return isinstance(field, many) or getattr(field.widget, "allow_multiple_selected", False)


def key_schema(queryset: Any, field_name: str | None = None) -> Schema:
    """Describe a reference to a row, without listing any."""
    if not hasattr(queryset, "model"):
        return {"type": "string", "description": "A primary key."}
    options = queryset.model._meta
    key = next((field for field in options.fields if field.name == field_name), options.pk)
    is_integer = key.get_internal_type().endswith(("AutoField", "IntegerField"))
    return {
        "type": "integer" if is_integer else "string",
        "description": f"The {field_name or key.name} of one {options.verbose_name}.",
    }


def choices_of(field: Any) -> list[tuple[Any, Any]]:
    """Return a field's choices; none if they are rows."""
    try:
        with no_queries():
            choices: list[tuple[Any, Any]] = list(flatten_choices(field.choices))
    except Exception:
        return []
    return [(key, label) for key, label in choices if key not in ("", None)]


def choices_schema(choices: list[tuple[Any, Any]]) -> Schema:
    if not 0 < len(choices) <= MAX_CHOICES:
        return {"type": "string"}
    is_integer = all(isinstance(key, int) and not isinstance(key, bool) for key, _ in choices)
    labels = {int(key) if is_integer else str(key): str(label) for key, label in choices}
    schema: Schema = {"type": "integer" if is_integer else "string", "enum": list(labels)}
    if any(str(key).replace("_", " ").lower() != label.lower() for key, label in labels.items()):
        schema["description"] = ", ".join(f"{key} = {label}" for key, label in labels.items())
    return schema


def limits(field_validators: Iterable[Any]) -> Schema:
    return {
        LIMITS[type(validator)]: as_number(validator.limit_value)
        for validator in field_validators
        if type(validator) in LIMITS
        and isinstance(validator.limit_value, int | float | Decimal)
        and -COLUMN_RANGE < validator.limit_value < COLUMN_RANGE
    }


def as_number(value: float | Decimal) -> float:
    return int(value) if value == int(value) else float(value)


def form_data(
    form: forms.BaseForm | type[forms.BaseForm], values: Mapping[str, Any]
) -> tuple[QueryDict, MultiValueDict[str, Any]]:
    """Return the ``data`` and ``files`` that bind JSON values to a form."""
    data, files, errors = QueryDict(mutable=True), MultiValueDict[str, Any](), {}
    for name, field in fields_of(form).items():
        if name not in values:
            continue
        try:
            inputs = field_data(
                field, f"{form.prefix}-{name}" if form.prefix else name, values[name]
            )
        except ValueError as error:
            errors[name] = [str(error)]
            continue
        for key, items in inputs.items():
            (files if items and isinstance(items[0], UploadedFile) else data).setlist(key, items)
    if errors:
        raise ToolError("Some values are not valid.", fields=errors)
    return data, files


def field_data(field: forms.Field, name: str, value: Any) -> dict[str, list[Any]]:
    """Return the inputs that a browser submits for one field. Raise ``ValueError`` if none can."""
    widget = field.widget
    if isinstance(field, forms.FileField):
        if value is None:
            return {f"{name}-clear": ["on"]}
        return {name: [read_file(item, name) for item in items_of(field, value)]}
    if isinstance(field, forms.JSONField):
        return {name: ["" if value is None else codec.encode(value).decode()]}
    if isinstance(widget, forms.CheckboxInput):
        return {name: ["on"] if value is not None and read_boolean(value) else []}
    if isinstance(widget, forms.MultiWidget):
        if value and isinstance(field, forms.SplitDateTimeField):
            value = split_moment(field, value)
        suffixes = widget.widgets_names  # type: ignore[attr-defined]
        parts = value or [None] * len(suffixes)
        if not isinstance(parts, list) or len(parts) != len(suffixes):
            raise ValueError(f"Give a list of {len(suffixes)} values.")
        return {
            name + suffix: [as_text(part)] for suffix, part in zip(suffixes, parts, strict=True)
        }
    return {name: [input_text(field, item) for item in items_of(field, value)]}


def items_of(field: forms.Field, value: Any) -> list[Any]:
    if takes_many(field):
        return value if isinstance(value, list) else [] if value is None else [value]
    if isinstance(value, list):
        raise ValueError("Give one value, not a list.")
    return [value]


def input_text(field: forms.Field, value: Any) -> str:
    if value is None or value == "":
        return ""
    if isinstance(value, dict | list):
        raise ValueError(f"Give text or a number, not {quote(value)}.")
    if isinstance(field, forms.BooleanField):
        return as_text(read_boolean(value))
    if isinstance(field, forms.DateField):
        day = read_date(str(value))
        # The formats of a language include ISO 8601; a field's own list may not.
        own = vars(field).get("input_formats")
        return day.strftime(own[0]) if own else day.isoformat()[:10]
    if isinstance(field, forms.DateTimeField):
        return read_date(str(value)).isoformat()
    if isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        return read_choice(choices_of(field), as_text(value))
    if field.localize and isinstance(value, float | Decimal):
        return str(formats.localize_input(value))
    return as_text(value)


def split_moment(field: forms.SplitDateTimeField, value: Any) -> list[Any]:
    moment = read_date(str(value))
    if not isinstance(moment, datetime.datetime):
        return [moment, datetime.time()]
    return list(forms.SplitDateTimeWidget().decompress(moment))


def as_text(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        return codec.encode(value).decode()
    return "" if value is None else str(value)


def read_boolean(value: Any) -> bool:
    try:
        return TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"Give true or false, not {quote(value)}.") from None


def read_choice(choices: list[tuple[Any, Any]], text: str) -> str:
    """Take a choice by its value or its label, in any letter case, where that is unambiguous."""
    if any(text == str(key) for key, _ in choices):
        return text
    for side in (0, 1):
        keys = [pair[0] for pair in choices if str(pair[side]).casefold() == text.casefold()]
        if len(keys) == 1:
            return str(keys[0])
    return text


def read_file(value: Any, name: str) -> SimpleUploadedFile:
    """Read ``{"filename": ..., "content": base64}``, or base64 or a data URL alone."""
    given = value if isinstance(value, dict) else {"content": value}
    content, mime_type = given.get("content"), None
    if not isinstance(content, str):
        raise ValueError('Give a file as {"filename": "...", "content": "<base64>"}.')
    if content.startswith("data:"):
        header, _, content = content.partition(",")
        mime_type = header.removeprefix("data:").partition(";")[0]
    content = "".join(content.split())
    try:
        data = base64.b64decode(content + "=" * (-len(content) % 4), b"-_", validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("The file's content is not valid base64.") from None
    filename = str(
        given.get("filename") or name + (mimetypes.guess_extension(mime_type or "") or "")
    )
    filename = filename.replace("\\", "/").rpartition("/")[2]
    if not filename.isprintable() or not filename.strip("."):
        raise ValueError(f"{quote(filename)} is not a file name.")
    mime_type = mimetypes.guess_type(filename)[0] or "application/octet-stream"
    return SimpleUploadedFile(filename, data, mime_type)
