"""Django's own views, which were written for browsers: their forms are on their pages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from json import JSONDecodeError

from django import forms
from django.contrib import messages
from django.views.generic.base import TemplateResponseMixin
from django.views.generic.edit import BaseCreateView, BaseUpdateView, FormMixin, ModelFormMixin
from django.views.generic.list import MultipleObjectMixin

from mcp_app.exceptions import ToolError
from mcp_app.functions.hints import is_a
from mcp_app.inputs.form_schemas import blank_form
from mcp_app.views.adapters.base import Adapter
from mcp_app.views.adapters.filters import filter_arguments
from mcp_app.views.arguments import Argument, InputsArgument
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.call.results import has_good_news
from mcp_app.views.call.visit import Visit
from mcp_app.views.routes import Route, routes_named
from mcp_app.views.source import Syntax, is_framework

INPUTS_SCHEMA = {
    "type": "object",
    "description": "Other inputs of the form, by the names that its page shows in [brackets]. "
    "To add a row to a formset, use the next row number in the names.",
}
PAGE_SCHEMA = {"type": "integer", "minimum": 1, "description": "The page of the list."}
NOT_A_FORM = "The view was sent a form, and read the raw body. If it takes JSON, declare json=True."


class DjangoAdapter(Adapter):
    @cached_property
    def form_class(self) -> type[forms.BaseForm] | None:
        view = self.instance
        own = getattr(view, "form_class", None)
        if "form" in self.options or hasattr(view, "construct_formset"):  # Its form is each row's.
            return super().form_class
        is_list = isinstance(view, MultipleObjectMixin) and not isinstance(view, FormMixin)
        if is_list and is_a(own, forms.BaseForm):
            return own if self.method == "GET" else None  # A list's form is its search.
        if self.method in ("GET", "DELETE"):
            return None
        if own and own is not forms.Form:
            return own if is_a(own, forms.BaseForm) else None  # It may be a formset or a factory.
        if isinstance(view, ModelFormMixin) and view.fields and self.model:
            return forms.modelform_factory(self.model, fields=view.fields)
        named = self.source.classes(forms.BaseForm)
        return named[0] if len(named) == 1 else None

    @property
    def is_partial(self) -> bool:
        if isinstance(self.instance, BaseCreateView | BaseUpdateView):
            return self.options.get("partial", isinstance(self.instance, BaseUpdateView))
        return self.options.get("partial", self.source.passes("instance"))

    @property
    def edits(self) -> bool:
        return bool(super().edits or self.has_page or self.form_class)

    @cached_property
    def page_routes(self) -> list[Route]:
        return self.narrow(routes_named(self.options["page"])) if "page" in self.options else []

    @cached_property
    def has_page(self) -> bool:
        if self.method != "POST":
            return False
        return bool(self.page_routes) or (self.can_get and not self.is_json and self.shows_form)

    @property
    def validates(self) -> bool:
        named = self.source.classes(forms.BaseForm | forms.BaseFormSet)
        return bool(named) or "is_valid" in self.source.called

    @property
    def shows_form(self) -> bool:
        """Whether a GET is sure to show the form, and not to do what a POST does."""
        view, source = self.instance, self.source
        has_forms = self.form_class or self.validates
        if hasattr(view, "get"):
            calls = Syntax(view.get).called
            if view.get == view.post or "post" in calls:
                return False
            names_form = getattr(view, "form_class", None) not in (None, forms.Form)
            renders = is_framework(view.get) or calls & {"render", "render_to_response", "super"}
            is_page = renders and isinstance(view, TemplateResponseMixin)
            hooks = (getattr(view, name, None) for name in ("post", "get_form", "get_form_class"))
            return bool(has_forms or names_form or (is_page and not all(map(is_framework, hooks))))
        if hasattr(self.view, "model_admin") or "as_view" in source.called:
            return True
        return bool(has_forms or self.saved_as) and source.tells_methods_apart

    def get_own_arguments(self) -> Iterator[Argument]:
        view = self.instance
        if self.has_page and not self.is_json and "params" not in self.options:
            is_stock = view and not (self.source.functions or self.page_routes)
            if not (is_stock and self.form_class and blank_form(self.form_class) is not None):
                yield InputsArgument("inputs", "inputs", INPUTS_SCHEMA)
        if self.method != "GET":
            return
        yield from filter_arguments(view, self.model)
        # Any other key that the code looks up might make a GET act, so it must be declared.
        yield from (Argument(name, "query", PAGE_SCHEMA) for name in self.source.page_keys)
        if isinstance(view, MultipleObjectMixin) and (
            view.paginate_by or not is_framework(view.get_paginate_by)
        ):
            yield Argument(view.page_kwarg, "query", PAGE_SCHEMA)

    def get_lookup_arguments(self) -> Iterator[Argument]:
        """Where there is a page, it decides which of these a caller may set."""
        if not self.has_page:
            yield from super().get_lookup_arguments()
        elif not (self.validates or self.page_routes):
            yield from (replace(each, place="inputs") for each in super().get_lookup_arguments())

    def prepare(self, visit: Visit) -> None:
        if self.has_page:
            visit.fill_in_from_page(
                self.page_routes, [] if self.validates else self.source.body_keys
            )

    def check_answer(self, visit: Visit, request: ViewRequest) -> None:
        is_guess = not (self.is_json or "json" in self.options or self.source.reads("body"))
        if is_guess and visit.forms.given and request.has_read_raw_body:
            if isinstance(request.exception, JSONDecodeError):
                raise ToolError(NOT_A_FORM)
            messages.warning(request, NOT_A_FORM)
        super().check_answer(visit, request)
        if not (visit.call.guard.writes or has_good_news(request)):
            self.check_buttons(visit, request)

    def check_buttons(self, visit: Visit, request: ViewRequest) -> None:
        """A browser presses one of several buttons, and a view may do nothing without that."""
        buttons, sent = visit.forms.page.buttons, visit.submission.body.keys()
        named = [pair for each in buttons for pair in each.items()]
        if any(each.keys() <= sent for each in buttons) or visit.missed.isdisjoint(dict(named)):
            return
        lines = " or ".join(f'data={{"{name}": "{value}"}}' for name, (value,) in named)
        text = f"No button was pressed, and no row was saved. To press one, declare {lines}."
        for_rows = all(isinstance(each, forms.BaseModelForm) for each in visit.forms.lone_forms)
        if for_rows and (self.validates or self.form_class or not self.saved_as):
            raise ToolError(text)
        messages.warning(request, text)  # Its work may be to send mail.
