"""What a Django view takes, read from its code. REST framework and Ninja refine this."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django import forms
from django.views.generic.base import TemplateResponseMixin
from django.views.generic.detail import SingleObjectMixin
from django.views.generic.edit import (
    BaseCreateView,
    BaseUpdateView,
    FormMixin,
    ModelFormMixin,
    ProcessFormView,
)
from django.views.generic.list import MultipleObjectMixin

from mcp_app import codec
from mcp_app.exceptions import ToolError
from mcp_app.form_schemas import fields_of, key_schema
from mcp_app.functions.hints import is_a
from mcp_app.views import wrappers
from mcp_app.views.arguments import (
    Argument,
    InputsArgument,
    Place,
    Submission,
    field_arguments,
    path_arguments,
    signature_arguments,
    typed_arguments,
)
from mcp_app.views.filters import filter_arguments
from mcp_app.views.forms import FormWatcher
from mcp_app.views.options import RequestOptions
from mcp_app.views.requests import Body, form_body, json_body
from mcp_app.views.routes import Route, routes_named

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
FRAMEWORKS = ("builtins", "typing", "abc", "django", "django_filters", "rest_framework")
POST_LOOKUP = re.compile(r"""\bPOST(?:\.get\(|\.getlist\(|\[)\s*["'](\w+)["']""")

# Fetches the call's URL, or else its form's page, with GET.
Fetch = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class Endpoint:
    """A view, the routes that lead to it if any do, and one way of asking it."""

    view: Any
    routes: list[Route]
    options: RequestOptions

    @cached_property
    def source(self) -> Any:
        return wrappers.innermost(self.view)

    @cached_property
    def targets(self) -> list[Route]:
        """The routes that a call may resolve to."""
        return self.routes

    @cached_property
    def instance(self) -> Any:
        """A class-based view as ``as_view()`` sets it up, to read attributes from."""
        for layer in wrappers.layers(self.view):
            variables = wrappers.closure(layer)
            if "initkwargs" in variables and inspect.isclass(variables.get("cls")):
                instance = object.__new__(variables["cls"])
                vars(instance).update(variables["initkwargs"])
                return instance
        return None

    @cached_property
    def methods(self) -> list[str]:
        """The methods that the view may accept."""
        allowed = [each for _, each in wrappers.django_decorators(self.view, "request_method_list")]
        if self.instance:
            names = self.instance.http_method_names
            allowed.append([name.upper() for name in names if hasattr(self.instance, name)])
        if isinstance(self.instance, ProcessFormView) and is_framework(self.instance.put):
            allowed.append(set(METHODS) - {"PUT"})  # It has put(), but never reads a PUT's body.
        return [method for method in METHODS if all(method in each for each in allowed)]

    @property
    def evident_methods(self) -> list[str]:
        """The methods that the view was written for. A bare function lets any through."""
        if len(self.methods) < len(METHODS) or self.instance:
            return self.methods
        named = {"GET", "POST"} | wrappers.constants_in(self.source)
        return [method for method in METHODS if method in named]

    @cached_property
    def method(self) -> str:
        """A view that can be read is only read, unless the declaration says otherwise."""
        default = self.methods[0] if len(self.methods) == 1 else "GET"
        return str(self.options.get("method", default)).upper()

    @property
    def handler(self) -> Any:
        return getattr(self.instance, self.method.lower()) if self.instance else self.source

    @property
    def can_get(self) -> bool:
        return "GET" in self.methods

    @property
    def only_adds(self) -> bool:
        return isinstance(self.instance, BaseCreateView)

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PUT", "PATCH")

    @property
    def is_json(self) -> bool:
        return self.options.get("json", self.method != "POST")

    @property
    def docstring(self) -> str:
        """The nearest docstring that the project wrote. Django's describe only Django."""
        owners = [self.handler, *getattr(self.source, "__mro__", [self.source])]
        texts = (each.__doc__ for each in owners if not is_framework(each))
        return inspect.cleandoc(next(filter(None, texts), ""))

    @property
    def model(self) -> Any:
        queryset = inspect.getattr_static(self.instance, "queryset", None)
        return getattr(queryset, "model", None) or getattr(self.instance, "model", None)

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
        named = wrappers.classes_in(self.source, forms.BaseForm)
        return named[0] if len(named) == 1 else None

    @property
    def is_partial(self) -> bool:
        """Whether the form edits something, so that no field has to be given."""
        if isinstance(self.instance, BaseCreateView | BaseUpdateView):
            guess = isinstance(self.instance, BaseUpdateView)
        else:
            guess = "instance" in wrappers.constants_in(self.source)
        return self.options.get("partial", guess)

    def get_path_arguments(self) -> dict[str, Argument]:
        if self.routes:
            return path_arguments(self.routes, self.handler)
        arguments = list(signature_arguments(self.handler))
        view = self.instance
        if isinstance(view, SingleObjectMixin) and not isinstance(view, BaseCreateView):
            key = view.pk_url_kwarg
            arguments.append(
                Argument(name=key, place="path", schema=self.key_schema, required=True)
            )
        return {argument.name: argument for argument in arguments}

    @property
    def key_schema(self) -> dict[str, Any]:
        return key_schema(self.model and self.model._default_manager)

    def get_declared_arguments(self) -> Iterator[Argument]:
        place: Place = "body" if self.has_body else "query"
        yield from typed_arguments(self.options.get("params", {}), place)
        if self.form_class:
            prefix = self.options.get("prefix", getattr(self.instance, "prefix", None))
            for argument in field_arguments(
                fields_of(self.form_class),
                place,
                prefix=prefix or self.form_class.prefix,
                partial=self.has_body and self.is_partial,
            ):
                yield replace(argument, is_json=self.has_body and self.is_json)

    def get_own_arguments(self) -> Iterator[Argument]:
        view = self.instance
        is_all_known = self.form_class and not (self.has_formsets or self.page_routes)
        if self.has_page and not self.is_json and not is_all_known and "params" not in self.options:
            yield InputsArgument()
        if self.method != "GET":
            return
        if getattr(view, "filterset_class", None) or getattr(view, "filterset_fields", None):
            yield from filter_arguments(view, self.model)
        if isinstance(view, MultipleObjectMixin) and (
            view.paginate_by or not is_framework(view.get_paginate_by)
        ):
            schema = {"type": "integer", "minimum": 1, "description": "The page of the list."}
            yield Argument(name=view.page_kwarg, place="query", schema=schema)

    def fill_in(self, submission: Submission, watcher: FormWatcher, fetch: Fetch) -> None:
        """Open the form's page first, as a browser does, if only the page has what was omitted."""
        if not self.has_page:
            return
        given = {argument.name for argument in submission.given.values()}
        is_complete = self.form_class is not None and self.field_names <= given
        if (is_complete or self.binds_initial) and not (
            self.has_unknown_inputs or submission.inputs
        ):
            return
        from mcp_app.views import pages  # Too heavy for a project's start-up.

        with fetch() as response:
            is_page = response.status_code == 200 and not response.streaming
            html = response.content.decode(response.charset, "replace") if is_page else ""
            found = (
                [] if self.is_json else pages.forms_in(html, watcher.request.path, submission.url)
            )
            if not found and self.page_routes:
                raise ToolError(
                    "The page with this form does not offer it to you. Check the arguments."
                )
            form = pages.choose(found, submission.inputs | submission.body)
            untouched = watcher.remember_page(form.hidden | form.visible)
        submission.body = untouched | form.read(submission.inputs) | submission.body

    @cached_property
    def page_routes(self) -> list[Route]:
        return routes_named(self.options["page"]) if "page" in self.options else []

    @property
    def has_page(self) -> bool:
        return self.method == "POST" and bool(self.page_routes or self.shows_form)

    @cached_property
    def code(self) -> str:
        return wrappers.text_of(self.source)

    @cached_property
    def read_by_hand(self) -> set[str]:
        """The names that the view is known to look up in ``request.POST`` itself."""
        return {*POST_LOOKUP.findall(self.code), *self.options.get("params", ())}

    @property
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
        has_forms = self.form_class or wrappers.classes_in(self.source, forms.BaseForm)
        names_form = getattr(self.instance, "form_class", None) not in (None, forms.Form)
        if self.is_admin_page or names_form or (self.instance and (has_forms or self.has_formsets)):
            return True
        if self.instance:
            return isinstance(self.instance, TemplateResponseMixin) and bool(self.read_by_hand)
        if ".as_view(" in self.code and wrappers.classes_in(self.source, ProcessFormView):
            return True
        if not (has_forms or self.has_formsets or self.read_by_hand):
            return False
        names, constants = wrappers.names_in(self.source), wrappers.constants_in(self.source)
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
        return is_model_form and "initial" not in wrappers.constants_in(self.source)

    @cached_property
    def has_formsets(self) -> bool:
        names = " ".join([*wrappers.names_in(self.source), *dir(self.instance)])
        return bool(
            self.is_admin_page
            or re.search("formset|inlines", names, re.IGNORECASE)
            or wrappers.classes_in(self.source, forms.BaseFormSet)
            or is_a(getattr(self.instance, "form_class", None), forms.BaseFormSet)
        )

    def keep_stored(self, names: list[str], submission: Submission, fetch: Fetch) -> None:
        """Complete a PUT, which replaces a whole record, with what a GET says the record holds."""
        if not names or self.options.get("partial") is False:
            return
        stored, status = {}, 405
        if self.can_get:
            with fetch() as response:
                status = response.status_code
                if status == 200 and "json" in response.get("Content-Type", ""):
                    stored = codec.decode(response.getvalue())
        unknown = [name for name in names if name not in stored]
        if unknown and status != 404:
            hint = ["Give this too, since its present value cannot be read."]
            message = "This replaces the whole record" + (
                "." if status in (200, 405) else f", and reading it gave HTTP {status}."
            )
            raise ToolError(message, fields=dict.fromkeys(unknown, hint))
        submission.body |= {name: stored[name] for name in names if name in stored}

    def encode(self, body: dict[str, Any]) -> Body:
        return json_body(body) if self.is_json else form_body(body)

    def get_warnings(self) -> Iterator[tuple[str, str]]:
        """Yield what may surprise the declaration's author, each with its mend."""
        yield from ()


def is_framework(code: Any) -> bool:
    return (getattr(code, "__module__", None) or "builtins").partition(".")[0] in FRAMEWORKS
