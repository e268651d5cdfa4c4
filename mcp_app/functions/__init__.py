"""Plain functions as tools, resources and prompts."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from mcp_app.core.components import Options, ToolOptions
from mcp_app.functions.components import Completer, FunctionPrompt, FunctionResource, FunctionTool
from mcp_app.functions.hints import innermost
from mcp_app.inputs.schema import Schema

__all__ = [
    "FunctionTool",
    "FunctionToolOptions",
    "PromptOptions",
    "ResourceOptions",
    "make_prompt",
    "make_resource",
    "make_tool",
]


class FunctionToolOptions(ToolOptions, total=False):
    input_schema: Schema


class PromptOptions(Options, total=False):
    completions: Mapping[str, Completer]


class ResourceOptions(PromptOptions, total=False):
    mime_type: str


def fields_for(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    if not callable(function):
        raise TypeError(f"Pass a function, or a name by keyword: name={function!r}.")
    name = getattr(function, "__name__", "") or getattr(innermost(function), "__name__", "")
    return {"name": name or type(function).__name__, "source": function, **options}


def make_tool(function: Callable[..., Any], **options: Unpack[FunctionToolOptions]) -> FunctionTool:
    fields = fields_for(function, options)
    return FunctionTool(raw_schema=fields.pop("input_schema", None), **fields)


def make_resource(
    uri: str, function: Callable[..., Any], **options: Unpack[ResourceOptions]
) -> FunctionResource:
    return FunctionResource(uri=uri, **fields_for(function, options))


def make_prompt(function: Callable[..., Any], **options: Unpack[PromptOptions]) -> FunctionPrompt:
    return FunctionPrompt(**fields_for(function, options))
