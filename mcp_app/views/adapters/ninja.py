"""Django Ninja's operations."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from ninja.operation import PathView
from ninja.schema import NinjaGenerateJsonSchema
from ninja.security.apikey import APIKeyHeader
from ninja.security.http import HttpAuthBase

from mcp_app.inputs import codec
from mcp_app.inputs.form_data import read_file
from mcp_app.inputs.form_schemas import FILE_SCHEMA
from mcp_app.inputs.schema import Schema, alternatives, plain_schema
from mcp_app.views import wrappers
from mcp_app.views.adapters.base import METHODS, Adapter
from mcp_app.views.arguments import Argument, Place, as_partial
from mcp_app.views.call.bodies import Body, form_body, json_body
from mcp_app.views.call.visit import Visit
from mcp_app.views.routes import Route, all_routes


def operations_of(view: Any) -> list[Any] | None:
    """Return all the operations on the path that a view serves."""
    owners: list[Any] = [getattr(view, "__self__", None), *wrappers.held_by(view).values()]
    return next((each.operations for each in owners if issubclass(type(each), PathView)), None)


def siblings_of(route: Route) -> list[tuple[Route, Any]]:
    """Ninja adds a route for each operation on a path, and the first of them serves them all."""
    shared = operations_of(route.view)
    neighbours = (each for each in all_routes() if each.includes == route.includes)
    routes = [each for each in neighbours if operations_of(each.view) is shared]
    return list(zip(routes, shared or (), strict=False))


class NinjaAdapter(Adapter):
    @classmethod
    def recognizes(cls, view: Any) -> bool:
        return bool(operations_of(view))

    @classmethod
    def layers_at(cls, route: Route) -> list[Any]:
        return wrappers.layers(dict(siblings_of(route))[route].view_func)

    @classmethod
    def narrow(cls, routes: list[Route]) -> list[Route]:
        return [route for route in routes if route.regex == routes[-1].regex]

    @cached_property
    def targets(self) -> list[Route]:
        return [siblings_of(self.routes[0])[0][0]]

    @cached_property
    def operations(self) -> list[Any]:
        """The operations that go by this tool's name."""
        return [each for route, each in siblings_of(self.routes[0]) if route in self.routes]

    @cached_property
    def methods(self) -> list[str]:
        return [m for m in METHODS if any(m in each.methods for each in self.operations)]

    @property
    def can_get(self) -> bool:
        return any("GET" in each.methods for each in operations_of(self.view) or ())

    @cached_property
    def operation(self) -> Any:
        matching = (each for each in self.operations if self.method in each.methods)
        return next(matching, self.operations[0])

    @cached_property
    def definition(self) -> Any:
        return self.operation.view_func

    @property
    def docstring(self) -> str:
        return str(self.operation.description or self.operation.summary)

    @cached_property
    def models(self) -> dict[str, Any]:
        """The operation's parameters by source. Headers and cookies are never arguments."""
        return {model.__ninja_param_source__: model for model in self.operation.models}

    @property
    def has_body(self) -> bool:
        return super().has_body or "body" in self.models

    @property
    def is_json(self) -> bool:
        return not self.models.keys() & {"form", "file"}

    @cached_property
    def body(self) -> tuple[Schema, str | None]:
        """The body's schema, and the argument's name if one argument is the whole body."""
        schema = schema_of(self.models["body"])
        name = getattr(self.models["body"], "__read_from_single_attr__", None)
        if name is None:
            return schema, None
        (inner,) = schema["properties"].values()
        return (inner, None) if "properties" in inner else (schema, name)

    @property
    def path_schemas(self) -> dict[str, Schema]:
        return {each.name: each.schema for each in self.parameters("path", "path")}

    def get_own_arguments(self) -> Iterator[Argument]:
        yield from self.parameters("query", "query")
        yield from self.parameters("form", "body")
        for each in self.parameters("file", "body"):
            is_many = each.schema.get("type") == "array"
            schema = {"type": "array", "items": FILE_SCHEMA} if is_many else FILE_SCHEMA
            yield replace(each, schema=schema, read=partial(read_files, each.name))
        if "body" in self.models:
            schema = as_partial(self.body[0]) if self.is_partial else self.body[0]
            yield from properties(schema, "body", flatten=False)

    def parameters(self, source: str, place: Place) -> Iterator[Argument]:
        if source in self.models:
            yield from properties(schema_of(self.models[source]), place, flatten=source != "file")

    def prepare(self, visit: Visit) -> None:
        body, unsure = visit.submission.body, visit.submission.unsure
        flat = [*self.parameters("form", "body"), *self.parameters("query", "query")]
        unsure |= {each.name for each in flat} - body.keys() - visit.submission.query.keys()
        if "body" not in self.models or self.body[1] is not None:
            return
        fields = self.body[0]["properties"]
        omitted = [name for name in fields if name not in body]
        if self.method == "PUT":
            visit.fill_in_from_record(omitted, can_get=self.can_get)
            unsure.update(name for name in omitted if is_text(fields[name]))  # It may be masked.
        else:
            visit.complete({}, omitted)

    def encode(self, body: dict[str, Any]) -> Body:
        if self.is_json:
            whole = self.body[1] if "body" in self.models else None
            return json_body(body.get(whole) if whole else body)
        # Beside files, each structured parameter of the body is a part that holds JSON.
        parts = getattr(self.models.get("body"), "__ninja_body_params__", {})
        encoded = {name: codec.encode(body[name]).decode() for name in body if parts.get(name)}
        return form_body(body | encoded)

    @property
    def credential_hint(self) -> str:
        kinds = {isinstance(a, HttpAuthBase | APIKeyHeader) for a in self.operation.auth_callbacks}
        return "add django_auth to the operation's auth." if kinds == {True} else ""


def read_files(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [read_file(item, name) for item in value]
    return None if value is None else read_file(value, name)


def is_text(schema: Schema) -> bool:
    kinds = {each.get("format", each.get("type")) for each in alternatives(schema)}
    return kinds - {"null"} == {"string"}


def schema_of(model: Any) -> Schema:
    return plain_schema(model.model_json_schema(schema_generator=NinjaGenerateJsonSchema))


def properties(schema: Schema, place: Place, *, flatten: bool) -> Iterator[Argument]:
    """Ninja flattens the schemas in a query or a form."""
    for name, each in schema.get("properties", {}).items():
        nested = next((one for one in alternatives(each) if "properties" in one), None)
        if flatten and nested:
            yield from properties(nested, place, flatten=True)
        else:
            yield Argument(name, place, each, name in schema.get("required", ()))
