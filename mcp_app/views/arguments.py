"""A tool's arguments, and where in a request each of them goes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from django import forms

from mcp_app.exceptions import quote
from mcp_app.inputs.form_data import field_data
from mcp_app.inputs.form_schemas import field_schema
from mcp_app.inputs.schema import (
    Schema,
    alternatives,
    invalid_arguments,
    same_but_for_case,
    takes_blank,
)
from mcp_app.inputs.secrets import is_secret_name

Place = Literal["path", "query", "body", "inputs"]


@dataclass(frozen=True)
class Argument:
    name: str  # As the view knows it.
    place: Place
    schema: Schema
    required: bool = False
    read: Callable[[Any], Any] | None = None  # May raise ValueError. Most is left to the view.

    @property
    def html_name(self) -> str:
        return self.name

    @property
    def is_secret(self) -> bool:
        return self.schema.get("format") == "password" or is_secret_name(self.name)

    def inputs(self, value: Any) -> Mapping[str, Any]:
        """Return what the request carries for ``value``, or raise ``ValueError``."""
        return {self.name: self.read(value) if self.read else value}


@dataclass(frozen=True, kw_only=True)
class FieldArgument(Argument):
    field: forms.Field
    prefix: str | None = None
    is_json: bool = False  # The view binds its form to a JSON body.

    @property
    def is_secret(self) -> bool:
        return isinstance(self.field.widget, forms.PasswordInput) or super().is_secret

    @property
    def html_name(self) -> str:
        return f"{self.prefix}-{self.name}" if self.prefix else self.name

    def inputs(self, value: Any) -> Mapping[str, Any]:
        if self.is_json:
            return {self.html_name: value}
        return field_data(self.field, self.html_name, value)


class InputsArgument(Argument):
    """Values for inputs that only the form's page knows of, such as the rows of a formset."""

    def inputs(self, value: Any) -> Mapping[str, Any]:
        if not isinstance(value, dict):
            raise ValueError(f"Give an object of names and values, not {quote(value)}.")
        return value


@dataclass(slots=True)
class Submission:
    """The values of one call, sorted by where they go."""

    path: dict[str, Any] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Argument] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)  # By the names of their inputs.
    # Left out, and sent with what may not be the stored value.
    unsure: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, arguments: Mapping[str, Argument], values: Mapping[str, Any]) -> "Submission":
        required = {each.html_name for each in arguments.values() if each.required}
        submission, errors = cls(required=required), {}
        for name, value in values.items():
            argument = submission.given[name] = arguments[name]
            try:
                getattr(submission, argument.place).update(argument.inputs(value))
            except ValueError as error:
                errors[name] = [str(error)]
        if errors:
            raise invalid_arguments(errors)
        return submission


def by_name(path: Mapping[str, Argument], others: Iterable[Argument]) -> dict[str, Argument]:
    """Name the arguments. A field that is also in the URL, as a slug often is, becomes new_*."""
    named = dict(path)
    for argument in others:
        first = named.setdefault(argument.name, argument)
        if argument.place == "body" and first.place != "body":
            named.setdefault(f"new_{argument.name}", argument)
    return named


def fields_in(schema: Schema) -> dict[str, Schema]:
    found = (each.get("properties", {}) for each in alternatives(schema))
    return {name: one for fields in found for name, one in fields.items()}


def items_in(schema: Schema) -> Schema:
    found = (each.get("items") for each in alternatives(schema))
    return next((items for items in found if isinstance(items, dict)), {})


def with_blanks(tidied: Any, given: Any, schema: Schema, *, edits: bool) -> Any:
    """Put back each null or ``""``, which tidying takes for an omission, as its field spells it.

    In an edit even one that cannot be is sent, so that the view says so.
    """
    if isinstance(tidied, list) and isinstance(given, list):
        items = items_in(schema)
        return [with_blanks(*pair, items, edits=edits) for pair in zip(tidied, given, strict=True)]
    if not (isinstance(tidied, dict) and isinstance(given, dict)):
        return tidied
    fields = fields_in(schema)
    for spelt, value in given.items():
        name = spelt if spelt in tidied else same_but_for_case(spelt, fields)
        if (inner := fields.get(name)) is None:
            continue
        if value not in (None, ""):
            if name in tidied:
                tidied[name] = with_blanks(tidied[name], value, inner, edits=edits)
        elif blanks := [blank for blank in (value, None, "") if takes_blank(inner, blank)]:
            tidied[name] = blanks[0]
        elif edits or inner.get("type") == "array":
            tidied[name] = {"array": [], "string": ""}.get(str(inner.get("type")))
    return tidied


def as_partial(schema: Schema) -> Schema:
    """In an edit nothing has to be given, at any depth, and nothing has a default."""
    schema = {key: value for key, value in schema.items() if key not in ("default", "required")}
    if "properties" in schema:
        schema["properties"] = {n: as_partial(each) for n, each in schema["properties"].items()}
    if isinstance(schema.get("items"), dict):
        schema["items"] = as_partial(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = list(map(as_partial, schema["anyOf"]))
    return schema


def object_schema(arguments: Mapping[str, Argument]) -> Schema:
    properties = {name: argument.schema for name, argument in arguments.items()}
    required = [name for name, argument in arguments.items() if argument.required]
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | {"required": required} if required else schema


def nullable(schema: Schema) -> Schema:
    if not isinstance(schema.get("type"), str):
        return schema
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | choices


def field_arguments(
    fields: Mapping[str, forms.Field], place: Place, *, partial: bool = False, adds: bool = True
) -> Iterator[FieldArgument]:
    """In a partial update every field may be left out. Null empties one, but in a new row it
    only empties text, and is otherwise taken for the default.
    """
    for name, form_field in fields.items():
        schema = field_schema(name, form_field, None if partial else form_field.initial)
        if not (adds or form_field.required):
            schema = nullable(schema)
        required = form_field.required and not partial and form_field.initial in (None, "")
        yield FieldArgument(name, place, schema, required, field=form_field)
