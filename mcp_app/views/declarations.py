"""From ``mcp.view()`` and ``mcp.views()`` to tools. Nothing here runs until a gate is built."""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from django.core import checks
from django.forms import BaseForm

from mcp_app.core.components import Tool, ToolOptions
from mcp_app.exceptions import did_you_mean
from mcp_app.functions.hints import is_a
from mcp_app.runtime.request import MCPRequest
from mcp_app.views import routes as urlconf
from mcp_app.views import wrappers
from mcp_app.views.adapters import adapter_for
from mcp_app.views.adapters.admin import ActionAdapter
from mcp_app.views.adapters.base import METHODS, Adapter
from mcp_app.views.options import DeclarationError, NamespaceOptions, ViewOptions
from mcp_app.views.parameters import has_schema, parameters_of
from mcp_app.views.routes import Route
from mcp_app.views.tools import ViewTool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Misdeclared(Tool):
    """Stands in for a wrong declaration, which the system checks report and nobody can call."""

    problem: DeclarationError

    @property
    def is_misdeclared(self) -> bool:
        return True

    def is_available(self, request: MCPRequest) -> bool:
        return False

    def check(self) -> Iterable[checks.CheckMessage]:
        problem = self.problem
        yield checks.Error(str(problem), hint=problem.hint, obj=self, id=f"mcp_app.{problem.id}")


def view_tools(target: Any, **options: Any) -> Iterable[Tool]:
    """Return the tool for a URL name or a view; for a view set, one for each of its routes."""
    name = tool_name(target if isinstance(target, str) else getattr(target, "__name__", "view"))
    try:
        check_options(options, ViewOptions.__annotations__)
        routes = routes_for(target)
        if adapter_for(target).is_view_set(target):
            return view_set_tools(routes, options)
        view = routes[-1].view if routes else view_for(target)
        return [make_tool(name, adapter_for(view)(view, routes, cast(ViewOptions, options)))]
    except DeclarationError as problem:
        return [Misdeclared(name=options.get("name", name), problem=problem)]


def namespace_tools(namespace: str, **options: Any) -> Iterable[Tool]:
    """Return a tool, switched off, for each named URL in a namespace and each chosen method."""
    try:
        check_options(options, NamespaceOptions.__annotations__.keys() - {"name"})
        routes = urlconf.routes_in(namespace)
        if not routes:
            known = {route.namespace for route in urlconf.all_routes()}
            raise DeclarationError(
                "E301",
                f"There is no URL namespace {namespace!r}.",
                f"Give the app_name of an included URLconf.{did_you_mean(namespace, known)}",
            )
        methods = as_list(options.pop("methods", "GET"))
        routes = without(routes, set(as_list(options.pop("exclude", ()))))
        return list(route_tools(routes, methods, {"enabled": False} | options))
    except DeclarationError as problem:
        return [Misdeclared(name=tool_name(namespace), problem=problem)]


def admin_action_tools(model: Any, action: Any, **options: Any) -> Iterable[Tool]:
    """Return the tool for an action of a model's ``ModelAdmin``."""
    action = getattr(action, "__name__", action)
    name = f"{model._meta.app_label}_{model._meta.model_name}_{action}"
    site = options.pop("site", None)
    try:
        check_options(options, ViewOptions.__annotations__.keys() - {"method", "json", "page"})
        adapter = ActionAdapter.find(model, action, site, cast(ViewOptions, options))
        return [make_tool(name, adapter)]
    except DeclarationError as problem:
        return [Misdeclared(name=options.get("name", name), problem=problem)]


def without(routes: list[Route], excluded: set[str]) -> list[Route]:
    known = {name for route in routes for name in (route.name, route.leaf.name) if name}
    for name in sorted(excluded - known):
        hint = f"Give the name of one of its URLs.{did_you_mean(name, known)}"
        raise DeclarationError("E301", f"The namespace has no {name!r} to exclude.", hint)
    return [route for route in routes if excluded.isdisjoint([route.name, route.leaf.name])]


def as_list(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def tool_name(text: str) -> str:
    """Spell a URL name or a class name as ``shop_order_detail``."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", text)
    return re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")


def check_options(options: Mapping[str, Any], known: Iterable[str]) -> None:
    for name in options.keys() - set(known):
        hint = f"Remove it.{did_you_mean(name, known)}"
        raise DeclarationError("E302", f"{name!r} is not an option here.", hint)
    if not is_a(options.get("form", BaseForm), BaseForm):
        raise DeclarationError("E302", "'form' is not a form class.", "Pass form=YourForm.")
    for name, example in (("params", "str"), ("data", '"1"')):
        if not isinstance(options.get(name, {}), Mapping):
            hint = f'Pass {name}={{"q": {example}}}.'
            raise DeclarationError("E302", f"{name!r} is not a dictionary.", hint)
    headers = options.get("headers", {})
    if not (isinstance(headers, Mapping) or callable(headers)):
        hint = "Pass a dictionary, or a function of the request that returns one."
        raise DeclarationError("E302", "'headers' is not a dictionary.", hint)


def check_types(adapter: Adapter) -> None:
    types = dict(adapter.options.get("params", {}))
    if not adapter.routes:
        types |= {name: each.annotation for name, each in parameters_of(adapter.handler).items()}
    for name, annotation in types.items():
        if annotation is not inspect.Parameter.empty and not has_schema(annotation):
            hint = "Use a type such as str, int, date, Decimal, an enum, or a list of one."
            raise DeclarationError("E306", f"No schema can be made for {name!r}.", hint)


def check_routes(adapter: Adapter) -> None:
    routes = routes_for(adapter.options["page"]) if "page" in adapter.options else []
    if not all(route.shapes for route in adapter.routes + routes):
        hint = "Move the '|' in its pattern into a named group, or split the pattern in two."
        raise DeclarationError("E304", "No URL can be made from the view's pattern.", hint)
    if not routes:
        return
    known = {argument.name for argument in adapter.get_path_arguments().values()}
    needed = frozenset.intersection(*[groups for route in routes for groups in route.shapes])
    for name in sorted(needed - known):
        hint = "Name a page whose URL arguments the view's URL has too."
        raise DeclarationError("E304", f"The page's URL needs {name!r}.", hint)


def routes_for(target: Any) -> list[Route]:
    if not isinstance(target, str):
        layers = ((each, adapter_for(each.view).layers_at(each)) for each in urlconf.all_routes())
        return urlconf.without_suffixes([r for r, found in layers if id(target) in map(id, found)])
    routes = urlconf.routes_named(target)
    if not routes:
        known = {route.name for route in urlconf.all_routes()}
        hint = f"Give a name as reverse() takes it.{did_you_mean(target, known)}"
        raise DeclarationError("E301", f"There is no URL named {target!r}.", hint)
    return adapter_for(routes[-1].view).narrow(routes)


def view_for(target: Any) -> Any:
    if not callable(target) or (inspect.isclass(target) and not hasattr(target, "as_view")):
        hint = "Give a URL name, a view function or a class-based view."
        raise DeclarationError("E301", f"{target!r} is not a view.", hint)
    view = wrappers.as_published(target)
    return view.as_view() if hasattr(view, "as_view") else view


def make_tool(name: str, adapter: Adapter) -> ViewTool:
    method, options = adapter.method, adapter.options
    if method not in adapter.methods:
        hint = f"Pass method= with one of {', '.join(adapter.methods or METHODS)}."
        raise DeclarationError("E303", f"The view does not accept {method}.", hint)
    check_types(adapter)
    check_routes(adapter)
    hints: dict[str, Any] = {
        "name": name,
        "atomic": False,  # A view has the transactions that it has in a browser.
        "read_only": method == "GET",
        "refuses_writes": options.get("read_only", False),
        # A POST can do anything, unless it is known only to add.
        "destructive": None if method == "GET" else not adapter.only_adds,
        "idempotent": method in ("GET", "PUT", "DELETE"),
    }
    hints |= {key: value for key, value in options.items() if key in ToolOptions.__annotations__}
    return ViewTool(**hints, adapter=adapter, source=adapter.definition)


def view_set_tools(routes: list[Route], options: Any) -> list[Tool]:
    if not routes or "name" in options:
        hint = "Register it with a router, and declare a route by its URL name to rename it."
        raise DeclarationError("E301", "A view set's tools are named after its URLs.", hint)
    return list(route_tools(routes, [options.pop("method", "GET")], options))


def route_tools(routes: list[Route], methods: list[str], options: Any) -> Iterator[Tool]:
    methods = [method.upper() for method in methods]
    for method in methods:
        if method not in METHODS:
            hint = f"Choose from {', '.join(METHODS)}."
            raise DeclarationError("E303", f"{method!r} is not a method that a tool can use.", hint)
    named: dict[str, list[Route]] = {}
    for route in routes:
        if route.name and route.shapes:
            named.setdefault(route.name, []).append(route)
    for name, group in named.items():
        group = adapter_for(group[-1].view).narrow(urlconf.without_suffixes(group))
        adapter = adapter_for(group[-1].view)(group[-1].view, group, options)
        for method in [each for each in adapter.evident_methods if each in methods]:
            suffix = "" if method == "GET" or adapter.methods == [method] else f"_{method.lower()}"
            chosen = replace(adapter, options=options | {"method": method})
            yield make_tool(tool_name(name) + suffix, chosen)
