import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

import msgspec
from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.core import checks
from django.db.models import Model

from mcp_app.core.components import Component, Prompt, Resource, Tool
from mcp_app.core.content import Result, text_block
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.functions import results
from mcp_app.functions.checks import check_function, check_headers, check_schema, check_template
from mcp_app.functions.hints import choices_of, is_a, leaves
from mcp_app.inputs import codec
from mcp_app.inputs.schema import Schema
from mcp_app.orm import instances
from mcp_app.runtime.request import MCPRequest

if TYPE_CHECKING:
    from mcp_app.functions.signatures import Signature

# Fixed suggestions, or a function of the request, the text so far and the other arguments.
Completer = Iterable[str] | Callable[[Any, str, Mapping[str, str]], Iterable[Any]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Function(Component):
    source: Callable[..., Any]
    raw_schema: Schema | None = None
    completions: Mapping[str, Completer] = field(default_factory=dict)

    @cached_property
    def signature(self) -> "Signature":
        from mcp_app.functions.signatures import Signature  # Slow to import.

        return Signature(self.source, self.raw_schema)

    @cached_property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.source)

    @cached_property
    def secret_arguments(self) -> Collection[str]:
        properties = self.signature.input_schema.get("properties", {})
        mark = "'format': 'password'"  # A SecretStr, at any depth.
        return {name.casefold() for name, inner in properties.items() if mark in str(inner)}

    def get_description(self) -> str:
        return str(self.description) or self.signature.description

    def get_input_schema(self) -> Schema:
        return self.signature.input_schema

    def run(self, call: Call) -> Result:
        value = self.source(**self.signature.bind(call))
        if isinstance(value, CoroutineType):
            value = async_to_sync(call.peer.attend)(value)
        if isinstance(value, GeneratorType):
            value = list(value)
        return value if isinstance(value, Result) else self.render(call, value)

    def start(self, call: Call) -> Any:
        return self.finish(call, self.signature.bind(call))

    async def finish(self, call: Call, arguments: dict[str, Any]) -> Result:
        value = await self.source(**arguments)
        if isinstance(value, Result):
            return value
        if results.is_plain(value):
            return self.render(call, value)
        return await sync_to_async(self.render)(call, value)

    def render(self, call: Call, value: Any) -> Result:
        raise NotImplementedError

    def complete(
        self, request: MCPRequest, argument: str, prefix: str, others: Mapping[str, str]
    ) -> Iterable[str]:
        hint = self.signature.hints.get(argument)
        choices = self.completions.get(argument)
        if callable(choices):
            return map(str, choices(request, prefix, others))
        if choices is None:
            for leaf in leaves(hint):
                if is_a(leaf, Model):
                    return instances.complete_key(request, leaf, prefix)
            choices = choices_of(hint)
        return (c for c in map(str, choices) if c.casefold().startswith(prefix.casefold()))

    def check(self) -> Iterable[checks.CheckMessage]:
        yield from super().check()
        yield from check_function(self, self.source, lambda: self.signature.input_schema)
        if self.raw_schema is not None:
            yield from check_schema(self, self.raw_schema)
            yield from check_headers(self, self.raw_schema)
        # Otherwise only pydantic's Field can name a header, and the schema is costly.
        elif "pydantic" in sys.modules and "x-mcp-header" in str(inspect.signature(self.source)):
            yield from check_headers(self, self.signature.input_schema)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FunctionTool(Function, Tool):
    read_only: bool = False

    @cached_property
    def wraps_result(self) -> bool:
        schema = self.signature.result_schema
        return schema is not None and schema.get("type") != "object"

    def read_arguments(self, call: Call) -> object:
        return self.signature.bind(call)

    def get_output_schema(self) -> Schema | None:
        schema = self.signature.result_schema
        if not self.wraps_result:
            return schema
        return {"type": "object", "properties": {"result": schema}, "required": ["result"]}

    def render(self, call: Call, value: Any) -> Result:
        request = call.request
        if self.signature.returns is not None:
            value = results.conform(request, self.signature, value)
        elif value is None:
            return Result.from_text("Done.")
        elif any(map(results.is_content, items := results.as_items(value))):
            return Result([results.as_block(request, item) for item in items])
        encoded = results.encode(request, value)
        if not self.wraps_result and encoded.startswith(b"{"):
            return Result.from_json(encoded)
        text = codec.decode(encoded) if encoded.startswith(b'"') else encoded.decode()
        return Result([text_block(text)], msgspec.Raw(b'{"result":%b}' % encoded))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FunctionResource(Function, Resource):
    def render(self, call: Call, value: Any) -> Result:
        several = isinstance(value, list) and any(map(results.is_content, value))
        return Result(
            [
                results.as_contents(call.request, call.uri, self.mime_type, item)
                for item in (value if several else [value])
            ]
        )

    def version(self, request: MCPRequest, arguments: Mapping[str, str]) -> str | None:
        # Binding loads any model argument, and so fails for a row out of the caller's scope.
        try:
            self.signature.bind(Call(request=request, component=self, arguments=dict(arguments)))
        except ToolError:
            return "hidden"
        return None

    def check(self) -> Iterable[checks.CheckMessage]:
        yield from super().check()
        yield from check_template(self, self.source)


class FunctionPrompt(Function, Prompt):
    def render(self, call: Call, value: Any) -> Result:
        return Result([results.as_message(call.request, item) for item in results.as_items(value)])
