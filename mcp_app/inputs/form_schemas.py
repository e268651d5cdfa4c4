"""Django's forms as JSON schemas."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.core import validators
from django.db import connections
from django.utils.choices import flatten_choices
from django.utils.html import strip_tags

from mcp_app.inputs.schema import Schema

MAX_CHOICES = 300
COLUMN_RANGE = 2**31 - 1  # Limits this far out come from the database, and tell nothing.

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


def blank_form(form_class: type[forms.BaseForm]) -> forms.BaseForm | None:
    """Return None if the form's ``__init__`` needs arguments or the database."""
    with suppress(Exception), no_queries():
        return form_class()
    return None


def fields_of(form: Any) -> dict[str, forms.Field]:
    """Return the fields that can be filled in, with what ``__init__`` adds if it runs unaided."""
    made = form if isinstance(form, forms.BaseForm) else blank_form(form)
    fields = form.base_fields if made is None else made.fields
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
        return forms.BooleanField().to_python(initial)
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
