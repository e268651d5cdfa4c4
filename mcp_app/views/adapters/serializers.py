"""Django REST framework's serializers as JSON schemas."""

from contextlib import suppress
from typing import Any

from rest_framework import ISO_8601, serializers
from rest_framework.settings import api_settings

from mcp_app.inputs import form_schemas
from mcp_app.inputs.form_data import read_choice, read_file, read_json
from mcp_app.inputs.form_schemas import described
from mcp_app.inputs.schema import Schema
from mcp_app.views.arguments import nullable

SCHEMAS: list[tuple[Any, Schema]] = [
    (serializers.BooleanField, {"type": "boolean"}),
    (serializers.IntegerField, {"type": "integer"}),
    (serializers.FloatField | serializers.DecimalField, {"type": "number"}),
    (serializers.DateField, {"type": "string", "format": "date"}),
    (serializers.DateTimeField, {"type": "string", "format": "date-time"}),
    (serializers.EmailField, {"type": "string", "format": "email"}),
    (serializers.URLField, {"type": "string", "format": "uri"}),
    (serializers.HyperlinkedRelatedField, {"type": "string", "format": "uri"}),
    (serializers.UUIDField, {"type": "string", "format": "uuid"}),
    (serializers.DurationField, {"type": "string", "format": "duration"}),
    (serializers.CharField | serializers.TimeField, {"type": "string"}),
    (serializers.FileField, form_schemas.FILE_SCHEMA),
    (serializers.DictField, {"type": "object"}),
    (object, {}),
]


def as_input(field: Any, name: str, value: Any) -> Any:
    """Return what REST framework takes for a file, a choice's label or JSON text, at any depth."""
    if isinstance(field, serializers.JSONField):
        return value if field.binary else read_json(value)
    if isinstance(value, list):
        return [as_input(getattr(field, "child", field), name, item) for item in value]
    if isinstance(field, serializers.FileField) and value is not None:
        return read_file(value, name)
    if isinstance(field, serializers.Serializer) and isinstance(value, dict):
        return {key: as_input(field.fields.get(key), key, item) for key, item in value.items()}
    if isinstance(field, serializers.ChoiceField) and isinstance(value, str):
        return read_choice(field.choices.items(), value)
    return value


def as_declared(serializer_class: Any) -> Any:
    """Make a serializer without running the project's ``__init__``."""
    serializer = object.__new__(serializer_class)
    serializers.Serializer.__init__(serializer)
    return serializer


def writable(serializer: Any) -> dict[str, Any]:
    return {
        name: field
        for name, field in serializer.fields.items()
        if not field.read_only and not isinstance(field, serializers.HiddenField)
    }


def keys_read_by(field: Any) -> set[str]:
    """Return the keys that a field looks for in its serializer's input."""
    keys = set()

    class Probe(dict[str, Any]):
        def get(self, key: str, default: Any = None) -> Any:
            keys.add(key)
            return super().get(key, default)

    with suppress(Exception):  # The project's code may expect a real input.
        field.get_value(Probe({field.field_name: "1"}))
    return keys


def field_schema(name: str, field: Any, depth: int = 0) -> Schema:
    schema = value_schema(field, depth)
    if (default := form_schemas.default_for(schema, default_of(field))) is not None:
        schema["default"] = default
    hint = schema.pop("description", "")
    schema = described(schema, name, field.label, field.help_text, hint)
    return nullable(schema) if field.allow_null else schema


def value_schema(field: Any, depth: int) -> Schema:
    if isinstance(field, serializers.Serializer):
        fields = writable(field) if depth < 5 else {}  # A serializer may nest itself.
        # A row's key says which row is meant, even where it cannot be written.
        fields |= {name: field.fields[name] for name in ("id", "pk") if name in field.fields}
        properties = {name: field_schema(name, each, depth + 1) for name, each in fields.items()}
        required = [name for name, each in fields.items() if each.required]
        return {"type": "object", "properties": properties, "required": required}
    if isinstance(field, serializers.ListSerializer | serializers.ListField):
        return {"type": "array", "items": value_schema(field.child, depth)}
    if isinstance(field, serializers.ManyRelatedField):
        return {"type": "array", "items": value_schema(field.child_relation, depth)}
    if isinstance(field, serializers.PrimaryKeyRelatedField | serializers.SlugRelatedField):
        return form_schemas.key_schema(field.queryset, getattr(field, "slug_field", None))
    if isinstance(field, serializers.ChoiceField):
        schema = form_schemas.choices_schema(list(field.choices.items()))
        is_many = isinstance(field, serializers.MultipleChoiceField)
        return {"type": "array", "items": schema} if is_many else schema
    if isinstance(field, serializers.DateField | serializers.DateTimeField):
        setting = "DATE" if isinstance(field, serializers.DateField) else "DATETIME"
        formats = getattr(field, "input_formats", getattr(api_settings, f"{setting}_INPUT_FORMATS"))
        if ISO_8601 not in formats:
            return {"type": "string", "description": f"As {formats[0]}."}
    if field.style.get("input_type") == "password":
        return {"type": "string", "format": "password"} | form_schemas.limits(field.validators)
    schema = next(schema for kind, schema in SCHEMAS if isinstance(field, kind))
    return schema | form_schemas.limits(field.validators)


def default_of(field: Any) -> Any:
    """Return the field's default, or else that of the model field behind it."""
    model = getattr(getattr(field.parent, "Meta", None), "model", None)
    if field.default is serializers.empty and model is not None:
        return next(
            (each.default for each in model._meta.fields if each.name == field.source), None
        )
    return field.default
