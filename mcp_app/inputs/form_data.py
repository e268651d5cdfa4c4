"""JSON values as the data that a browser would submit to a Django form."""

import base64
import datetime
import mimetypes
from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.http import QueryDict
from django.utils import formats
from django.utils.datastructures import MultiValueDict

from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs import codec
from mcp_app.inputs.dates import read_date
from mcp_app.inputs.durations import read_duration
from mcp_app.inputs.form_schemas import choices_of, fields_of, takes_many

TRUTH = {"true": True, "yes": True, "on": True, "1": True}
TRUTH |= {"false": False, "no": False, "off": False, "0": False}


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
        return {name: ["" if value is None else codec.encode(read_json(value)).decode()]}
    if isinstance(widget, forms.CheckboxInput):
        return {name: ["on"] if value is not None and read_boolean(value) else []}
    if isinstance(widget, forms.SelectDateWidget):
        day = read_date(str(value)) if value else None
        return {
            f"{name}_{part}": [str(getattr(day, part, ""))] for part in ("year", "month", "day")
        }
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
    if type(field).to_python is forms.DurationField.to_python:  # A subclass may read 1:30 its way.
        return str(read_duration(value))
    if isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        return str(read_choice(choices_of(field), as_text(value)))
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


def read_json(value: Any) -> Any:
    """Models often send an object or a list as its JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return codec.decode(value)
    return value


def read_boolean(value: Any) -> bool:
    try:
        return TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"Give true or false, not {quote(value)}.") from None


def read_choice(choices: Collection[tuple[Any, Any]], text: str) -> Any:
    """Take a choice by its value or its label, in any letter case, where that is unambiguous."""
    if any(text == str(key) for key, _ in choices):
        return text
    for side in (0, 1):
        keys = [pair[0] for pair in choices if str(pair[side]).casefold() == text.casefold()]
        if len(keys) == 1:
            return keys[0]
    return text


def read_file(value: Any, name: str) -> SimpleUploadedFile:
    """Read ``{"filename": ..., "content": base64}``, or base64 or a data URL alone."""
    given = value if isinstance(value, dict) else {"content": value}
    content, mime_type = given.get("content"), None
    if not isinstance(content, str):
        raise ValueError('Give a file as {"filename": "...", "content": "<base64>"}.')
    header, comma, payload = content.partition(",")
    if comma and header.startswith("data:") and header.endswith(";base64"):
        content, mime_type = payload, header.removeprefix("data:").partition(";")[0]
    data = read_base64(content)
    filename = str(
        given.get("filename") or name + (mimetypes.guess_extension(mime_type or "") or "")
    )
    filename = filename.replace("\\", "/").rpartition("/")[2]
    if not filename.isprintable() or not filename.strip("."):
        raise ValueError(f"{quote(filename)} is not a file name.")
    mime_type = mimetypes.guess_type(filename)[0] or "application/octet-stream"
    return SimpleUploadedFile(filename, data, mime_type)


def read_base64(text: str) -> bytes:
    """Take either alphabet, wrapped or unpadded; but no prose, much of which would decode too."""
    lines = "".join(line.strip() for line in text.splitlines())
    bare = lines.replace("-", "+").replace("_", "/").rstrip("=")
    with suppress(ValueError):
        data = base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)
        if base64.b64encode(data).decode().rstrip("=") == bare:
            return data
    raise ValueError("The file's content is not valid base64. Encode text as well.")
