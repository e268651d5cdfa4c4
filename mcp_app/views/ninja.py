"""Django Ninja's operations. Imported only once a project turns out to have one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ninja.schema import NinjaGenerateJsonSchema
from ninja.security.apikey import APIKeyHeader
from ninja.security.http import HttpAuthBase

from mcp_app.inputs import codec
from mcp_app.inputs.form_schemas import FILE_SCHEMA
from mcp_app.inputs.schema import Schema, alternatives, plain_schema
from mcp_app.views import wrappers
from mcp_app.views.arguments import Argument, FileArgument
from mcp_app.views.bodies import Body, form_body, json_body
from mcp_app.views.endpoints import METHODS, Endpoint
from mcp_app.views.routes import Route, all_routes

if TYPE_CHECKING:
    from mcp_app.views.visits import Visit


class NinjaEndpoint(Endpoint):
    """Ninja adds a route for each operation on a path, and the first of them serves them all."""

    @cached_property
    def siblings(self) -> list[Route]:
        shared, route = wrappers.ninja_operations(self.view), self.routes[0]
        neighbours = (each for each in all_routes() if each.includes == route.includes)
        return [each for each in neighbours if wrappers.ninja_operations(each.view) is shared]

    @cached_property
    def targets(self) -> list[Route]:
        return self.siblings[:1]

    @cached_property
    def operations(self) -> list[Any]:
        """The operations that go by this endpoint's name."""
        pairs = zip(self.siblings, wrappers.ninja_operations(self.view), strict=False)
        return [operation for route, operation in pairs if route in self.routes]

    @cached_property
    def methods(self) -> list[str]:
        return [m for m in METHODS if any(m in each.methods for each in self.operations)]

    @property
    def can_get(self) -> bool:
        return any("GET" in each.methods for each in wrappers.ninja_operations(self.view))

    @cached_property
    def operation(self) -> Any:
        matching = (each for each in self.operations if self.method in each.methods)
        return next(matching, self.operations[0])

    @cached_property
    def source(self) -> Any:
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

    @property
    def is_partial(self) -> bool:
        return self.options.get("partial", self.method == "PUT" and self.can_get)

    @cached_property
    def body(self) -> tuple[Schema, str | None]:
        """The body's schema, and the argument's name if one argument is the whole body."""
        schema = schema_of(self.models["body"])
        name = getattr(self.models["body"], "__read_from_single_attr__", None)
        if name is None:
            return schema, None
        (inner,) = schema["properties"].values()
        return (inner, None) if "properties" in inner else (schema, name)

    def get_path_arguments(self) -> dict[str, Argument]:
        typed = {name: schema for name, schema, _ in self.parameters("path")}
        return {
            name: replace(argument, schema=typed.get(name, argument.schema))
            for name, argument in super().get_path_arguments().items()
        }

    def get_own_arguments(self) -> Iterator[Argument]:
        for name, schema, required in self.parameters("query"):
            yield Argument(name=name, place="query", schema=schema, required=required)
        for name, schema, required in self.parameters("form"):
            yield Argument(name=name, place="body", schema=schema, required=required)
        for name, schema, required in self.parameters("file"):
            is_many = schema.get("type") == "array"
            schema = {"type": "array", "items": FILE_SCHEMA} if is_many else FILE_SCHEMA
            yield FileArgument(name=name, place="body", schema=schema, required=required)
        if "body" in self.models:
            for name, schema, required in properties(self.body[0], flatten=False):
                if self.is_partial:
                    schema, required = {k: v for k, v in schema.items() if k != "default"}, False
                yield Argument(name=name, place="body", schema=schema, required=required)

    def parameters(self, source: str) -> Iterator[tuple[str, Schema, bool]]:
        if source in self.models:
            yield from properties(schema_of(self.models[source]), flatten=source != "file")

    def fill_in(self, visit: "Visit") -> None:
        if "body" not in self.models or self.body[1] is not None:
            return
        fields = self.body[0]["properties"]
        omitted = [name for name in fields if name not in visit.submission.body]
        if self.method == "PUT":
            visit.fill_in_from_record(omitted)
            omitted = [name for name in omitted if is_text(fields[name])]
        visit.unsure.update(omitted)

    def encode(self, body: dict[str, Any]) -> Body:
        if self.is_json:
            whole = self.body[1] if "body" in self.models else None
            return json_body(body.get(whole) if whole else body)
        # Beside files, each structured parameter of the body is a part that holds JSON.
        parts = getattr(self.models.get("body"), "__ninja_body_params__", {})
        encoded = {name: codec.encode(body[name]).decode() for name in body if parts.get(name)}
        return form_body(body | encoded)

    @property
    def needs_credential(self) -> bool:
        callbacks = self.operation.auth_callbacks
        return bool(callbacks) and all(
            isinstance(c, HttpAuthBase | APIKeyHeader) for c in callbacks
        )


def is_text(schema: Schema) -> bool:
    return {"string"} == {each.get("format", each.get("type")) for each in alternatives(schema)} - {
        "null"
    }


def schema_of(model: Any) -> Schema:
    return plain_schema(model.model_json_schema(schema_generator=NinjaGenerateJsonSchema))


def properties(schema: Schema, *, flatten: bool) -> Iterator[tuple[str, Schema, bool]]:
    """Yield names, schemas and whether each is required. Ninja flattens a query's schemas."""
    for name, each in schema.get("properties", {}).items():
        nested = next((one for one in each.get("anyOf", [each]) if "properties" in one), None)
        if flatten and nested:
            yield from properties(nested, flatten=True)
        else:
            yield name, each, name in schema.get("required", ())
