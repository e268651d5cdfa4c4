"""Django's own views, which were written for browsers: their forms are on their pages."""

from collections.abc import Iterator
from functools import cached_property

from django import forms
from django.views.generic.base import TemplateResponseMixin
from django.views.generic.edit import BaseCreateView, BaseUpdateView, FormMixin, ModelFormMixin
from django.views.generic.list import MultipleObjectMixin

from mcp_app.functions.hints import is_a
from mcp_app.inputs.form_schemas import blank_form
from mcp_app.views.adapters.base import Adapter
from mcp_app.views.adapters.filters import filter_arguments
from mcp_app.views.arguments import Argument, InputsArgument
from mcp_app.views.call.visit import Visit
from mcp_app.views.routes import Route, routes_named
from mcp_app.views.source import Syntax, is_framework

INPUTS_SCHEMA = {
    "type": "object",
    "description": "Other inputs of the form, by the names that its page shows in [brackets]. "
    "To add a row to a formset, use the next row number in the names.",
}
PAGE_SCHEMA = {"type": "integer", "minimum": 1, "description": "The page of the list."}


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
        if not self.has_body:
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
        shows_form = self.can_get and not self.is_json and self.shows_form
        return self.method == "POST" and bool(self.page_routes or shows_form)

    @property
    def shows_form(self) -> bool:
        """Whether a GET is sure to show the form, and not to do what a POST does."""
        view, source = self.instance, self.source
        has_forms = self.form_class or source.has_forms
        if view:
            if view.get == view.post or "post" in Syntax(view.get).called:
                return False
            names_form = getattr(view, "form_class", None) not in (None, forms.Form)
            is_page = isinstance(view, TemplateResponseMixin)
            hooks = (getattr(view, name, None) for name in ("post", "get_form", "get_form_class"))
            return bool(has_forms or names_form or (is_page and not all(map(is_framework, hooks))))
        if hasattr(self.view, "model_admin") or "as_view" in source.called:
            return True
        return bool(has_forms or self.saved_as) and source.tells_methods_apart

    @property
    def has_only_its_form(self) -> bool:
        """Whether the fields of ``form_class`` are all that the view takes."""
        if not self.form_class or blank_form(self.form_class) is None or self.page_routes:
            return False
        source = self.source
        if self.instance:  # Django validates that form.
            return is_framework(self.handler) and "is_valid" not in source.called
        return source.called.count("is_valid") < 2 and not source.has_formsets

    def get_own_arguments(self) -> Iterator[Argument]:
        view = self.instance
        has_inputs = self.has_page and not self.is_json and not self.has_only_its_form
        if has_inputs and "params" not in self.options:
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

    def prepare(self, visit: Visit) -> None:
        if self.has_page:
            visit.fill_in_from_page(self.page_routes)
