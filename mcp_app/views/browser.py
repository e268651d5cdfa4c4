"""Views that were written for browsers, whose forms must be found in their code or their pages."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from django import forms
from django.views.generic.base import TemplateResponseMixin
from django.views.generic.edit import (
    BaseCreateView,
    BaseUpdateView,
    FormMixin,
    ModelFormMixin,
    ProcessFormView,
)
from django.views.generic.list import MultipleObjectMixin

from mcp_app.functions.hints import is_a
from mcp_app.inputs.form_schemas import fields_of
from mcp_app.views import sources
from mcp_app.views.arguments import Argument, InputsArgument
from mcp_app.views.endpoints import Endpoint
from mcp_app.views.filters import filter_arguments
from mcp_app.views.routes import Route, routes_named
from mcp_app.views.sources import is_framework

if TYPE_CHECKING:
    from mcp_app.views.visits import Visit


class BrowserEndpoint(Endpoint):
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
        named = sources.classes_in(self.source, forms.BaseForm)
        return named[0] if len(named) == 1 else None

    @property
    def is_partial(self) -> bool:
        """Whether the form edits something, so that no field has to be given."""
        if isinstance(self.instance, BaseCreateView | BaseUpdateView):
            guess = isinstance(self.instance, BaseUpdateView)
        else:
            guess = "instance" in sources.constants_in(self.source)
        return self.options.get("partial", guess)

    @property
    def is_prefilled(self) -> bool:
        has_initial = not is_framework(getattr(self.instance, "get_initial", None))
        return has_initial or "initial" in sources.constants_in(self.source)

    def get_own_arguments(self) -> Iterator[Argument]:
        view = self.instance
        is_all_known = self.form_class and not (self.has_formsets or self.page_routes)
        if self.has_page and not self.is_json and not is_all_known and "params" not in self.options:
            yield InputsArgument()
        if self.method != "GET":
            return
        yield from filter_arguments(view, self.model)
        # Any other key that the code looks up might make a GET act, so it must be declared.
        names = sources.page_lookups(self.code)
        if isinstance(view, MultipleObjectMixin) and (
            view.paginate_by or not is_framework(view.get_paginate_by)
        ):
            names.append(view.page_kwarg)
        schema = {"type": "integer", "minimum": 1, "description": "The page of the list."}
        yield from (Argument(name=name, place="query", schema=schema) for name in names)

    def fill_in(self, visit: "Visit") -> None:
        """Open the form's page first, as a browser does, if only the page has what was omitted."""
        if not self.has_page:
            return
        given = {argument.name for argument in visit.submission.given.values()}
        is_complete = self.form_class is not None and self.field_names <= given
        is_known = is_complete or self.binds_initial
        if not is_known or self.has_unknown_inputs or visit.submission.inputs:
            visit.fill_in_from_page(self.page_routes)

    @cached_property
    def page_routes(self) -> list[Route]:
        return routes_named(self.options["page"]) if "page" in self.options else []

    @property
    def has_page(self) -> bool:
        return self.method == "POST" and bool(self.page_routes or self.shows_form)

    @cached_property
    def has_unknown_inputs(self) -> bool:
        """Whether the view may read more than the fields of its form."""
        saves_by_hand = self.is_partial and "def form_valid" in self.code
        return bool(self.has_formsets or self.page_routes or self.read_by_hand or saves_by_hand)

    @cached_property
    def field_names(self) -> set[str]:
        return set(fields_of(self.form_class)) if self.form_class else set()

    @cached_property
    def shows_form(self) -> bool:
        """Whether a GET is sure to show the form, and not to do what a POST does."""
        if not self.can_get:
            return False
        has_forms = self.form_class or sources.classes_in(self.source, forms.BaseForm)
        names_form = getattr(self.instance, "form_class", None) not in (None, forms.Form)
        if self.is_admin_page or names_form or (self.instance and (has_forms or self.has_formsets)):
            return True
        if self.instance:
            return isinstance(self.instance, TemplateResponseMixin) and bool(self.read_by_hand)
        if ".as_view(" in self.code and sources.classes_in(self.source, ProcessFormView):
            return True
        if not (has_forms or self.has_formsets or self.read_by_hand):
            return False
        names, constants = sources.names_in(self.source), sources.constants_in(self.source)
        asks_method = "method" in names and not constants.isdisjoint(["GET", "POST"])
        return asks_method or "POST or None" in self.code

    @property
    def is_admin_page(self) -> bool:
        return hasattr(self.view, "model_admin")

    @cached_property
    def binds_initial(self) -> bool:
        """Whether the submitted form is given the same initial values as the one shown."""
        if isinstance(self.instance, FormMixin):
            return True
        is_model_form = issubclass(self.form_class or object, forms.BaseModelForm)
        return is_model_form and "initial" not in sources.constants_in(self.source)

    @cached_property
    def has_formsets(self) -> bool:
        names = " ".join([*sources.names_in(self.source), *dir(self.instance)])
        return bool(
            self.is_admin_page
            or re.search("formset|inlines", names, re.IGNORECASE)
            or sources.classes_in(self.source, forms.BaseFormSet)
            or is_a(getattr(self.instance, "form_class", None), forms.BaseFormSet)
        )
