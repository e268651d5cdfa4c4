"""``Server``: the declarations that users write.

This is imported with the app, before any model can be. What needs our models is imported where
it is first used.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from django.db.models import Model

from mcp_app import orm
from mcp_app.core.components import Component
from mcp_app.core.registry import DEFAULT, LISTS, Provider, Registry, Transform, topics_for
from mcp_app.core.skills import app_skills
from mcp_app.events import hub
from mcp_app.functions import (
    FunctionToolOptions,
    PromptOptions,
    ResourceOptions,
    make_prompt,
    make_resource,
    make_tool,
)
from mcp_app.runtime import validation

if TYPE_CHECKING:
    from mcp_app.views import NamespaceOptions, ViewOptions

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", bound="type[orm.ModelResource]")
P = TypeVar("P", bound=Provider)
Kind = Literal["tool", "resource", "prompt"]


class Server(Registry):
    """One MCP endpoint. Its decorators return what they decorate unchanged."""

    bridged: frozenset[str] = frozenset()

    def declare(self, make: Callable[..., Component], function: Any, options: Any) -> Any:
        def decorator(function: F) -> F:
            self.add(make(function, **options))
            return function

        return decorator if function is None else decorator(function)

    @overload
    def tool(self, function: F, /, **options: Unpack[FunctionToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[FunctionToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Any) -> Any:
        """Offer a function as a tool."""
        return self.declare(make_tool, function, options)

    def add_tool(self, function: F, **options: Unpack[FunctionToolOptions]) -> F:
        """Offer a tool in this process from now on, in the place of any of the same name."""
        tool = make_tool(function, **options)
        with self.lock:
            self.discard("tool", tool.name)
            self.add(tool)
        return function

    def remove_tool(self, name: str) -> None:
        if not any(c.key == f"tool:{name}" for source in self.sources for c in source.get()):
            raise KeyError(f"{self!r} has no tool of its own named {name!r}.")
        self.discard("tool", name)
        self.changed(["tool"])

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Offer a function as a resource; ``{variables}`` in the URI become its arguments."""
        if not isinstance(uri, str):
            raise TypeError('A resource needs its URI: @mcp.resource("notes://{name}").')
        decorator: Callable[[F], F] = self.declare(partial(make_resource, uri), None, options)
        return decorator

    def resource_updated(self, uri: str) -> None:
        """Tell subscribers to ``uri``, in every process, once the transaction commits."""
        hub.publish(f"resource:{uri}")

    @overload
    def prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, function: Any = None, /, **options: Any) -> Any:
        """Offer a function as a prompt."""
        return self.declare(make_prompt, function, options)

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
        components = orm.admin_components(site, **options)  # Lazy: admin.py may not have run yet.
        self.add_source(lambda: components, kinds=["model"], fallback=True)

    def add_data_tools(self) -> None:
        def read() -> Iterable[Component]:
            from mcp_app.orm.tools import data_tools

            return data_tools()

        if not hasattr(self, "data_tools"):
            self.providers.append(("tool", self.saved_queries))
            self.data_tools = self.add_source(read, kinds=["tool"])

    def saved_queries(self, request: Any) -> Iterable[Component]:
        from mcp_app.orm.sql.saved import saved_queries

        return saved_queries(self.name, request)

    @overload
    def view(self, target: str, /, **options: "Unpack[ViewOptions]") -> None: ...
    @overload
    def view(self, target: F, /, **options: "Unpack[ViewOptions]") -> F: ...
    @overload
    def view(self, /, **options: "Unpack[ViewOptions]") -> Callable[[F], F]: ...
    def view(self, target: Any = None, /, **options: Any) -> Any:
        """Offer a view as a tool, by its URL name or as its decorator."""
        if target is None:
            return partial(self.view, **options)
        validation.install()

        def read() -> Iterable[Component]:
            from mcp_app.views import view_tools

            return view_tools(target, **options)

        self.add_source(read, kinds=["tool"])
        return None if isinstance(target, str) else target

    def views(self, namespace: str, /, **options: "Unpack[NamespaceOptions]") -> None:
        """Offer every view in a URL namespace. Each starts switched off."""
        validation.install()

        def read() -> Iterable[Component]:
            from mcp_app.views import namespace_tools

            return namespace_tools(namespace, **options)

        self.add_source(read, kinds=["tool"], fallback=True)

    def admin_action(self, model: type[Model], action: str, /, **options: Any) -> None:
        """Offer an action of the model's ``ModelAdmin`` as a tool."""
        validation.install()

        def read() -> Iterable[Component]:
            from mcp_app.views import admin_action_tools

            return admin_action_tools(model, action, **options)

        self.add_source(read, kinds=["tool"])

    def middleware(self, factory: F) -> F:
        """Wrap every call: ``factory(get_response)`` returns a function of the call."""
        self.own_middleware.append(factory)
        self.forget()
        return factory

    def provider(self, kind: Kind) -> Callable[[P], P]:
        """Decorate a function of the request that yields components of one kind."""
        if kind not in ("tool", "resource", "prompt"):
            raise TypeError('Say what it provides: @mcp.provider("tool"), "resource" or "prompt".')

        def decorator(provider: P) -> P:
            self.providers.append((kind, provider))
            self.changed([kind])
            return provider

        return decorator

    def list_changed(self, kind: Kind) -> None:
        """Tell clients, in every process, to list again once the transaction commits."""
        for topic in topics_for(self.name, [kind]):
            hub.publish(topic)

    def transform(self, *transforms: Transform) -> None:
        """Change how components appear, whether they are declared before this or after."""
        self.transforms += transforms
        self.changed(LISTS)

    def offer_as_tools(self, *kinds: Literal["resource", "prompt"]) -> None:
        """Add tools that list and fetch resources or prompts; by default, both."""
        if not {"resource", "prompt"}.issuperset(kinds):
            raise TypeError('offer_as_tools() takes "resource", "prompt" or, for both, nothing.')
        self.bridged = self.bridged.union(kinds or ["resource", "prompt"])
        self.changed(["tool"])

    def mount(self, server: Registry, *, prefix: str) -> None:
        """Offer another server's components here too, their names starting with ``prefix_``."""
        if server is self or self.is_mounted_in(server):
            raise ValueError(f"{server!r} cannot be mounted inside itself.")
        self.mounts.append((server, f"{prefix.rstrip('_')}_" if prefix else ""))
        server.mounted_in.add(self)
        self.changed(LISTS)

    def celery_task(self, task: F, /, **options: Unpack[FunctionToolOptions]) -> F:
        """Offer a Celery task as a tool that runs as a job, on the task's own queue."""

        def read() -> Iterable[Component]:
            from mcp_app.jobs.celery_tasks import celery_tool

            return [celery_tool(task, **options)]

        self.add_source(read, kinds=["tool"])
        return task

    def get_builtins(self, *, has_jobs: bool) -> Iterable[Component]:
        if self.name == DEFAULT:
            yield from app_skills()
        if has_jobs:
            from mcp_app.jobs import BUILTINS

            yield from BUILTINS
        for name in sorted(self.bridged | ({"search"} if self.searches else set())):
            from mcp_app.extensions.bridges import BRIDGES

            yield from BRIDGES[name]


mcp = Server(DEFAULT)
