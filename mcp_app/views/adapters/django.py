"""Django's own views, which were written for browsers: their forms are on their pages."""

from collections.abc import Iterator
from functools import cached_property

from django import forms
from django.views.generic.base import TemplateResponseMixin
from django.views.generic.edit import (
    BaseCreateView,
    BaseUpdateView,
    FormMixin,
    ModelFormMixin,
)
from django.views.generic.list import MultipleObjectMixin

from mcp_app.functions.hints import is_a
from mcp_app.inputs.form_schemas import blank_form
from mcp_app.views.adapters.base import Adapter
from mcp_app.views.adapters.filters import filter_arguments
from mcp_app.views.arguments import Argument, InputsArgument
from mcp_app.views.call.visit import Visit
from mcp_app.views.parameters import path_arguments
from mcp_app.views.routes import Route, locate, routes_named
from mcp_app.views.source import Syntax, is_framework


class DjangoAdapter(Adapter):
    @cached_property
    def form_class(self) -> type[forms.BaseForm] | None:
        if "form" in self.options:
            return self.options["form"]
        view = self.instance
        own = getattr(view, "form_class", None)
        is_list = isinstance(view, MultipleObjectMixin) and not isinstance(view, FormMixin)
        if is_list and is_a(own, forms.BaseForm) and not self.has_formsets:
            return own if self.method == "GET" else None  # A list's form is its search.
        if not self.has_body:
            return None
        if own and own is not forms.Form:
            # It may also be a formset, a factory, or the form of each row of a formset.
            is_one_form = is_a(own, forms.BaseForm) and not hasattr(view, "construct_formset")
            return own if is_one_form else None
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
    def has_formsets(self) -> bool:
        names = " ".join([*self.source.called, *dir(self.instance)]).lower()
        return bool(
            hasattr(self.view, "model_admin")
            or "formset" in names
            or "inlines" in names
            or self.source.classes(forms.BaseFormSet)
            or is_a(getattr(self.instance, "form_class", None), forms.BaseFormSet)
        )

    @cached_property
    def page_routes(self) -> list[Route]:
        return self.narrow(routes_named(self.options["page"])) if "page" in self.options else []

    @cached_property
    def has_page(self) -> bool:
        return self.method == "POST" and bool(
            self.page_routes or (self.can_get and self.shows_form)
        )

    @property
    def shows_form(self) -> bool:
        """Whether a GET is sure to show the form, and not to do what a POST does."""
        view, source = self.instance, self.source
        names_forms = source.classes(forms.BaseForm) or "is_valid" in source.called
        has_forms = self.form_class or self.has_formsets or names_forms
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

    def get_own_arguments(self) -> Iterator[Argument]:
        view = self.instance
        is_form_known = self.form_class and blank_form(self.form_class) is not None
        posts_by_hand = view and not is_framework(self.handler)
        is_all_known = is_form_known and not (
            self.has_formsets or self.page_routes or posts_by_hand
        )
        if self.has_page and not self.is_json and not is_all_known and "params" not in self.options:
            yield InputsArgument()
        if self.method != "GET":
            return
        yield from filter_arguments(view, self.model)
        # Any other key that the code looks up might make a GET act, so it must be declared.
        names = self.source.page_keys
        if isinstance(view, MultipleObjectMixin) and (
            view.paginate_by or not is_framework(view.get_paginate_by)
        ):
            names.append(view.page_kwarg)
        schema = {"type": "integer", "minimum": 1, "description": "The page of the list."}
        yield from (Argument(name=name, place="query", schema=schema) for name in names)

    def prepare(self, visit: Visit) -> None:
        if self.page_routes and self.has_page:
            groups = {each.name for each in path_arguments(self.page_routes, self.handler).values()}
            values = {
                name: value for name, value in visit.submission.path.items() if name in groups
            }
            visit.fill_in_from_page(locate(self.page_routes, values, visit.urlconf))
        elif self.has_page and not self.is_json:
            visit.fill_in_from_page(None)
