"""What the tools that serve every model have in common."""

import re
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any

from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.index import Index
from mcp_app.inputs.schema import Schema, tidy_arguments
from mcp_app.inputs.secrets import encrypted_names
from mcp_app.runtime.request import MCPRequest

COMMA = re.compile(r",(?![^()]{0,400}\))")  # Between names, and not inside coalesce(a, b).
JSON_TYPES = {str: "string", int: "integer", list: "array", dict: "object"}

MODEL = {"type": "string", "description": "Such as shop.order"}
NAMES = {"type": "array", "items": {"type": "string"}}
# Strict clients close an object that does not say that it is open.
OBJECT = {"type": "object", "additionalProperties": True}
TEXT = {"type": "string"}
LIMIT = {"type": "integer"}
FORMAT = {"type": "string", "enum": ["objects", "table"]}
PART = {"anyOf": [TEXT, {"type": "integer"}]}
KEY = {
    "anyOf": [{"type": "string"}, {"type": "integer"}, {"type": "array", "items": PART}],
    "description": "Primary key; a list if composite",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DataTool(Tool):
    function: Callable[..., bytes]
    properties: Schema
    required: tuple[str, ...] = ()
    operation: str = ""
    builtin: bool = True
    open_world: bool | None = False

    def get_input_schema(self) -> Schema:
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": self.properties, **required}

    @property
    def secret_arguments(self) -> Collection[str]:
        return encrypted_names()

    @property
    def serves(self) -> tuple[str, str]:
        """The kind of component that it works on, and how their names end."""
        return ("operation", f".{self.operation}") if self.operation else ("model", "")

    def condition(self, index: Index) -> Hashable:
        return self.serves[0] in index.kinds and self.serves

    def is_available(self, request: MCPRequest) -> bool:
        """Find one model, or operation, to serve; with many, asking after all would be slow."""
        gate, (kind, suffix) = request.gate, self.serves
        for name, component in gate.index.shown[kind].items():
            if name.endswith(suffix) and gate.allows(component):
                return True
        provided = gate.provide(kind).shown[kind]
        return any(name.endswith(suffix) and gate.get(kind, name) for name in provided)

    def run(self, call: Call) -> Result:
        arguments = call.arguments if self.is_tidy(call.arguments) else self.tidy(call.arguments)
        return Result.from_json(self.function(call, **arguments))

    def is_tidy(self, arguments: dict[str, Any]) -> bool:
        for name, value in arguments.items():
            if not value or self.properties.get(name, {}).get("type") != JSON_TYPES.get(
                type(value), ""
            ):
                return False
        return all(map(arguments.__contains__, self.required))

    def tidy(self, given: dict[str, Any]) -> dict[str, Any]:
        arguments = {
            name: value
            for name, value in tidy_arguments(self.input_schema, given).items()
            # False or [] for an optional text means to leave it out.
            if value not in (False, [], {})
            or name in self.required
            or self.properties[name].get("type") != "string"
        }
        for name, value in arguments.items():
            if self.properties[name] is NAMES and not isinstance(value, list):
                arguments[name] = [part.strip() for part in COMMA.split(str(value))]
        return arguments


def tool(function: Any, description: str, properties: Schema, **options: Any) -> DataTool:
    """Make a tool of ``function(call, **arguments)``, which returns JSON."""
    options.setdefault("required", tuple(properties))
    return DataTool(
        name=function.__name__,
        function=function,
        source=function,
        description=description,
        properties=properties,
        read_only="operation" not in options,
        **options,
    )
