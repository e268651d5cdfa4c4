"""A ``ModelAdmin`` action as a tool: the POST that the change list's "Go" button sends."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import NotFound, ToolError, did_you_mean, quote
from mcp_app.inputs.form_schemas import fields_of, key_schema
from mcp_app.inputs.schema import invalid_arguments
from mcp_app.runtime.request import MCPRequest
from mcp_app.views import sources
from mcp_app.views.arguments import Argument, Submission, field_arguments
from mcp_app.views.declarations import (
    DeclarationError,
    Misdeclared,
    check_options,
    check_types,
    split_options,
)
from mcp_app.views.endpoints import Endpoint
from mcp_app.views.options import ViewOptions
from mcp_app.views.routes import routes_named
from mcp_app.views.tools import ViewTool

SELECTION = "_selected_action"
MAX_SELECTION = 900  # Under Django's default limit on the fields in a request.


def admin_action_tools(model: Any, action: Any, **options: Any) -> Iterable[Tool]:
    action = getattr(action, "__name__", action)
    name = options.pop("name", f"{model._meta.app_label}_{model._meta.model_name}_{action}")
    try:
        check_options(
            options, ViewOptions.__annotations__.keys() - {"method", "json", "page"} | {"site"}
        )
        model_admin = find_model_admin(model, options.pop("site", None))
        request_options, tool_options = split_options({"destructive": True} | options)
        endpoint = make_endpoint(model_admin, action, request_options)
        check_types(endpoint)
    except DeclarationError as problem:
        return [Misdeclared(name=name, problem=problem)]
    source = endpoint.function
    return [ActionTool(name=name, **tool_options, endpoint=endpoint, source=source, action=action)]


def make_endpoint(model_admin: Any, action: str, options: Any) -> "ActionEndpoint":
    function = find_action(model_admin, action)
    site, model = model_admin.admin_site, model_admin.opts
    routes = routes_named(f"{site.name}:{model.app_label}_{model.model_name}_changelist")
    if not routes:
        hint = 'Add path("admin/", admin.site.urls) to the URLconf.'
        raise DeclarationError("E305", "The model's admin site has no URLs.", hint)
    data = {**options.get("data", {}), "action": action, "index": "0"}
    if action == "delete_selected":
        data["post"] = "yes"  # It asks "Are you sure?", as clients do for a destructive tool.
    options |= {"method": "POST", "data": data}
    return ActionEndpoint(routes[0].view, routes, options, model_admin, function)


def find_model_admin(model: Any, site: Any) -> Any:
    if apps.is_installed("django.contrib.admin"):
        from django.contrib import admin  # The admin is optional.

        site = site or admin.site
        if site.is_registered(model):
            return site.get_model_admin(model)
    hint = "Register it, or pass site= with the AdminSite that has it."
    raise DeclarationError("E305", f"{model._meta.label} is not registered with the admin.", hint)


def find_action(model_admin: Any, name: str) -> Any:
    actions = dict(model_admin.admin_site.actions)
    for action in model_admin.actions or ():
        if callable(action):
            actions[action.__name__] = action
        else:
            own = getattr(type(model_admin), action, None)
            actions[action] = own or model_admin.admin_site.get_action(action)
    if name in actions and model_admin.actions is not None:
        return actions[name]
    if hasattr(model_admin, name) and "get_actions" in vars(type(model_admin)):
        return getattr(model_admin, name)
    hint = f"Add it to the ModelAdmin's actions.{did_you_mean(name, actions)}"
    raise DeclarationError("E305", f"{model_admin} has no action {name!r}.", hint)


@dataclass(frozen=True)
class ActionEndpoint(Endpoint):
    model_admin: Any
    function: Any

    @cached_property
    def code(self) -> str:
        return sources.text_of(self.function)

    @cached_property
    def query_params(self) -> set[str]:
        return set()  # The change list would take them for filters.

    @property
    def docstring(self) -> str:
        options = self.model_admin.opts
        names = {key: getattr(options, key) for key in ("verbose_name", "verbose_name_plural")}
        label = getattr(
            self.function, "short_description", self.function.__name__.replace("_", " ")
        )
        is_stock = self.function.__module__.startswith("django.")
        return (not is_stock and inspect.getdoc(self.function)) or str(label) % names

    def get_own_arguments(self) -> Iterator[Argument]:
        items = key_schema(self.model_admin.model._default_manager)
        schema = {"type": "array", "items": items, "minItems": 1, "maxItems": MAX_SELECTION}
        yield Argument(name="pks", place="body", schema=schema, required=True)
        fields = fields_of(self.model_admin.action_form)
        extra = {name: fields[name] for name in fields if name not in ("action", "select_across")}
        yield from field_arguments(extra, "body")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ActionTool(ViewTool):
    endpoint: ActionEndpoint
    action: str

    def admits(self, request: MCPRequest) -> bool:
        model_admin = self.endpoint.model_admin
        return bool(
            model_admin.admin_site.has_permission(request)
            and model_admin.has_view_or_change_permission(request)
            and self.action in model_admin.get_actions(request)
        )

    def read_arguments(self, call: Call) -> Submission:
        submission = super().read_arguments(call)
        keys = submission.body.pop("pks", [])
        keys = keys if isinstance(keys, list) else [keys]
        if not 0 < len(keys) <= MAX_SELECTION:
            raise ToolError(f"Give 'pks' as a list of 1 to {MAX_SELECTION} primary keys.")
        key_field = self.endpoint.model_admin.opts.pk
        try:
            keys = submission.body[SELECTION] = [key_field.to_python(str(key)) for key in keys]
            for key in keys:
                if isinstance(key, int):  # SQLite raises for one past its range.
                    key_field.run_validators(key)
        except ValidationError as error:
            raise invalid_arguments({"pks": error.messages}) from None
        return submission

    def run(self, call: Call) -> Result:
        visit = self.plan_visit(call)
        changelist = visit.match.func

        @wraps(changelist)
        def view(request: HttpRequest, **kwargs: Any) -> Any:
            self.check_selection(request, visit.submission.body[SELECTION])
            return changelist(request, **kwargs)

        visit.match.func = view
        result, response = visit.make(), visit.response
        asks_again = SELECTION.encode() in getattr(response, "content", b"")
        if response.status_code == 200 and (asks_again or self.action == "delete_selected"):
            raise ToolError(f"The action was not carried out. The admin says:\n\n{result.text}")
        return result

    def check_selection(self, request: HttpRequest, keys: list[Any]) -> None:
        """The admin skips rows that its list lacks, and would report success all the same."""
        model_admin = self.endpoint.model_admin
        rows = model_admin.get_changelist_instance(request).queryset.filter(pk__in=keys)
        found = set(rows.values_list("pk", flat=True))
        if missing := [str(key) for key in keys if key not in found]:
            noun = model_admin.opts.verbose_name
            raise NotFound(f"Nothing was done: found no {noun} for {quote(', '.join(missing))}.")
