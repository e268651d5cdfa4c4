"""What one exposed model becomes: itself, its operations and its two resources."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from django.core import checks
from django.db.models import Model
from django.utils.text import capfirst

from mcp_app.core.components import Component, Resource
from mcp_app.core.content import Result, resource_contents
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError, did_you_mean
from mcp_app.inputs import codec
from mcp_app.orm import describe, instances
from mcp_app.orm.checks import check_model, refuse_what_is_ignored
from mcp_app.orm.fields.output import encode
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import ModelComponent
from mcp_app.orm.read import pages, queries
from mcp_app.orm.resources import OPERATIONS, RESOURCE_OPTIONS, ModelResource
from mcp_app.runtime.request import MCPRequest

FIRST_ROWS = 20
MORE_ROWS = "These are the first rows. Pass 'next_cursor' to query_records for more."
JSON = "application/json"
COMPONENT_OPTIONS = ("title", "description", "permission", "tags", "enabled", "icons", "meta")


class ExposedModel(ModelComponent):
    def check(self) -> Iterable[checks.CheckMessage]:
        return check_model(self)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Operation(Component):
    kind = "operation"

    resource: ModelResource
    hook: str  # The resource's method that permits it.
    read_only: bool = False

    def is_available(self, request: MCPRequest) -> bool:
        row = () if self.hook == OPERATIONS["create"] else (None,)
        return bool(getattr(self.resource, self.hook)(request, *row))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rows(Resource):
    """A model's description and first rows; or, with a ``pk``, one row."""

    model: type[Model]
    mime_type: str | None = JSON

    def run(self, call: Call) -> Result:
        text = self.read(call.request, call.arguments).decode()
        return Result([resource_contents(call.uri, text, JSON)])

    def read(self, request: MCPRequest, arguments: Mapping[str, str]) -> bytes:
        access = Access(request)
        scope = access.require(self.model)
        if "pk" in arguments:
            return encode(queries.read_record(access, scope, arguments["pk"]))
        detail = describe.fit_detail(describe.detail(access, scope), pages.room() // 2)
        reserved = pages.length(encode(detail)) + len(MORE_ROWS) + 20
        page = codec.decode(queries.query(access, scope, limit=FIRST_ROWS, reserved=reserved))
        notes = [detail.get("note"), page.get("note"), page["next_cursor"] and MORE_ROWS]
        note = " ".join(filter(None, notes))
        return encode(detail | page | ({"note": note} if note else {}))

    def complete(
        self, request: MCPRequest, argument: str, prefix: str, others: Mapping[str, str]
    ) -> Iterable[str]:
        return instances.complete_key(request, self.model, prefix) if argument == "pk" else ()

    def version(self, request: MCPRequest, arguments: Mapping[str, str]) -> str:
        """Sum up what this caller sees, so that no hidden row or field makes itself heard."""
        access = Access(request)
        try:
            size = None if arguments else queries.count(access, access.require(self.model))
            return codec.digest(self.read(request, arguments), size)
        except ToolError:
            return "absent"


def model_components(
    model: type[Model], resource_class: type[ModelResource] | None = None, /, **options: Any
) -> list[Component]:
    """Options are a component's, or attributes and hooks of ``ModelResource``."""
    if not (isinstance(model, type) and issubclass(model, Model)) or model._meta.abstract:
        raise TypeError(f"mcp.model() takes a concrete model class, not {model!r}.")
    if resource_class is not None and not issubclass(resource_class, ModelResource):
        raise TypeError(f"{resource_class.__name__} must be a subclass of mcp_app.ModelResource.")
    resource = (resource_class or ModelResource)(model)
    for name in options.keys() - COMPONENT_OPTIONS:
        if name not in RESOURCE_OPTIONS:
            mend = did_you_mean(name, [*RESOURCE_OPTIONS, *COMPONENT_OPTIONS])
            raise TypeError(f"mcp.model() has no option {name!r}.{mend}")
        setattr(resource, name, options.pop(name))
    refuse_what_is_ignored(resource)
    options.setdefault("description", docstring(resource_class) or docstring(model))
    return expose(resource, source=resource_class or model, **options)


def docstring(cls: Any) -> str:
    text = (cls and cls.__doc__) or ""
    # Django writes one for a model that has none, which lists even its hidden fields.
    return "" if cls is None or text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)


def expose(resource: ModelResource, **options: Any) -> list[Component]:
    model, opts = resource.model, resource.model._meta
    options.setdefault("title", capfirst(opts.verbose_name_plural))
    approval = options.pop("approval", resource.approval)
    if not (isinstance(approval, list | tuple | set) and set(approval) <= set(OPERATIONS)):
        names = ", ".join(map(repr, OPERATIONS))
        raise TypeError(f"approval={approval!r} is not valid. Give a list with any of {names}.")
    parent = ExposedModel(name=opts.label_lower, resource=resource, **options)
    shared = {"parent": parent, "source": parent.source, "tags": parent.tags}
    uri = f"django://{opts.app_label}/{opts.model_name}"
    operations = [
        Operation(
            name=f"{parent.name}.{name}",
            resource=resource,
            hook=hook,
            approval=name in approval,
            enabled=parent.enabled,
            **shared,
        )
        for name, hook in OPERATIONS.items()
        if name in resource.operations
    ]
    return [
        parent,
        *operations,
        Rows(
            name=parent.name,
            uri=uri,
            model=model,
            title=parent.title,
            description=parent.description or "Its fields, and the first rows.",
            **shared,
        ),
        Rows(
            name=f"{parent.name}.record",
            uri=f"{uri}/{{pk}}",
            model=model,
            title=cast(str, capfirst(opts.verbose_name)),
            description="One row, by its primary key.",
            **shared,
        ),
    ]
