"""Django REST framework's views."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, QueryDict
from rest_framework import serializers
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request
from rest_framework.views import APIView
from rest_framework.viewsets import ViewSetMixin

from mcp_app.exceptions import ToolError
from mcp_app.functions.hints import is_a
from mcp_app.inputs import codec
from mcp_app.inputs.form_schemas import described, key_schema, no_queries
from mcp_app.inputs.schema import Schema, invalid_arguments
from mcp_app.inputs.secrets import is_secret_name
from mcp_app.views import wrappers
from mcp_app.views.adapters.base import METHODS, Adapter
from mcp_app.views.adapters.filters import filter_arguments
from mcp_app.views.adapters.serializers import (
    as_declared,
    as_input,
    default_of,
    field_schema,
    keys_read_by,
    writable,
)
from mcp_app.views.arguments import Argument, as_partial
from mcp_app.views.call.bodies import Body, form_body, has_files, json_body
from mcp_app.views.call.failures import by_field
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.call.visit import Visit
from mcp_app.views.source import Syntax, is_framework

# These ask only who the user is, which a call has settled.
SIGN_INS = {
    "knox.auth.TokenAuthentication",
    "oauth2_provider.contrib.rest_framework.authentication.OAuth2Authentication",
    "rest_framework.authentication.BasicAuthentication",
    "rest_framework.authentication.RemoteUserAuthentication",
    "rest_framework.authentication.SessionAuthentication",
    "rest_framework.authentication.TokenAuthentication",
    "rest_framework_simplejwt.authentication.JWTAuthentication",
}


class RestAdapter(Adapter):
    @classmethod
    def recognizes(cls, view: Any) -> bool:
        return any(is_a(layer, APIView) for layer in wrappers.layers(view))

    @classmethod
    def is_view_set(cls, target: Any) -> bool:
        return is_a(target, ViewSetMixin)

    @cached_property
    def actions(self) -> Mapping[str, str]:
        """A view set's actions by method; empty for other views."""
        made = filter(wrappers.class_of, wrappers.layers(self.view))
        return getattr(next(made), "actions", {})

    @cached_property
    def methods(self) -> list[str]:
        if not self.actions:
            return super().methods
        allowed = self.actions.keys() & self.instance.http_method_names
        return [method for method in METHODS if method.lower() in allowed]

    @property
    def action(self) -> str:
        return self.actions.get(self.method.lower(), self.method.lower())

    @property
    def handler(self) -> Any:
        return self.definition if self.is_function else getattr(self.instance, self.action)

    @property
    def only_adds(self) -> bool:
        is_generic = self.action == "post" and hasattr(self.instance, "perform_create")
        return is_generic or self.action == "create"

    @property
    def is_function(self) -> bool:
        return type(self.instance).__qualname__ == "WrappedAPIView"

    @cached_property
    def definition(self) -> Any:
        if not self.is_function:
            return type(self.instance)
        return wrappers.innermost(getattr(type(self.instance), self.methods[0].lower()))

    @cached_property
    def source(self) -> Syntax:
        return Syntax(self.handler)

    @cached_property
    def authenticators(self) -> Sequence[Any]:
        """Where the view's code chooses them, or hands over to another view, they are unknown."""
        classes = inspect.getattr_static(self.instance, "authentication_classes")
        is_fixed = isinstance(classes, Sequence) and is_framework(self.instance.get_authenticators)
        choices = {"authentication_classes", "as_view"}.intersection(Syntax(self.definition).names)
        return classes if is_fixed and not choices else [object]

    @property
    def trusts_caller(self) -> bool:
        """Any other class may be the view's guard, such as one for a partner's signature."""
        is_stock = bool(self.authenticators) and all(map(is_sign_in, self.authenticators))
        return self.options.get("skip_authentication", is_stock)

    @property
    def credential_hint(self) -> str:
        has_session = any(is_a(each, SessionAuthentication) for each in self.authenticators)
        if has_session or self.trusts_caller or not self.authenticators:
            return ""
        return "if it only asks who the user is, skip_authentication=True."

    @property
    def is_json(self) -> bool:
        return self.options.get("json", self.can_parse("json"))

    @property
    def is_partial(self) -> bool:
        return self.options.get("partial", self.method == "PATCH" or super().is_partial)

    def can_parse(self, kind: str) -> bool:
        return any(kind in parser.media_type for parser in self.instance.parser_classes)

    @cached_property
    def fields(self) -> dict[str, Any]:
        with no_queries():
            return self.fields_for(AnonymousUser(), {})

    def fields_for(self, user: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the writable fields of the serializer that this action reads its input with."""
        view = copy.copy(self.instance)
        view.request = Request(HttpRequest())
        view.request.method, view.request.user = self.method, user
        view.action, view.args, view.kwargs, view.format_kwarg = self.action, (), kwargs, None
        for make in self.serializer_makers(view) if self.method not in ("GET", "DELETE") else ():
            with suppress(Exception):  # The project's code may need more of a request.
                return writable(make())
        return {}

    @cached_property
    def companions(self) -> list[str]:
        """The keys that fields read beside their own, as an amount does its currency."""
        keys = {key for field in self.fields.values() for key in keys_read_by(field)}
        return sorted(keys - self.fields.keys())

    def serializer_makers(self, view: Any) -> Iterator[Callable[[], Any]]:
        """Yield ways to get the serializer, from the most faithful to the least demanding."""
        named = self.source.classes(serializers.Serializer)
        # A handler reads its input before it writes its output, so the first one named is ours.
        candidates = {"get_serializer", "serializer_class", *(each.__name__ for each in named)}
        first = next((name for name in self.source.names if name in candidates), "")
        uses_own = first in ("get_serializer", "serializer_class")
        if named and not uses_own:
            yield named[0]
            yield partial(as_declared, named[0])
        extra_action = getattr(self.handler, "kwargs", None)
        if uses_own or extra_action is None or "serializer_class" in extra_action:
            yield lambda: view.get_serializer()
            yield lambda: as_declared(view.get_serializer_class())
            yield lambda: as_declared(view.serializer_class)

    @property
    def path_schemas(self) -> dict[str, Schema]:
        return {"pk": key_schema(self.model._default_manager)} if self.model else {}

    def get_own_arguments(self) -> Iterator[Argument]:
        for name, field in self.fields.items():
            schema = field_schema(name, field)
            schema = as_partial(schema) if self.is_partial else schema
            required = field.required and not self.is_partial
            yield Argument(name, "body", schema, required, partial(as_input, field, name))
        for name in self.companions:
            yield Argument(name, "body", {"type": "string"})
        if self.method == "GET":
            yield from self.get_list_arguments()

    def get_list_arguments(self) -> Iterator[Argument]:
        view, names = self.instance, self.source.names
        is_list = self.action == "list" or "list" in names
        helpers = []
        if is_list or "filter_queryset" in names:
            helpers += [backend() for backend in getattr(view, "filter_backends", ())]
        if (is_list or "paginate_queryset" in names) and getattr(view, "pagination_class", None):
            helpers.append(view.pagination_class())
        for helper in helpers:
            if hasattr(helper, "get_filterset_class"):
                yield from filter_arguments(view, self.model)
            else:
                yield from helper_arguments(helper, view)

    @cached_property
    def query_params(self) -> set[str]:
        """A filter with a field's new value would hide the very row that is to be changed."""
        filters = {argument.name for argument in filter_arguments(self.instance, self.model)}
        return super().query_params - self.fields.keys() - filters

    @property
    def model(self) -> Any:
        options = getattr(getattr(self.instance, "serializer_class", None), "Meta", None)
        return super().model or getattr(options, "model", None)

    def prepare(self, visit: Visit) -> None:
        """Supply what REST framework would otherwise demand, reset or read as unticked."""
        visit.is_trusted = self.trusts_caller and (
            "skip_authentication" in self.options or not any(map(is_secret_name, visit.headers))
        )
        body, unsure = visit.submission.body, visit.submission.unsure
        is_html = not self.is_json or has_files(body)
        for name, field in self.fields.items() if is_html else ():
            may_be_empty = field.allow_null or getattr(field, "allow_blank", False)
            if name in body and body[name] in (None, "") and not may_be_empty:  # A form skips it.
                raise invalid_arguments({name: ["This field may not be empty."]})
        # A view may choose its serializer, and so what a PUT resets, by who is asking.
        own = (
            self.fields_for(visit.call.request.user, visit.match.kwargs)
            if self.method == "PUT"
            else {}
        )
        omitted = {
            name: field
            for name, field in (self.fields | own).items()
            if name not in body and not isinstance(field, serializers.FileField)
        }
        if self.method == "PUT":
            lost = [name for name, field in omitted.items() if is_lost(field, is_html=is_html)]
            # REST framework keeps the others by itself. A project's own code may not.
            savers = [self.handler, *(field.parent.update for field in omitted.values())]
            wanted = [] if all(map(is_framework, savers)) else [*omitted, *self.source.body_keys]
            needed = [*lost, *self.companions]
            visit.fill_in_from_record(needed, wanted, can_get=self.can_get)
            texts = (name for name in omitted if isinstance(omitted[name], serializers.CharField))
            unsure |= body.keys() & texts
            return
        unsure |= self.companions - body.keys()
        if self.method == "PATCH" and is_framework(self.handler):
            return  # REST framework's own partial update applies no defaults.
        for name, field in omitted.items():
            if field.default is not serializers.empty:
                unsure.add(name)
            is_ticked = isinstance(field, serializers.BooleanField) and default_of(field) is True
            if is_ticked and is_html and self.method == "POST":
                body[name] = True

    def encode(self, body: dict[str, Any]) -> Body:
        if self.is_json and not has_files(body):
            return json_body(body)
        inputs: dict[str, Any] = {}
        for name, value in body.items():
            is_json = isinstance(self.fields.get(name), serializers.JSONField)
            if value == [] and not is_json and self.method == "PATCH":
                hint = "A form cannot carry an empty list. Send this in a call without files."
                raise invalid_arguments({name: [hint]})
            inputs |= {name: codec.encode(value).decode()} if is_json else html_inputs(name, value)
        return form_body(inputs, multipart=self.can_parse("multipart"))

    def check_answer(self, visit: Visit, request: ViewRequest) -> None:
        """A view may answer with a serializer's errors and status 200."""
        super().check_answer(visit, request)
        serializer: Any = getattr(getattr(request.response, "data", None), "serializer", None)
        if not hasattr(serializer, "initial_data"):
            return
        if not serializer.is_valid():
            fields = by_field(serializer.errors)
            message = " ".join(["The data is not valid.", *fields.pop("", [])])
            raise ToolError(message, fields=fields)
        given = {each.name for each in visit.submission.given.values() if each.place == "body"}
        is_own = any(type(field.parent) is type(serializer) for field in self.fields.values())
        is_own |= serializer.context.get("view") is not None
        if is_own and (ignored := (given & self.fields.keys()) - writable(serializer).keys()):
            errors = {name: ["This is read-only here."] for name in sorted(ignored)}
            raise ToolError("The view ran without some of these fields.", fields=errors)


def is_sign_in(authentication: Any) -> bool:
    """Whether a class is a well-known one as it came, or differs only in its header's wording."""
    for base in getattr(authentication, "__mro__", ()):
        if f"{base.__module__}.{base.__qualname__}" in SIGN_INS:
            return True
        own = {
            name for name, value in vars(base).items() if inspect.isroutine(value) or name[0] != "_"
        }
        if own - {"keyword", "www_authenticate_realm"}:
            break
    return False


def is_lost(field: Any, *, is_html: bool) -> bool:
    """Whether a PUT without this field fails, or resets it."""
    if field.required or field.default is not serializers.empty:
        return True
    return is_html and field.get_value(QueryDict()) is not serializers.empty


def html_inputs(name: str, value: Any) -> dict[str, Any]:
    """Spell nested data as REST framework reads it from a form: ``a.b`` and ``a[0]b``."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        children = {f"{name}[{i}]{key}": v for i, row in enumerate(value) for key, v in row.items()}
    elif isinstance(value, dict):
        children = {f"{name}.{key}": item for key, item in value.items()}
    else:
        return {name: value}
    return {key: v for child in children.items() for key, v in html_inputs(*child).items()}


def helper_arguments(helper: Any, view: Any) -> Iterator[Argument]:
    """Describe a paginator's or a filter backend's parameters, as they do for OpenAPI."""
    if hasattr(helper, "search_param") and not getattr(view, "search_fields", None):
        return
    describe: Any = getattr(helper, "get_schema_operation_parameters", lambda view: [])
    for parameter in describe(view):
        name, hint = parameter["name"], ""
        ordering = getattr(view, "ordering_fields", None)
        if name == getattr(helper, "ordering_param", None) and isinstance(ordering, list | tuple):
            names = (each if isinstance(each, str) else each[0] for each in ordering)
            hint = f"From {', '.join(names)}; a leading - reverses."
        schema = described(
            parameter.get("schema", {}), name, "", parameter.get("description"), hint
        )
        yield Argument(name, "query", schema, parameter.get("required", False))
