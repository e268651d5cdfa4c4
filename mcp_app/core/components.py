"""The things that a server offers. Functions, models and views all become these."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

from django.core import checks

from mcp_app.core.content import Result
from mcp_app.inputs.schema import Schema
from mcp_app.inputs.uris import URITemplate
from mcp_app.runtime.request import MCPRequest

if TYPE_CHECKING:
    from mcp_app.core.context import Call
    from mcp_app.core.index import Index

Permission = str | Sequence[str] | Callable[[Any], bool] | None

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Options(TypedDict, total=False):
    """The keyword arguments that every declaration takes."""

    name: str
    title: str
    description: str
    permission: Permission
    tags: Iterable[str]
    enabled: bool
    icons: Sequence[Mapping[str, Any]]
    meta: Mapping[str, Any]


class ToolOptions(Options, total=False):
    read_only: bool
    destructive: bool
    idempotent: bool
    open_world: bool
    task: bool | Literal["required"]
    before: Callable[[Any, dict[str, Any]], object]
    approval: bool
    pinned: bool
    atomic: bool
    timeout: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Component:
    """Something that can be listed, switched on and off, and permitted."""

    kind: ClassVar[str]
    # Whether it only leads to another component: see ``forward()``.
    forwards: ClassVar[bool] = False
    # Whether ``run()`` calls ``Call.check_approval()`` itself, with a preview.
    previews: ClassVar[bool] = False
    # Whether it has guards of its own that can be asked only by calling it, as a view has.
    decides_when_called: ClassVar[bool] = False

    name: str
    title: str = ""
    description: str = ""
    permission: Permission = None
    tags: Iterable[str] = ()
    enabled: bool = True  # Until an operator sets the switch.
    icons: Sequence[Mapping[str, Any]] = ()
    meta: Mapping[str, Any] | None = None
    read_only: bool = True
    approval: bool = False  # Of a tool or an operation. A switch can also require it.
    atomic: bool = True
    timeout: float | None = None
    # The function or class that was declared, for showing where.
    source: Any = None
    # A component passes the gate only if its parent does.
    parent: "Component | None" = None
    # Serves other components, so a token limited to some of those still reaches it.
    builtin: bool = False

    def __post_init__(self) -> None:
        tags = [self.tags] if isinstance(self.tags, str) else self.tags
        object.__setattr__(self, "tags", tuple(sorted(tags)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @cached_property
    def key(self) -> str:
        """What switches, tokens and the audit log know this component by."""
        return f"{self.kind}:{self.name}"

    @property
    def real(self) -> "Component":
        """The component behind an alias."""
        return self

    @property
    def is_async(self) -> bool:
        """Whether ``start()`` can run this without holding a thread."""
        return False

    @property
    def secret_arguments(self) -> Collection[str]:
        """Arguments to keep out of the audit log whatever their names, in lower case."""
        return ()

    def get_description(self) -> str:
        return str(self.description)

    def is_available(self, request: MCPRequest) -> bool:
        """A condition of the component's own, which the gate asks after all others."""
        return True

    def condition(self, index: "Index") -> Hashable:
        """What ``is_available()`` depends on; something false, if it can never say yes.

        Of the components that give the same, a list asks only one.
        """
        return self

    @property
    def is_misdeclared(self) -> bool:
        return False

    def refusal(self, request: MCPRequest) -> str | None:
        """Say why ``is_available()`` is false, for operators."""
        return None

    def run(self, call: "Call") -> Result:
        raise NotImplementedError

    def forward(self, call: "Call") -> None:
        """Point the call at the component that does the work."""
        raise NotImplementedError

    def start(self, call: "Call") -> Any:
        """Check the arguments and return a coroutine that gives the ``Result``."""
        raise NotImplementedError

    def complete(
        self, request: MCPRequest, argument: str, prefix: str, others: Mapping[str, str]
    ) -> Iterable[str]:
        """Suggest values for an argument."""
        return ()

    def check(self) -> Iterable[checks.CheckMessage]:
        return ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tool(Component):
    kind = "tool"

    read_only: bool = False
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None
    task: bool | Literal["required"] = False
    # Called with the context and the arguments in the request, before a job is made.
    before: Callable[[Any, dict[str, Any]], object] | None = None
    pinned: bool = False

    @property
    def read_only_hint(self) -> bool:
        """Whether clients are promised that it changes nothing."""
        return self.read_only

    # Schemas are asked for when first listed, so that declaring costs the host's start-up nothing.
    def get_input_schema(self) -> Schema:
        return {"type": "object", "properties": {}}

    def get_output_schema(self) -> Schema | None:
        return None

    def read_arguments(self, call: "Call") -> object:
        """Raise ``ToolError`` for arguments that ``run()`` would refuse, if that can be known."""
        return call.arguments

    @cached_property
    def input_schema(self) -> Schema:
        return self.get_input_schema()

    @cached_property
    def output_schema(self) -> Schema | None:
        return self.get_output_schema()

    def check(self) -> Iterable[checks.CheckMessage]:
        if self.before and not self.task:
            yield checks.Error(
                "before= runs only ahead of a job, so it would be skipped.",
                hint="Pass task=True, or ask at the start of the function.",
                obj=self,
                id="mcp_app.E007",
            )
        if not TOOL_NAME.fullmatch(self.name):
            mended = re.sub(r"[^A-Za-z0-9_-]+", "_", self.name)[:64]
            yield checks.Warning(
                "Many clients refuse a tool name that is not 1 to 64 letters, digits, '_' or '-'.",
                hint=f"Pass name={mended!r}.",
                obj=self,
                id="mcp_app.W001",
            )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Resource(Component):
    """A fixed URI, or a template whose variables become the call's arguments."""

    kind = "resource"

    uri: str
    mime_type: str | None = None

    @cached_property
    def template(self) -> URITemplate:
        return URITemplate(self.uri)

    def version(self, request: MCPRequest, arguments: Mapping[str, str]) -> str | None:
        """A fingerprint of what this caller would read; they hear of a change only if it differs.

        With None, they hear of every change.
        """
        return None

    def topic(self, uri: str, arguments: Mapping[str, str]) -> str:
        """The hub's topic on which changes of ``uri`` are published."""
        return f"resource:{uri}"


class Prompt(Component):
    kind = "prompt"

    def get_input_schema(self) -> Schema:
        return {"type": "object", "properties": {}}

    @cached_property
    def input_schema(self) -> Schema:
        return self.get_input_schema()
