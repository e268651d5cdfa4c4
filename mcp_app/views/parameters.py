"""The arguments that a URL pattern, a signature or ``params`` describes."""

import inspect
import re
import typing
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from django.db.models import Model
from django.urls import converters

from mcp_app.exceptions import quote
from mcp_app.functions.hints import is_a, is_ordinary, leaves
from mcp_app.inputs.form_data import as_text
from mcp_app.inputs.schema import Schema, type_schema
from mcp_app.views.arguments import Argument, Place
from mcp_app.views.routes import Route

CONVERTER_SCHEMAS: dict[type, Schema] = {
    converters.UUIDConverter: {"type": "string", "format": "uuid"},
    converters.StringConverter: {"type": "string"},
    converters.PathConverter: {"type": "string"},
}
DIGITS = re.compile(r"(\\d|\[0-9\])(\+|\{4\})")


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


def typed_argument(name: str, place: Place, annotation: Any) -> Argument:
    """A value with a Python type is checked here, since the view may take it on trust."""
    import pydantic  # Too heavy for a project's start-up.

    kind, config = bare(annotation), pydantic.ConfigDict(coerce_numbers_to_str=True)
    adapter = pydantic.TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]

    def read(value: Any) -> Any:
        try:
            values: Any = adapter.validate_python((value,))
        except pydantic.ValidationError as error:
            raise ValueError(" ".join(f"{each['msg']}." for each in error.errors())) from None
        if place == "path":  # Without a URL to pass through, the view gets the Python value.
            return values[0]
        if hasattr(values[0], "get_secret_value"):
            return values[0].get_secret_value()  # It would be dumped as asterisks.
        return adapter.dump_python(values, mode="json")[0]

    return Argument(name, place, type_schema(kind), kind is not annotation, read)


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
    except Exception:  # Imported for the type checker only, or no type at all.
        return inspect.Parameter.empty


def signature_arguments(handler: Any) -> Iterator[Argument]:
    """Describe the parameters of a view that has no URL."""
    for name, parameter in parameters_of(handler).items():
        default, annotation = parameter.default, parameter.annotation
        is_plain = isinstance(default, str | int | float)
        if annotation is parameter.empty:
            annotation = type(default) if is_plain else str
        argument = typed_argument(name, "path", annotation)
        schema = argument.schema | ({"default": default} if is_plain else {})
        yield replace(argument, schema=schema, required=default is parameter.empty)


def path_arguments(routes: list[Route], handler: Any, known: Schema) -> dict[str, Argument]:
    """Describe the routes' groups. Unnamed ones take the names of the view's parameters."""
    parameters = parameters_of(handler)
    positions = {f"_{index}": name for index, name in enumerate(parameters)}
    shapes = [(route, groups) for route in routes for _, groups in route.shapes.values()]
    arguments: dict[str, Argument] = {}
    for route, groups in shapes:
        for group in groups:
            name = positions.get(group, group)
            schema = known.get(name) or group_schema(route, group, parameters.get(name))
            required = all(group in others for _, others in shapes)
            read = partial(path_text, schema)
            arguments.setdefault(name, Argument(group, "path", schema, required, read))
    return arguments


def path_text(schema: Schema, value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"Give text or a number, not {quote(value)}.")
    text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.lower() if schema.get("format") == "uuid" else text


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
