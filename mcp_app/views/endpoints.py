"""What a view takes. Browser views, REST framework and Ninja each refine this."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django import forms
from django.views.generic.detail import SingleObjectMixin
from django.views.generic.edit import BaseCreateView, ProcessFormView

from mcp_app.inputs.form_schemas import fields_of, key_schema
from mcp_app.views import sources, wrappers
from mcp_app.views.arguments import Argument, Place, field_arguments
from mcp_app.views.bodies import Body, form_body, json_body
from mcp_app.views.options import RequestOptions
from mcp_app.views.parameters import path_arguments, signature_arguments, typed_arguments
from mcp_app.views.routes import Route
from mcp_app.views.sources import is_framework, package_of

if TYPE_CHECKING:
    from mcp_app.views.visits import Visit

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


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
        named = {"GET", "POST"} | sources.constants_in(self.source)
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
        return self.options.get("json", self.method != "POST" or self.reads_only_json)

    @cached_property
    def reads_only_json(self) -> bool:
        decodes = re.search(r"loads\((self\.)?request\.body", self.code)
        return (
            bool(decodes)
            and ".POST" not in self.code
            and not isinstance(self.instance, ProcessFormView)
        )

    @property
    def docstring(self) -> str:
        """The nearest docstring from the view's own package. A library's describes the library."""
        owners = [self.handler, *getattr(self.source, "__mro__", [self.source])]
        own = (each for each in owners if package_of(each) == package_of(self.source))
        texts = (each.__doc__ for each in own if not is_framework(each))
        return inspect.cleandoc(next(filter(None, texts), ""))

    @property
    def model(self) -> Any:
        queryset = inspect.getattr_static(self.instance, "queryset", None)
        return getattr(queryset, "model", None) or getattr(self.instance, "model", None)

    @cached_property
    def form_class(self) -> type[forms.BaseForm] | None:
        return self.options.get("form")

    @property
    def is_partial(self) -> bool:
        """Whether the view edits something, so that no field has to be given."""
        return self.options.get("partial", self.method == "PUT" and self.can_get)

    @property
    def is_prefilled(self) -> bool:
        """Whether the view may give its form initial values."""
        return False

    @property
    def takes_caller_on_trust(self) -> bool:
        """Whether REST framework is told who is calling, and need not ask for a credential."""
        return False

    @cached_property
    def code(self) -> str:
        return sources.text_of(self.source)

    @cached_property
    def read_by_hand(self) -> set[tuple[str, str]]:
        """The names that the view looks up in the body itself, and the fields they may be for."""
        params = self.options.get("params", ())
        lookups = sources.body_lookups(self.code)
        return lookups | {(name, name) for name in [*params, *dict(lookups)]}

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
                prefilled=self.has_body and self.is_prefilled,
            ):
                yield replace(argument, is_json=self.has_body and self.is_json)

    def get_own_arguments(self) -> Iterator[Argument]:
        """Yield the arguments that the view's framework shows."""
        yield from ()

    def get_looked_up_arguments(self) -> Iterator[Argument]:
        """Yield what the view's code looks up in the body, for when nothing else describes it."""
        if not self.has_body or "params" in self.options:
            return
        for name in sorted(dict(self.read_by_hand).keys() - {"csrfmiddlewaretoken"}):
            schema: dict[str, Any] = {} if self.is_json else {"type": "string"}
            if re.search(rf"getlist\(\s*.{name}\b", self.code):
                schema = {"type": "array", "items": schema}
            yield Argument(name=name, place="body", schema=schema)

    @cached_property
    def query_params(self) -> set[str]:
        """The ``params`` that go in the query too, since the view may look for them there."""
        return set(self.options.get("params", ()))

    def fill_in(self, visit: "Visit") -> None:
        """Add to the visit's body what the view would otherwise reset."""

    def encode(self, body: dict[str, Any]) -> Body:
        return json_body(body) if self.is_json else form_body(body)

    @property
    def needs_credential(self) -> bool:
        """Whether the view knows its user only by a header, which a call does not have."""
        return False
