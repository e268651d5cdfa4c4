"""A form made from a JSON Schema. It only collects values: the server judges them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from mcp_app.admin.results import spell
from mcp_app.inputs.schema import Schema


def without_null(schema: Any) -> Schema:
    """Return an optional value's schema as a plain one, since an empty field is left out."""
    if not isinstance(schema, dict):
        return {}
    options = [s for s in schema.get("anyOf", ()) if s != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        schema = options[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if isinstance(kinds := schema.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null"]
        schema = schema | {"type": kinds[0] if len(kinds) == 1 else None}
    return dict(schema)


def choices_of(schema: Schema) -> list[tuple[Any, Any]]:
    if schema.get("type") == "boolean":
        return [(True, _("Yes")), (False, _("No"))]
    if values := schema.get("enum"):
        return [(value, value) for value in values if value is not None]
    options = [without_null(s) for s in schema.get("oneOf") or schema.get("anyOf") or ()]
    if all("const" in option for option in options):
        return [(option["const"], option.get("title", option["const"])) for option in options]
    return []


class JSONField(forms.CharField):
    """Unlike Django's, it tells ``[]`` and ``{}`` from nothing at all."""

    widget: Any = forms.Textarea({"rows": 2, "class": "mcp-json", "spellcheck": "false"})
    empty_values = [None, ""]

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return self.read(text) if text else ""
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(_("This is not JSON: %s") % error) from None

    def read(self, text: str) -> Any:
        return json.loads(text)


def split_at_commas(text: str) -> Iterator[str]:
    """Split at those outside brackets and quotes, so that ``coalesce(a, b)`` stays whole."""
    depth = start = 0
    for found in re.finditer(r"""(?<!\w)'[^']*'|"[^"]*"|[][(){},]""", text):
        if found[0] in ("(", "[", "{"):
            depth += 1
        elif found[0] in (")", "]", "}"):
            depth = max(depth - 1, 0)
        elif found[0] == "," and not depth:
            yield text[start : found.start()]
            start = found.end()
    yield text[start:]


class TextListField(JSONField):
    widget = forms.TextInput()

    def read(self, text: str) -> Any:
        if text.startswith("["):
            return json.loads(text)
        return list(filter(None, map(str.strip, split_at_commas(text))))


class AnyField(JSONField):
    """For a value of several possible types. The server reads a number that comes as text."""

    widget = forms.TextInput()

    def read(self, text: str) -> Any:
        is_json = text.startswith(("{", "[", '"')) or text in ("true", "false")
        return json.loads(text) if is_json else text


def make_field(schema: Schema, **options: Any) -> tuple[forms.Field, str]:
    """Return a field, and a hint on how to fill it in."""
    if choices := choices_of(schema):
        values = {spell(value): value for value, label in choices}
        offered = [("", "---------"), *((spell(value), label) for value, label in choices)]
        return forms.TypedChoiceField(choices=offered, coerce=values.get, **options), ""
    match schema.get("type"), schema.get("format"):
        case "integer", _format:
            return forms.IntegerField(**options), ""
        case "number", _format:
            return forms.FloatField(**options), ""
        case "string", "date" | "time" as kind:
            return forms.CharField(widget=forms.TextInput({"type": kind}), **options), ""
        case "string", "date-time":
            widget = forms.TextInput({"type": "datetime-local"})
            return forms.CharField(widget=widget, **options), ""
        case "string", _format:
            area = forms.Textarea({"rows": 1, "class": "mcp-text"})
            return forms.CharField(strip=False, widget=area, **options), ""
        case "array", _format if without_null(schema.get("items")).get("type") == "string":
            return TextListField(**options), _("Separate the values with commas.")
        case "array", _format:
            return JSONField(**options), _("A JSON list.")
        case "object", _format:
            return JSONField(**options), _("A JSON object.")
    return AnyField(**options), ""


class SchemaForm(forms.Form):
    required_css_class = "required"

    def __init__(self, schema: Mapping[str, Any], data: Any = None, **options: Any):
        super().__init__(data, **options)
        for name, inner in schema.get("properties", {}).items():
            inner = without_null(inner)
            is_required = name in schema.get("required", ())
            field, hint = make_field(inner, label=inner.get("title", name), required=is_required)
            notes = [inner.get("description"), hint]
            if inner.get("default") not in (None, ""):
                notes.append(_("Default: %s") % spell(inner["default"]))
            field.help_text = " ".join(str(note) for note in notes if note)
            self.fields[name] = field

    @property
    def arguments(self) -> dict[str, Any]:
        return {
            name: value.replace("\r\n", "\n") if isinstance(value, str) else value
            for name, value in self.cleaned_data.items()
            if value not in (None, "")
        }
