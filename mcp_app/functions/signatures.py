"""A function's signature and docstring, as schemas and validators.

pydantic is slow to import, so this module is imported when a function is first listed or called.
"""

import inspect
import operator
from collections.abc import Callable
from functools import cached_property, partial, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic
from django.db.models import Manager, Model, QuerySet
from django.http import HttpRequest
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from mcp_app.core.content import File, Link, Result
from mcp_app.core.context import Call, Context
from mcp_app.functions.docstrings import parse_docstring
from mcp_app.functions.hints import hints_of, innermost, is_a, is_ordinary, leaves, parameters_of
from mcp_app.inputs.numerals import DECIMAL_PATTERN
from mcp_app.inputs.schema import Schema, plain_schema, tidy_arguments
from mcp_app.inputs.validation import validate, validate_json_schema
from mcp_app.orm import instances

CONFIG = pydantic.ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
FINITE = pydantic.ConfigDict(allow_inf_nan=False)  # JSON would say null for NaN.
# Results of these types are not described by their annotation.
UNDESCRIBED = (Model, QuerySet, Manager, File, Link, Result, bytes)


def keys_for_models(hint: Any) -> Any:
    """Replace each model in a hint by its primary key, loaded within the caller's scope."""
    origin, arguments = get_origin(hint), get_args(hint)
    if is_a(hint, Model):
        key = Annotated[  # type: ignore[valid-type]
            instances.key_type(hint),
            pydantic.Field(description=f"The primary key of a {hint._meta.label_lower}."),
        ]
        load = pydantic.AfterValidator(
            lambda pk, info: instances.load_instance(info.context, hint, pk)
        )
        return Annotated[key, load]
    if not any(is_a(leaf, Model) for leaf in leaves(hint)) or origin is Literal:
        return hint
    if origin is Annotated:
        return Annotated[keys_for_models(arguments[0]), *arguments[1:]]
    replaced = tuple(map(keys_for_models, arguments))
    return reduce(operator.or_, replaced) if origin in (Union, UnionType) else origin[replaced]


class Schemas(GenerateJsonSchema):
    """JSON Schema's formats for times demand an offset, and clients hold results to them."""

    def datetime_schema(self, schema: Any) -> Schema:
        if self.mode == "serialization":
            return {"type": "string"}
        if schema.get("tz_constraint") == "aware":  # With a pattern, the text is left as it came.
            return super().datetime_schema(schema) | {"pattern": "([Zz]|[+-][0-9:]{4,5})$"}
        return super().datetime_schema(schema)

    def decimal_schema(self, schema: Any) -> Schema:
        plain = super().decimal_schema(schema)
        for option in plain.get("anyOf", ()):
            if option["type"] == "string":
                option["pattern"] = DECIMAL_PATTERN
        return plain

    def time_schema(self, schema: Any) -> Schema:
        return {"type": "string"} if self.mode == "serialization" else super().time_schema(schema)


class Signature:
    def __init__(self, function: Callable[..., Any], raw_schema: Schema | None):
        self.raw_schema = raw_schema
        self.hints = hints_of(function)
        documented = innermost(function) if isinstance(function, partial) else function
        self.docstring = parse_docstring(inspect.getdoc(documented) or "")
        self.injected: dict[str, Callable[[Call], Any]] = {}
        fields: dict[str, Any] = {}
        for name, parameter in parameters_of(function).items():
            hint = self.hints.get(name, Any)
            if any(is_a(leaf, Context) for leaf in leaves(hint)):
                self.injected[name] = Context
            elif any(is_a(leaf, HttpRequest) for leaf in leaves(hint)):
                self.injected[name] = operator.attrgetter("request")
            elif raw_schema is None and parameter.kind is not parameter.VAR_KEYWORD:
                fields[name] = self.as_field(parameter, hint)
        # Not a model, which reserves names that a parameter may well have.
        arguments: Any = TypedDict("Arguments", fields)  # type: ignore[misc]
        self.arguments = pydantic.TypeAdapter(pydantic.with_config(CONFIG)(arguments))

    def as_field(self, parameter: inspect.Parameter, hint: Any) -> Any:
        hint, default = keys_for_models(hint), parameter.default
        documented = {param.arg_name: param.description for param in self.docstring.params}
        bare, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        if description := documented.get(parameter.name):
            # It goes first, so that the parameter's own Field overrides it.
            marks.insert(0, pydantic.Field(description=" ".join(description.split())))
        if default is not parameter.empty:
            marks.append(default if isinstance(default, FieldInfo) else pydantic.Field(default))
        return Annotated[bare, *marks] if marks else bare

    @cached_property
    def description(self) -> str:
        parts = [self.docstring.short_description, self.docstring.long_description]
        if self.docstring.returns and self.docstring.returns.description:
            parts.append(f"Returns: {self.docstring.returns.description}")
        return "\n".join(filter(None, parts))

    @cached_property
    def input_schema(self) -> Schema:
        if self.raw_schema is not None:
            return self.raw_schema
        schema = self.arguments.json_schema(schema_generator=Schemas)
        return plain_schema(schema) | {"additionalProperties": False}

    @cached_property
    def returns(self) -> pydantic.TypeAdapter[Any] | None:
        hint = self.hints.get("return", Any)
        if hint in (Any, NoneType) or any(
            is_a(leaf, UNDESCRIBED) or getattr(leaf, "__module__", "").startswith("mcp_types")
            for leaf in leaves(hint)
        ):
            return None
        try:
            adapter = pydantic.TypeAdapter(hint, config=FINITE if is_ordinary(hint) else None)
            adapter.json_schema(mode="serialization")
        except pydantic.PydanticUserError:
            return None
        return adapter

    @cached_property
    def shapes_result(self) -> bool:
        """Whether the annotation may rename, leave out or respell parts of the result."""
        hint = self.hints["return"]
        return not is_ordinary(hint) or "Annotated" in repr(hint)

    @cached_property
    def result_schema(self) -> Schema | None:
        """The schema of what the function returns, before any wrapping."""
        return self.returns and plain_schema(
            self.returns.json_schema(mode="serialization", schema_generator=Schemas)
        )

    def bind(self, call: Call) -> dict[str, Any]:
        if self.raw_schema is not None:
            validate_json_schema(self.raw_schema, call.arguments)
            arguments = dict(call.arguments)
        else:
            tidied = tidy_arguments(self.input_schema, call.arguments)
            arguments = validate(self.arguments.validator, tidied, call.request)
        for name, inject in self.injected.items():
            arguments[name] = inject(call)
        return arguments
