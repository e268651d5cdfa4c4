"""Components and results as each revision spells them, with only the members that it knows."""

from typing import Any

from mcp_app.core.components import Component, Prompt, Resource, Tool
from mcp_app.core.content import Block, Result, text_block
from mcp_app.functions import FunctionTool
from mcp_app.inputs.schema import explicit_schema
from mcp_app.protocol.revisions import Revision

# The feature that brought each member.
MEMBERS = {
    "title": "titles",
    "icons": "icons",
    "_meta": "meta",
    "outputSchema": "structured content",
    "annotations": "annotations",
}
NEWER_IN_BLOCKS = ("icons", "_meta")


def known(members: dict[str, Any], revision: Revision) -> dict[str, Any]:
    """Drop members that are empty, or newer than the revision."""
    return {
        name: value
        for name, value in members.items()
        if value and (name not in MEMBERS or MEMBERS[name] in revision.features)
    }


def definition(component: Component, description: str, revision: Revision) -> dict[str, Any]:
    members = {"name": component.name, "title": component.title, "description": description}
    particular: dict[str, Any] = {}
    match component:
        case Tool():
            schema = component.input_schema
            is_raw = isinstance(component.real, FunctionTool) and component.real.raw_schema
            particular = {
                "inputSchema": schema if is_raw else explicit_schema(schema),
                "outputSchema": explicit_schema(component.output_schema),
                "annotations": tool_annotations(component, revision),
            }
        case Resource():
            address = "uriTemplate" if component.template.variables else "uri"
            particular = {address: component.uri, "mimeType": component.mime_type}
        case Prompt():
            particular = {"arguments": prompt_arguments(component)}
    extras = {"icons": component.icons, "_meta": component.meta}
    return known(members | particular | extras, revision)


def tool_annotations(tool: Tool, revision: Revision) -> dict[str, Any]:
    hints = {
        "title": tool.title if tool.title and "titles" not in revision.features else None,
        "readOnlyHint": tool.read_only_hint or None,
        "destructiveHint": tool.destructive,
        "idempotentHint": tool.idempotent,
        "openWorldHint": tool.open_world,
    }
    return {name: hint for name, hint in hints.items() if hint is not None}


def prompt_arguments(prompt: Prompt) -> list[dict[str, Any]]:
    schema = prompt.input_schema
    return [
        {"name": name, "required": name in schema.get("required", ())}
        | ({"description": inner["description"]} if "description" in inner else {})
        for name, inner in schema.get("properties", {}).items()
    ]


def block_for(block: Block, revision: Revision) -> Block:
    kind = block["type"]
    if kind == "audio" and kind not in revision.features:
        contents = {"uri": "file:///audio", "mimeType": block["mimeType"], "blob": block["data"]}
        return {"type": "resource", "resource": contents}
    if kind == "resource_link" and kind not in revision.features:
        return text_block(f"{block['name']}: {block['uri']}")
    if block.keys().isdisjoint(NEWER_IN_BLOCKS):
        return block
    unknown = [name for name in NEWER_IN_BLOCKS if MEMBERS[name] not in revision.features]
    return {name: value for name, value in block.items() if name not in unknown}


def tool_result(result: Result, revision: Revision) -> dict[str, Any]:
    shaped: dict[str, Any] = {"content": result.content, "isError": result.is_error}
    if "icons" not in revision.features:  # No kind or member of a block is newer.
        shaped["content"] = [block_for(block, revision) for block in result.content]
    if result.structured is not None and "structured content" in revision.features:
        shaped["structuredContent"] = result.structured
    return with_meta(shaped, result)


def prompt_result(result: Result, description: str, revision: Revision) -> dict[str, Any]:
    messages = [m | {"content": block_for(m["content"], revision)} for m in result.content]
    return with_meta({"messages": messages} | known({"description": description}, revision), result)


def resource_result(result: Result, resource: Resource, revision: Revision) -> dict[str, Any]:
    # Hosts of MCP Apps read a page's settings from its contents.
    meta = known({"_meta": resource.meta}, revision)
    return with_meta({"contents": [meta | item for item in result.content]}, result)


def with_meta(shaped: dict[str, Any], result: Result) -> dict[str, Any]:
    if result.meta:
        shaped["_meta"] = result.meta
    return shaped
