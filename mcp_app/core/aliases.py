"""A tool or prompt as a transform makes it appear.

An alias has no switch or permission of its own and runs nothing. The gate judges the real
component, and a call is pointed at that before it is run, queued or audited.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from django.db.models import Model

from mcp_app.core.components import Component, Prompt, Tool
from mcp_app.inputs import codec
from mcp_app.inputs.schema import Schema, invalid_arguments
from mcp_app.runtime.request import MCPRequest

if TYPE_CHECKING:
    from mcp_app.core.context import Call

# Makes an argument's value from the request. None leaves the argument to its default.
Filler = Callable[[Any], Any] | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Alias(Component):
    forwards = True

    target: Any
    hidden: Mapping[str, Filler] = field(default_factory=dict)

    @property
    def real(self) -> Component:
        target: Component = self.target
        return target

    def get_description(self) -> str:
        return str(self.description) or self.real.get_description()

    def get_input_schema(self) -> Schema:
        schema: Schema = self.target.input_schema
        if not self.fillers:
            return schema
        return schema | {
            "properties": {n: s for n, s in schema["properties"].items() if n not in self.hidden},
            "required": [name for name in schema.get("required", ()) if name not in self.hidden],
        }

    @property
    def fillers(self) -> dict[str, Filler]:
        properties = self.target.input_schema.get("properties", {})
        return {name: filler for name, filler in self.hidden.items() if name in properties}

    def forward(self, call: "Call") -> None:
        fillers = self.fillers
        # The real component would take a name in any letter case.
        folded = {name.casefold() for name in fillers}
        if given := [name for name in call.arguments if name.strip().casefold() in folded]:
            raise invalid_arguments({name: ["Unknown. Leave it out."] for name in given})
        filled = {name: as_argument(make(call.request)) for name, make in fillers.items() if make}
        call.component, call.arguments = self.real, call.arguments | filled

    def complete(
        self, request: MCPRequest, argument: str, prefix: str, others: Mapping[str, str]
    ) -> Iterable[str]:
        if argument in self.hidden:
            return ()
        filled = {n: str(as_argument(make(request))) for n, make in self.fillers.items() if make}
        return self.real.complete(request, argument, prefix, {**others, **filled})


def as_argument(value: Any) -> Any:
    """Spell a value as a client would, since a job stores its arguments as JSON."""
    return codec.decode(codec.encode(value.pk if isinstance(value, Model) else value))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ToolAlias(Alias, Tool):
    def get_output_schema(self) -> Schema | None:
        schema: Schema | None = self.target.output_schema
        return schema


class PromptAlias(Alias, Prompt):
    pass


def alias(component: Component, hidden: Mapping[str, Filler] = {}, **changes: Any) -> Component:
    """Return a tool or prompt with another ``name``, ``title``, ``description``, ``meta``..."""
    if isinstance(component, Alias):
        return replace(component, hidden={**hidden, **component.hidden}, **changes)
    if not isinstance(component, Tool | Prompt):
        raise TypeError(f"alias() is for tools and prompts. Return the {component} as it is.")
    base, kind = (Tool, ToolAlias) if isinstance(component, Tool) else (Prompt, PromptAlias)
    same = {field.name: getattr(component, field.name) for field in fields(base)}
    return kind(**same | changes, target=component, hidden=hidden)
