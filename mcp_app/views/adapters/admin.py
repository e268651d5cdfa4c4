"""A ``ModelAdmin`` action: the POST that the change list's "Go" button sends."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from typing import Any, Self
from urllib.parse import parse_qs, urljoin, urlsplit

from django import forms
from django.apps import apps
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import QueryDict

from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import NotFound, ToolError, did_you_mean, quote
from mcp_app.inputs.form_data import field_data
from mcp_app.inputs.form_schemas import fields_of, key_schema
from mcp_app.runtime.request import MCPRequest
from mcp_app.views.adapters.base import Adapter
from mcp_app.views.arguments import Argument, Submission, field_arguments
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.call.results import Content, has_good_news
from mcp_app.views.call.visit import Visit
from mcp_app.views.options import DeclarationError, ViewOptions
from mcp_app.views.routes import routes_named
from mcp_app.views.source import is_framework

SELECTION = "_selected_action"
MAX_SELECTION = 900  # Under Django's default limit on the fields in a request.
LEADS_ON = "No row was saved. The action leads to another page, which may be its next step."


def read_keys(key: Any, value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not 0 < len(values) <= MAX_SELECTION:
        raise ValueError(f"Give a list of 1 to {MAX_SELECTION} primary keys.")
    try:
        keys = [key.to_python(str(each)) for each in values]
        for each in keys:
            if isinstance(each, int):  # SQLite raises for one past its range.
                key.run_validators(each)
    except ValidationError as error:
        raise ValueError(" ".join(error.messages)) from None
    return keys


class Redirected(Exception):
    """The change list wants this query, as one does that starts out with a filter."""


@dataclass(frozen=True)
class ActionAdapter(Adapter):
    model_admin: Any
    action: str

    @classmethod
    def find(cls, model: Any, action: str, site: Any, options: ViewOptions) -> Self:
        if apps.is_installed("django.contrib.admin"):
            from django.contrib import admin  # The admin is optional.

            site = site or admin.site
        if not (site and site.is_registered(model)):
            hint = "Register it, or pass site= with the AdminSite that has it."
            message = f"{model._meta.label} is not registered with the admin."
            raise DeclarationError("E305", message, hint)
        name = f"{site.name}:{model._meta.app_label}_{model._meta.model_name}_changelist"
        if not (routes := routes_named(name)):
            hint = 'Add path("admin/", admin.site.urls) to the URLconf.'
            raise DeclarationError("E305", "The model's admin site has no URLs.", hint)
        data = {**options.get("data", {}), "action": action, "index": "0"}
        if action == "delete_selected":
            data["post"] = "yes"  # It asks "Are you sure?", as clients do for a destructive tool.
        options = options | {"method": "POST", "json": False, "data": data}
        return cls(routes[-1].view, routes[-1:], options, site.get_model_admin(model), action)

    @cached_property
    def definition(self) -> Any:
        model_admin, name = self.model_admin, self.action
        actions = dict(model_admin.admin_site.actions)
        for action in model_admin.actions or ():
            if callable(action):
                actions[action.__name__] = action
            else:
                own = getattr(type(model_admin), action, None)
                actions[action] = own or model_admin.admin_site.get_action(action)
        if name in actions and model_admin.actions is not None:
            return actions[name]
        if hasattr(model_admin, name) and not is_framework(model_admin.get_actions):
            return getattr(model_admin, name)
        hint = f"Add it to the ModelAdmin's actions.{did_you_mean(name, actions)}"
        raise DeclarationError("E305", f"{model_admin} has no action {name!r}.", hint)

    @property
    def docstring(self) -> str:
        options, function = self.model_admin.opts, self.definition
        names = {key: getattr(options, key) for key in ("verbose_name", "verbose_name_plural")}
        label = getattr(function, "short_description", function.__name__.replace("_", " "))
        return (not is_framework(function) and inspect.getdoc(function)) or str(label) % names

    @cached_property
    def query_params(self) -> set[str]:
        return set()  # The change list would take them for filters.

    def get_own_arguments(self) -> Iterator[Argument]:
        model = self.model_admin.model
        items = key_schema(model._default_manager)
        schema = {"type": "array", "items": items, "minItems": 1, "maxItems": MAX_SELECTION}
        yield Argument("pks", "body", schema, True, partial(read_keys, model._meta.pk))
        yield from field_arguments(self.action_fields, "body")

    @cached_property
    def action_fields(self) -> dict[str, forms.Field]:
        fields = fields_of(self.model_admin.action_form)
        return {name: fields[name] for name in fields if name not in ("action", "select_across")}

    def refusal(self, request: MCPRequest) -> str | None:
        model_admin = self.model_admin
        if not model_admin.admin_site.has_permission(request):
            return "may not use the admin" if request.user.is_staff else "is not staff"
        if not model_admin.has_view_or_change_permission(request):
            return f"may not view {model_admin.opts.verbose_name_plural} in the admin"
        return None if self.action in model_admin.get_actions(request) else "may not use the action"

    def run(self, call: Call, submission: Submission) -> Result:
        if "pks" not in submission.body:
            raise ToolError(f"Give 'pks' as a list of 1 to {MAX_SELECTION} primary keys.")
        submission.body[SELECTION] = submission.body.pop("pks")
        try:
            return super().run(call, submission)
        except Redirected as redirect:
            submission.query |= redirect.args[0]
            return super().run(call, submission)

    def prepare(self, visit: Visit) -> None:
        # An action reads the values of the list's form from the request itself.
        for name, field in self.action_fields.items():
            initial = field.initial() if callable(field.initial) else field.initial
            if initial not in (None, ""):
                with suppress(ValueError):
                    sent = field_data(field, name, field.prepare_value(initial))
                    visit.submission.body = sent | visit.submission.body
        visit.match.func = self.changelist_for(visit.submission.body[SELECTION])

    def changelist_for(self, keys: list[Any]) -> Any:
        """Return the change list's view, made to act on all of these rows or on none.

        The admin skips a row that its list lacks, and reports success all the same.
        """
        model_admin = self.model_admin

        def choose(request: Any, rows: Any, *, may_widen: bool = False) -> Any:
            found = set(rows.filter(pk__in=keys).values_list("pk", flat=True))
            if not (missing := [str(key) for key in keys if key not in found]):
                request.reached_action = True
                return rows
            if may_widen:
                return choose(request, self.unfiltered_rows(request))
            noun = model_admin.opts.verbose_name
            raise NotFound(f"Nothing was done: found no {noun} for {quote(', '.join(missing))}.")

        def response_action(request: Any, queryset: Any, **kwargs: Any) -> Any:
            rows = choose(request, queryset, may_widen=True)
            return model_admin.response_action(request, rows, **kwargs)

        @wraps(self.view)
        def view(request: Any, **kwargs: Any) -> Any:
            if getattr(self.view, "__wrapped__", None) != model_admin.changelist_view:
                # The URL has guards of its own, and only its own list is behind them.
                choose(request, model_admin.get_changelist_instance(request).queryset)
                return self.view(request, **kwargs)
            unfiltered = copy.copy(model_admin)
            unfiltered.response_action = response_action
            return model_admin.admin_site.admin_view(unfiltered.changelist_view)(request, **kwargs)

        return view

    def unfiltered_rows(self, request: Any) -> Any:
        """The list with no filter chosen. What a custom ``ChangeList`` hides stays hidden."""
        model_admin, request = copy.copy(self.model_admin), copy.copy(request)
        model_admin.get_list_filter, request.GET = lambda request: (), QueryDict()
        return model_admin.get_changelist_instance(request).queryset

    def check_answer(self, visit: Visit, request: ViewRequest) -> None:
        response, is_reached = request.response, hasattr(request, "reached_action")
        target = urlsplit(urljoin(request.path, response.get("Location", "")))
        is_filtered = target.path == request.path and target.query
        if is_filtered and not (is_reached or visit.submission.query):
            raise Redirected(parse_qs(target.query, keep_blank_values=True))
        super().check_answer(visit, request)
        asks_again = SELECTION.encode() in getattr(response, "content", b"")
        if "html" in response.get("Content-Type", "") and not visit.call.guard.writes:
            asks_again |= any(form.buttons for form in request.forms_for(visit.path))
        is_page = response.status_code == 200 and (asks_again or self.action == "delete_selected")
        if is_page or not is_reached:
            page = Content(request).as_markdown()[:2000]
            reason = f"says:\n\n{page}" if page else f"redirects to {response.get('Location')}."
            raise ToolError(f"The action was not carried out. The admin {reason}")
        if target.path != request.path and not (visit.call.guard.writes or has_good_news(request)):
            messages.warning(request, LEADS_ON)  # No error, since its work may be to send mail.
