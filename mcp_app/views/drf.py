"""Django REST framework's views. Imported only once a project turns out to have one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, QueryDict
from rest_framework import ISO_8601, serializers
from rest_framework.request import Request
from rest_framework.settings import api_settings

from mcp_app import codec, form_schemas
from mcp_app.components import Schema
from mcp_app.form_schemas import described, no_queries
from mcp_app.views import wrappers
from mcp_app.views.arguments import Argument, FileArgument, Submission, nullable
from mcp_app.views.endpoints import METHODS, Endpoint, Fetch
from mcp_app.views.filters import filter_arguments
from mcp_app.views.forms import FormWatcher
from mcp_app.views.requests import Body, form_body, has_files, json_body

SCHEMAS: list[tuple[Any, Schema]] = [
    (serializers.BooleanField, {"type": "boolean"}),
    (serializers.IntegerField, {"type": "integer"}),
    (serializers.FloatField | serializers.DecimalField, {"type": "number"}),
    (serializers.DateField, {"type": "string", "format": "date"}),
    (serializers.DateTimeField, {"type": "string", "format": "date-time"}),
    (serializers.EmailField, {"type": "string", "format": "email"}),
    (
        serializers.URLField | serializers.HyperlinkedRelatedField,
        {"type": "string", "format": "uri"},
    ),
    (serializers.UUIDField, {"type": "string", "format": "uuid"}),
    (serializers.CharField | serializers.TimeField | serializers.DurationField, {"type": "string"}),
    (serializers.FileField, form_schemas.FILE_SCHEMA),
    (serializers.DictField, {"type": "object"}),
    (object, {}),
]


class RestEndpoint(Endpoint):
    @cached_property
    def actions(self) -> Mapping[str, str]:
        """A view set's actions by method; empty for other views."""
        closures = map(wrappers.closure, wrappers.layers(self.view))
        return next((each["actions"] for each in closures if "actions" in each), {})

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
        return self.source if self.is_function else getattr(self.instance, self.action)

    @property
    def only_adds(self) -> bool:
        is_generic = self.action == "post" and hasattr(self.instance, "perform_create")
        return is_generic or self.action == "create"

    @property
    def is_function(self) -> bool:
        return type(self.instance).__qualname__ == "WrappedAPIView"

    @cached_property
    def source(self) -> Any:
        if not self.is_function:
            return type(self.instance)
        return wrappers.innermost(vars(type(self.instance))[self.methods[0].lower()])

    @cached_property
    def form_class(self) -> Any:
        return self.options.get("form")

    @property
    def is_json(self) -> bool:
        return self.options.get("json", self.can_parse("json"))

    def can_parse(self, kind: str) -> bool:
        return any(kind in parser.media_type for parser in self.instance.parser_classes)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The writable fields of the serializer that this action reads its input with."""
        if not self.has_body:
            return {}
        view = self.instance
        view.request = Request(HttpRequest())
        view.request.method, view.request.user = self.method, AnonymousUser()
        vars(view).update(action=self.action, args=(), kwargs={}, format_kwarg=None)
        # The project's code may need a real request or the database, which a schema lacks.
        for make in self.serializer_makers():
            with suppress(Exception), no_queries():
                return writable(make())
        return {}

    def serializer_makers(self) -> Iterator[Callable[[], Any]]:
        """Yield ways to get the serializer, from the most faithful to the least demanding."""
        view = self.instance
        named = wrappers.classes_in(self.handler, serializers.Serializer)
        # A handler reads its input before it writes its output, so the first one named is ours.
        candidates = {"get_serializer", "serializer_class", *(each.__name__ for each in named)}
        first = next((name for name in wrappers.names_in(self.handler) if name in candidates), "")
        uses_own = first in ("get_serializer", "serializer_class")
        if named and not uses_own:
            yield named[0]
            yield partial(as_declared, named[0])
        is_extra_action = hasattr(self.handler, "mapping")
        if uses_own or not is_extra_action or "serializer_class" in vars(view):
            yield lambda: view.get_serializer()
            yield lambda: as_declared(view.get_serializer_class())
            yield lambda: as_declared(view.serializer_class)

    def get_path_arguments(self) -> dict[str, Argument]:
        arguments = super().get_path_arguments()
        if "pk" in arguments and self.model:
            arguments["pk"] = replace(arguments["pk"], schema=self.key_schema)
        return arguments

    def get_own_arguments(self) -> Iterator[Argument]:
        is_update = self.method == "PATCH" or (self.method == "PUT" and self.can_get)
        is_partial = self.options.get("partial", is_update)
        for name, field in self.fields.items():
            schema = field_schema(name, field)
            if is_partial:
                schema.pop("default", None)
            is_file = isinstance(getattr(field, "child", field), serializers.FileField)
            kind = FileArgument if is_file else Argument
            yield kind(
                name=name, place="body", schema=schema, required=field.required and not is_partial
            )
        if self.method == "GET":
            yield from self.get_list_arguments()

    def get_list_arguments(self) -> Iterator[Argument]:
        view, names = self.instance, wrappers.names_in(self.handler)
        is_list = self.action == "list" or "list" in names
        helpers = []
        if is_list or "filter_queryset" in names:
            helpers += [backend() for backend in getattr(view, "filter_backends", ())]
        if (is_list or "paginate_queryset" in names) and getattr(view, "pagination_class", None):
            helpers.append(view.pagination_class())
        for helper in helpers:
            if not hasattr(helper, "get_filterset_class"):
                yield from helper_arguments(helper, view)
            elif getattr(view, "filterset_class", None) or getattr(view, "filterset_fields", None):
                yield from filter_arguments(view, self.model)

    @property
    def model(self) -> Any:
        options = getattr(getattr(self.instance, "serializer_class", None), "Meta", None)
        return super().model or getattr(options, "model", None)

    def fill_in(self, submission: Submission, watcher: FormWatcher, fetch: Fetch) -> None:
        """Supply what REST framework would otherwise demand, reset or read as unticked."""
        is_html = not self.is_json or has_files(submission.body)
        omitted = {
            name: field
            for name, field in self.fields.items()
            if name not in submission.body and not isinstance(field, serializers.FileField)
        }
        if self.method == "PUT":
            lost = [name for name, field in omitted.items() if is_lost(field, is_html=is_html)]
            self.keep_stored(lost, submission, fetch)
        elif self.method == "POST" and is_html:
            for name, field in omitted.items():
                if isinstance(field, serializers.BooleanField) and default_of(field) is True:
                    submission.body[name] = True

    def encode(self, body: dict[str, Any]) -> Body:
        if self.is_json and not has_files(body):
            return json_body(body)
        inputs: dict[str, Any] = {}
        for name, value in body.items():
            is_json = isinstance(self.fields.get(name), serializers.JSONField)
            inputs |= {name: codec.encode(value).decode()} if is_json else html_inputs(name, value)
        return form_body(inputs, multipart=self.can_parse("multipart"))


def is_lost(field: Any, *, is_html: bool) -> bool:
    """Whether a PUT without this field fails, or resets it."""
    if field.required or field.default is not serializers.empty:
        return True
    return is_html and field.get_value(QueryDict()) is not serializers.empty


def html_inputs(name: str, value: Any) -> dict[str, Any]:
    """Spell nested data as REST framework reads it from a form: ``a.b`` and ``a[0]b``."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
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
        yield Argument(
            name=name, place="query", schema=schema, required=parameter.get("required", False)
        )


def as_declared(serializer_class: Any) -> Any:
    """Make a serializer without running the project's ``__init__``."""
    serializer = object.__new__(serializer_class)
    serializers.Serializer.__init__(serializer)
    return serializer


def writable(serializer: Any) -> dict[str, Any]:
    return {
        name: field
        for name, field in serializer.fields.items()
        if not field.read_only and not isinstance(field, serializers.HiddenField)
    }


def field_schema(name: str, field: Any, depth: int = 0) -> Schema:
    schema = value_schema(field, depth)
    if (default := form_schemas.default_for(schema, default_of(field))) is not None:
        schema["default"] = default
    hint = schema.pop("description", "")
    schema = described(schema, name, field.label, field.help_text, hint)
    return nullable(schema) if field.allow_null else schema


def value_schema(field: Any, depth: int) -> Schema:
    if isinstance(field, serializers.Serializer):
        fields = writable(field) if depth < 5 else {}  # A serializer may nest itself.
        properties = {name: field_schema(name, each, depth + 1) for name, each in fields.items()}
        required = [name for name, each in fields.items() if each.required]
        return {"type": "object", "properties": properties, "required": required}
    if isinstance(field, serializers.ListSerializer | serializers.ListField):
        return {"type": "array", "items": value_schema(field.child, depth)}
    if isinstance(field, serializers.ManyRelatedField):
        return {"type": "array", "items": value_schema(field.child_relation, depth)}
    if isinstance(field, serializers.PrimaryKeyRelatedField | serializers.SlugRelatedField):
        return form_schemas.key_schema(field.queryset, getattr(field, "slug_field", None))
    if isinstance(field, serializers.ChoiceField):
        schema = form_schemas.choices_schema(list(field.choices.items()))
        is_many = isinstance(field, serializers.MultipleChoiceField)
        return {"type": "array", "items": schema} if is_many else schema
    if isinstance(field, serializers.DateField | serializers.DateTimeField):
        setting = "DATE" if isinstance(field, serializers.DateField) else "DATETIME"
        formats = getattr(field, "input_formats", getattr(api_settings, f"{setting}_INPUT_FORMATS"))
        if ISO_8601 not in formats:
            return {"type": "string", "description": f"As {formats[0]}."}
    schema = next(schema for kind, schema in SCHEMAS if isinstance(field, kind))
    return schema | form_schemas.limits(field.validators)


def default_of(field: Any) -> Any:
    """Return the field's default, or else that of the model field behind it."""
    model = getattr(getattr(field.parent, "Meta", None), "model", None)
    if field.default is serializers.empty and model is not None:
        return next(
            (each.default for each in model._meta.fields if each.name == field.source), None
        )
    return field.default
