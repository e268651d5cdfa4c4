"""One declared model, and the fields and rows that it has for one request."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, cast

from django.db import router
from django.db.models import Manager, Model, QuerySet

from mcp_app.core.components import Component
from mcp_app.orm.policy.members import Member, expand, find_members, key_members
from mcp_app.orm.policy.sources import Source
from mcp_app.orm.resources import ModelResource, overrides
from mcp_app.runtime.request import MCPRequest


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelComponent(Component):
    kind = "model"

    resource: ModelResource
    # Compiled reads. They hold no rows, and nothing of a request; see ``plans.get_plan``.
    plans: dict[Any, list[Any]] = field(default_factory=dict, repr=False)

    @property
    def varies(self) -> bool:
        return overrides(self.resource, "has_view_permission")

    def is_available(self, request: MCPRequest) -> bool:
        # A declared permission takes the place of Django's, but not of the project's own hook.
        if self.permission is not None and not self.varies:
            return True
        return self.resource.has_view_permission(request)


default_resource = cache(ModelResource)


def queryset_of(resource: ModelResource, request: MCPRequest) -> QuerySet[Any]:
    rows: Any = resource.get_queryset(request)
    return cast("QuerySet[Any]", rows.all() if isinstance(rows, Manager) else rows)


def pinned_database(queryset: QuerySet[Any]) -> str | None:
    """Return what ``using()`` was given, which the routers have no say in."""
    return cast(str | None, vars(queryset)["_db"])


class Scope:
    """A model as one request sees it. With no component, it has all of its rows and no field."""

    def __init__(
        self,
        request: MCPRequest,
        model: type[Model],
        component: ModelComponent | None,
        using: str | None,
    ):
        self.model = model
        self.component = component
        self.name = model._meta.label_lower
        self.resource = component.resource if component else default_resource(model)
        queryset = queryset_of(self.resource, request) if component else model._base_manager.all()
        if using and not pinned_database(queryset):
            queryset = queryset.using(using)
        self.source = Source(queryset)
        self.db = queryset.db
        fields = self.resource.get_fields(request)
        fields = (fields,) if isinstance(fields, str) else tuple(fields)
        self.members = find_members(self.resource, fields)  # Relations too, crossable or not.
        self.annotations: list[str] = []
        query = queryset.query
        if query.annotations:
            self.add_annotations(expand(model, fields, self.resource.exclude))
        # Equal signatures give equal SQL, but for annotations, which can depend on anything.
        order = (query.order_by, query.default_ordering, query.standard_ordering)
        self.signature = (component, fields, self.db, self.source.is_plain, order)
        self.loaded: dict[Any, Model] = {}

    def add_annotations(self, names: list[str]) -> None:
        selected = self.source.queryset.query.annotation_select
        self.annotations = [name for name in names if name in selected]
        found = {name: Member(name, expression=selected[name]) for name in self.annotations}
        found = {**self.members, **found}
        self.members = {name: found[name] for name in names if name in found}

    @property
    def shows_key(self) -> bool:
        fields = [member.field for member in self.members.values()]
        return all(key.field in fields for key in key_members(self.model))

    def in_bulk(self, keys: Iterable[Any]) -> dict[Any, Model]:
        """Return instances by key. Each is loaded once, however many properties are read."""
        if missing := [key for key in set(keys) if key is not None and key not in self.loaded]:
            size = 400 if self.model._meta.is_composite_pk else len(missing)  # SQLite's limit.
            for start in range(0, len(missing), size):
                found = self.source.instances(pk__in=missing[start : start + size])
                self.loaded.update((instance.pk, instance) for instance in found)
        return self.loaded

    def is_beside(self, other: "Scope") -> bool:
        """Whether both are in one database, or its replicas, and so can be joined."""
        if self.db == other.db:
            return True
        is_pinned = any(pinned_database(scope.source.queryset) for scope in (self, other))
        return not is_pinned and router.db_for_write(self.model) == router.db_for_write(other.model)
