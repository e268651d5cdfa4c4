"""System checks for functions."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from django.core.checks import CheckMessage, Error
from django.http import HttpRequest

from mcp_app.core.components import Component, Resource
from mcp_app.core.context import Context
from mcp_app.functions.hints import hints_of, is_a, is_ordinary, leaves, parameters_of
from mcp_app.inputs.schema import Schema
from mcp_app.inputs.validation import fault_in

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def check_function(
    component: Component, function: Callable[..., Any], build_schema: Callable[[], object]
) -> Iterator[CheckMessage]:
    def error(number: int, message: str, hint: str) -> Error:
        return Error(message, hint=hint, obj=component, id=f"mcp_app.E{number:03}")

    if inspect.isasyncgenfunction(function):
        yield error(10, "It is an async generator.", "Return a list; report with ctx.progress().")
    try:
        hints = hints_of(function)
    except NameError as missing:
        yield error(
            11,
            f"Its type hints name {missing.name!r}, which is not defined when they are read.",
            f"Import {missing.name} at the top of the module, outside `if TYPE_CHECKING`.",
        )
        return
    for name, parameter in parameters_of(function).items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            yield error(12, f"{name!r} cannot be passed by name.", "Make it a named parameter.")
        elif name in ("ctx", "request") and name not in hints:
            kind = "Context" if name == "ctx" else "HttpRequest"
            hint = f"Write `{name}: {kind}`" + (", or use mcp.view." if name == "request" else ".")
            yield error(13, f"{name!r} has no type hint, so clients would be asked for it.", hint)
    # Only an unusual hint is worth importing pydantic for.
    unusual = [name for name, hint in hints.items() if name != "return" and not is_ordinary(hint)]
    if unusual:
        try:
            build_schema()
        except (TypeError, RuntimeError):
            yield error(
                14,
                f"No JSON Schema can be made for {' or '.join(map(repr, unusual))}.",
                "Use JSON types, dates, Decimal, UUID, enums, models, dataclasses, pydantic, or "
                "the TypedDict of typing_extensions.",
            )


def check_schema(component: Component, schema: Schema) -> Iterator[CheckMessage]:
    if fault := fault_in(schema):
        hint = "Mend input_schema. It may be of 2020-12, which is the default, or an earlier draft."
        yield Error(fault, hint=hint, obj=component, id="mcp_app.E018")


def check_headers(component: Component, schema: Schema) -> Iterator[CheckMessage]:
    seen = set()
    for path, inner in mirrors_in(schema):
        header = str(inner["x-mcp-header"])
        is_new = HEADER_NAME.fullmatch(header) and header.lower() not in seen
        seen.add(header.lower())
        is_reachable = path and len(path) % 2 == 0 and set(path[::2]) == {"properties"}
        if not (is_new and is_reachable and inner.get("type") in ("string", "integer", "boolean")):
            yield Error(
                f"The x-mcp-header at {'.'.join(path)} is not valid; clients would drop the tool.",
                hint="Use a header name of its own, on a str, int or bool that is in no list.",
                obj=component,
                id="mcp_app.E017",
            )


def mirrors_in(node: Any, *path: str) -> Iterator[tuple[tuple[str, ...], Schema]]:
    """Yield each part of a schema that names a header, and the keys that lead to it."""
    if isinstance(node, list):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        if not isinstance(node.get("x-mcp-header", {}), dict):
            yield path, node
        for key, inner in node.items():
            yield from mirrors_in(inner, *path, str(key))


def check_template(resource: Resource, function: Callable[..., Any]) -> Iterator[CheckMessage]:
    if not resource.template.is_valid:
        yield Error(
            f"{resource.uri!r} is not a URI or a supported template.",
            hint="Write it like 'notes://{folder}/{+path}{?page}', with text between variables.",
            obj=resource,
            id="mcp_app.E015",
        )
        return
    parameters = parameters_of(function)
    try:
        hints = hints_of(function)
    except NameError:
        return
    needed = {
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty
        and not any(is_a(leaf, (Context, HttpRequest)) for leaf in leaves(hints.get(name)))
    }
    variables = set(resource.template.variables)
    if unmatched := sorted((needed - variables) | (variables - parameters.keys())):
        yield Error(
            f"The URI's variables and the function's parameters differ in {', '.join(unmatched)}.",
            hint="Give each {variable} a parameter, and each required parameter a {variable}.",
            obj=resource,
            id="mcp_app.E016",
        )
