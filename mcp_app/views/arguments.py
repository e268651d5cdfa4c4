"""A tool's arguments, and where in a request each of them goes."""

import inspect
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from django import forms
from django.db.models import Model
from django.urls import converters

from mcp_app.components import Schema
from mcp_app.exceptions import quote
from mcp_app.form_schemas import as_text, field_data, field_schema, read_file
from mcp_app.functions.hints import is_a, is_ordinary, leaves
from mcp_app.schema import invalid_arguments, type_schema
from mcp_app.views.routes import Route

Place = Literal["path", "query", "body", "inputs"]

CONVERTER_SCHEMAS: dict[type, Schema] = {
    converters.IntConverter: {"type": "integer", "minimum": 0},
    converters.UUIDConverter: {"type": "string", "format": "uuid"},
    converters.StringConverter: {"type": "string"},
    converters.PathConverter: {"type": "string"},
}
INPUTS_SCHEMA: Schema = {
    "type": "object",
    "description": "Other inputs of the form, by the names that its page shows in [brackets].",
}
DIGITS = re.compile(r"(\\d|\[0-9\])(\+|\{4\})")


@dataclass(frozen=True, kw_only=True)
class Argument:
    """A value that the view validates for itself."""

    name: str  # As the view knows it.
    place: Place
    schema: Schema
    required: bool = False

    def inputs(self, value: Any) -> Mapping[str, Any]:
        """Return what the request carries for ``value``, or raise ``ValueError``."""
        return {self.name: self.read(value)}

    def read(self, value: Any) -> Any:
        return value


@dataclass(frozen=True, kw_only=True)
class PathArgument(Argument):
    place: Place = "path"

    def read(self, value: Any) -> str:
        if isinstance(value, dict | list):
            raise ValueError(f"Give text or a number, not {quote(value)}.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = as_text(value)
        if self.schema.get("type") == "integer":
            return text.strip()
        return text.lower() if self.schema.get("format") == "uuid" else text


@dataclass(frozen=True, kw_only=True)
class TypedArgument(Argument):
    """A value with a Python type, which is checked here since the view may take it on trust."""

    annotation: Any

    @cached_property
    def adapter(self) -> Any:
        import pydantic  # Too heavy for a project's start-up.

        config = pydantic.ConfigDict(coerce_numbers_to_str=True)
        return pydantic.TypeAdapter(tuple[self.annotation], config=config)  # type: ignore[name-defined]

    def read(self, value: Any) -> Any:
        try:
            values = self.adapter.validate_python((value,))
        except ValueError as error:
            if not hasattr(error, "errors"):
                raise
            raise ValueError(" ".join(f"{each['msg']}." for each in error.errors())) from None
        # Without a URL to pass through, the view gets the Python value.
        return (values if self.place == "path" else self.adapter.dump_python(values, mode="json"))[
            0
        ]


@dataclass(frozen=True, kw_only=True)
class FieldArgument(Argument):
    field: forms.Field
    prefix: str | None = None
    is_json: bool = False  # The view binds its form to a JSON body.

    @property
    def html_name(self) -> str:
        return f"{self.prefix}-{self.name}" if self.prefix else self.name

    def inputs(self, value: Any) -> Mapping[str, Any]:
        if self.is_json:
            return {self.html_name: self.read(value)}
        return field_data(self.field, self.html_name, value)


@dataclass(frozen=True, kw_only=True)
class FileArgument(Argument):
    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [read_file(item, self.name) for item in value]
        return None if value is None else read_file(value, self.name)


@dataclass(frozen=True, kw_only=True)
class InputsArgument(Argument):
    """Values for inputs that only the form's page knows of, such as the rows of a formset."""

    name: str = "inputs"
    place: Place = "inputs"
    schema: Schema = field(default_factory=INPUTS_SCHEMA.copy)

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
    url: str = ""  # The path that they are sent to, once it is known.
    given: dict[str, Argument] = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Mapping[str, Argument], values: Mapping[str, Any]) -> "Submission":
        submission, errors = cls(), {}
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


def bare(annotation: Any) -> Any:
    is_marked = typing.get_origin(annotation) is typing.Required
    return typing.get_args(annotation)[0] if is_marked else annotation


def has_schema(annotation: Any) -> bool:
    annotation = bare(annotation)
    if any(isinstance(leaf, str) or is_a(leaf, Model) for leaf in leaves(annotation)):
        return False
    try:
        # Only an unusual type is worth importing pydantic for.
        return is_ordinary(annotation) or isinstance(type_schema(annotation), dict)
    except (TypeError, RuntimeError):
        return False


def typed_arguments(types: Mapping[str, Any], place: Place) -> Iterator[Argument]:
    for name, annotation in types.items():
        required = typing.get_origin(annotation) is typing.Required
        annotation = bare(annotation)
        schema = type_schema(annotation)
        yield TypedArgument(
            name=name, place=place, schema=schema, required=required, annotation=annotation
        )


def field_arguments(
    fields: Mapping[str, forms.Field],
    place: Place,
    *,
    prefix: str | None = None,
    partial: bool = False,
) -> Iterator[FieldArgument]:
    """In a partial update every field may be left out, and null empties an optional one."""
    for name, form_field in fields.items():
        schema = field_schema(name, form_field, None if partial else form_field.initial)
        if partial and not form_field.required and not is_emptied_without_null(form_field, schema):
            schema = nullable(schema)
        required = form_field.required and not partial and form_field.initial in (None, "")
        yield FieldArgument(
            name=name,
            place=place,
            schema=schema,
            required=required,
            field=form_field,
            prefix=prefix,
        )


def is_emptied_without_null(form_field: forms.Field, schema: Schema) -> bool:
    if schema.get("type") == "string":
        return not schema.keys() & {"format", "enum", "minLength"}
    return schema.get("type") == "array" or isinstance(form_field.widget, forms.CheckboxInput)


def parameters_of(handler: Any) -> dict[str, inspect.Parameter]:
    """Return the named parameters after the request, with their annotations evaluated."""
    parameters = list(inspect.signature(handler).parameters.values())[1:]
    namespace = getattr(inspect.unwrap(handler), "__globals__", {})
    return {
        parameter.name: parameter.replace(annotation=evaluate(parameter.annotation, namespace))
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def evaluate(annotation: Any, namespace: dict[str, Any]) -> Any:
    try:
        return eval(annotation, namespace) if isinstance(annotation, str) else annotation
    except NameError:  # Imported for the type checker only.
        return inspect.Parameter.empty


def signature_arguments(handler: Any) -> Iterator[Argument]:
    """Describe the parameters of a view that has no URL."""
    for name, parameter in parameters_of(handler).items():
        has_default = parameter.default is not parameter.empty
        is_plain = isinstance(parameter.default, str | int | float)
        annotation = parameter.annotation
        if annotation is parameter.empty:
            annotation = type(parameter.default) if is_plain else str
        schema = type_schema(annotation)
        if is_plain:
            schema = schema | {"default": parameter.default}
        yield TypedArgument(
            name=name, place="path", schema=schema, required=not has_default, annotation=annotation
        )


def path_arguments(routes: list[Route], handler: Any) -> dict[str, Argument]:
    """Describe the routes' groups. Unnamed ones take the names of the view's parameters."""
    parameters = parameters_of(handler)
    positions = {f"_{index}": name for index, name in enumerate(parameters)}
    shapes = [(route, groups) for route in routes for _, groups in route.shapes.values()]
    arguments: dict[str, Argument] = {}
    for route, groups in shapes:
        for group in groups:
            name = positions.get(group, group)
            schema = group_schema(route, group, parameters.get(name))
            required = all(group in others for _, others in shapes)
            arguments.setdefault(name, PathArgument(name=group, schema=schema, required=required))
    return arguments


def group_schema(route: Route, group: str, parameter: inspect.Parameter | None) -> Schema:
    converter = route.converters.get(group)
    schema = CONVERTER_SCHEMAS.get(type(converter))
    if schema is None:
        # A group with groups inside it is left to the resolver, since clients choke on those.
        found = re.search(rf"\(\?P<{group}>([^()]*)\)", route.regex)
        if found and DIGITS.fullmatch(found[1]):
            schema = {"type": "integer", "minimum": 0}
        else:
            schema = {"type": "string"} | ({"pattern": f"^({found[1]})$"} if found else {})
    annotation = parameter.annotation if parameter else None
    is_plain = converter is None or type(converter) is converters.StringConverter
    if annotation is int and is_plain:
        return {"type": "integer"}
    if typing.get_origin(annotation) in (typing.Annotated, Literal) and has_schema(annotation):
        return type_schema(annotation)
    return schema
