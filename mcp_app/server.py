"""``Server``: the declarations that users write."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from django.apps import apps
from django.db.models import Model

from mcp_app import orm
from mcp_app.components import Component, Options, Schema, ToolOptions
from mcp_app.events import hub
from mcp_app.functions import FunctionPrompt, FunctionResource, FunctionTool
from mcp_app.functions.components import Completer
from mcp_app.registry import DEFAULT, Registry

if TYPE_CHECKING:
    from mcp_app.views import NamespaceOptions, ViewOptions

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", bound=type[orm.ModelResource])


class FunctionToolOptions(ToolOptions, total=False):
    input_schema: Schema


class PromptOptions(Options, total=False):
    completions: Mapping[str, Completer]


class ResourceOptions(PromptOptions, total=False):
    mime_type: str


def views() -> Any:
    # It imports models, and this module is imported before they can be.
    return import_module("mcp_app.views")


class Server(Registry):
    """One MCP endpoint. Its decorators return what they decorate unchanged."""

    def declare(self, kind: type[Component], function: F | None, options: Mapping[str, Any]) -> Any:
        def decorator(function: F) -> F:
            if not callable(function):
                raise TypeError(f"Pass a function, or a name by keyword: name={function!r}.")
            named = {"name": getattr(function, "__name__", type(function).__name__), **options}
            self.add(kind(source=function, **named))
            return function

        return decorator if function is None else decorator(function)

    @overload
    def tool(self, function: F, /, **options: Unpack[FunctionToolOptions]) -> F: ...
    @overload
    def tool(self, **options: Unpack[FunctionToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """Offer a function as a tool."""
        raw_schema = options.pop("input_schema", None)
        return self.declare(FunctionTool, function, {"raw_schema": raw_schema, **options})

    def add_tool(self, function: F, **options: Unpack[FunctionToolOptions]) -> F:
        """Offer a tool in this process from now on, in the place of any of the same name."""
        with self.lock:
            name = options.get("name") or function.__name__
            # While apps load, reading the index would import the URLconf too early.
            if apps.ready and name in self.index.by_kind["tool"]:
                self.remove("tool", name)
            return self.tool(function, **options)

    def remove_tool(self, name: str) -> None:
        self.remove("tool", name)

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Offer a function as a resource; ``{variables}`` in the URI become its arguments."""
        if not isinstance(uri, str):
            raise TypeError('A resource needs its URI: @mcp.resource("notes://{name}").')
        decorator: Callable[[F], F] = self.declare(FunctionResource, None, {"uri": uri, **options})
        return decorator

    def resource_updated(self, uri: str) -> None:
        """Tell subscribers to ``uri``, in every process, once the transaction commits."""
        hub.publish(f"resource:{uri}")

    @overload
    def prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, function: Any = None, /, **options: Any) -> Any:
        """Offer a function as a prompt."""
        return self.declare(FunctionPrompt, function, options)

    def model(self, model: type[Model], /, **options: Any) -> Callable[[R], R]:
        """Expose a model's rows. Call it with ``fields``, or decorate a ``ModelResource``."""
        self.add_data_tools()
        undecorated = self.add(*orm.model_components(model, **options))

        def decorator(resource_class: R) -> R:
            self.remove_source(undecorated)
            self.add(*orm.model_components(model, resource_class, **options))
            return resource_class

        return decorator

    def admin(self, site: Any, /, **options: Any) -> None:
        """Expose the model of every ``ModelAdmin`` on ``site``. Each starts switched off."""
        self.add_data_tools()
        source = partial(orm.admin_components, site, **options)
        self.add_source(source, kinds=["model"], fallback=True)

    def add_data_tools(self) -> None:
        if not hasattr(self, "data_tools"):
            self.data_tools = self.add_source(orm.data_tools, kinds=["tool"])

    @overload
    def view(self, target: str, /, **options: "Unpack[ViewOptions]") -> None: ...
    @overload
    def view(self, target: F, /, **options: "Unpack[ViewOptions]") -> F: ...
    @overload
    def view(self, **options: "Unpack[ViewOptions]") -> Callable[[F], F]: ...
    def view(self, target: Any = None, /, **options: Any) -> Any:
        """Offer a view as a tool, by its URL name or as its decorator."""
        if target is None:
            return partial(self.view, **options)
        self.add_source(lambda: views().view_tools(target, **options), kinds=["tool"])
        return None if isinstance(target, str) else target

    def views(self, namespace: str, /, **options: "Unpack[NamespaceOptions]") -> None:
        """Offer every view in a URL namespace. Each starts switched off."""
        self.add_source(
            lambda: views().namespace_tools(namespace, **options), kinds=["tool"], fallback=True
        )

    def admin_action(self, model: type[Model], action: str, /, **options: Any) -> None:
        """Offer an action of the model's ``ModelAdmin`` as a tool."""
        self.add_source(
            lambda: views().admin_action_tools(model, action, **options), kinds=["tool"]
        )


mcp = Server(DEFAULT)
