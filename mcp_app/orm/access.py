"""The one policy: which models, fields and rows a request can reach."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, cast

from django.db import router
from django.db.models import Manager, Model, QuerySet

from mcp_app.components import Component
from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError, did_you_mean, quote
from mcp_app.orm.members import Member, expand, find_members, key_members
from mcp_app.orm.resources import ModelResource, overrides
from mcp_app.orm.sources import Source
from mcp_app.request import MCPRequest

Steps = tuple[Member, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelComponent(Component):
    kind = "model"

    resource: ModelResource
    # Compiled reads. They hold no rows, and nothing of a request; see ``queries.get_plan``.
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


class Scope:
    """A model as one request sees it."""

    def __init__(self, access: "Access", model: type[Model], component: ModelComponent | None):
        self.model = model
        self.component = component
        self.name = model._meta.label_lower
        if component is None:
            self.resource = default_resource(model)
            queryset: QuerySet[Any] = model._base_manager.all()
        else:
            self.resource = component.resource
            queryset = queryset_of(self.resource, access.request)
        if access.using and router.db_for_write(model) == router.db_for_write(access.home):
            queryset = queryset.using(vars(queryset)["_db"] or access.using)
        self.queryset = queryset
        self.source = Source(queryset)
        self.db = queryset.db
        fields = self.resource.get_fields(access.request)
        self.fields = (fields,) if isinstance(fields, str) else tuple(fields)
        query = queryset.query
        selected = query.annotations and query.annotation_select
        self.annotations = selected and {n: selected[n] for n in selected if n in self.fields}
        # Equal signatures give equal SQL. An annotation can depend on the request in any way.
        order = (query.order_by, query.default_ordering, query.standard_ordering)
        self.signature = (component, self.fields, self.db, self.source.is_plain, order)
        self.is_reusable = not self.annotations
        self.members = find_members(self.resource, self.fields)  # Crossable or not.
        if self.annotations:
            found = {
                **self.members,
                **{n: Member(n, expression=e) for n, e in self.annotations.items()},
            }
            names = expand(model, self.fields, self.resource.exclude)
            self.members = {name: found[name] for name in names if name in found}
        self.loaded: dict[Any, Model] = {}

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
        is_pinned = any(vars(scope.queryset)["_db"] for scope in (self, other))
        return not is_pinned and router.db_for_write(self.model) == router.db_for_write(other.model)


class Path(NamedTuple):
    """A caller's ``customer__name__icontains``: relations, then a member, then the rest."""

    steps: Steps
    member: Member
    rest: tuple[str, ...] = ()
    hides_key: bool = False  # The member is a relation into a model whose ``fields`` omit its key.

    @property
    def name(self) -> str:
        return "__".join(member.name for member in (*self.steps, self.member))

    def to_column(self, *, is_counted: bool = False) -> "Path":
        """Read a relation that has no column here as the key of the related row.

        With ``is_counted``, all that is asked of the column is whether it is null.
        """
        if self.hides_key and not is_counted:
            raise ToolError(
                f"{self.name!r} leads to records whose key is not exposed. "
                f"Name one of their fields, as in '{self.name}__<field>'."
            )
        if self.member.getter:
            raise ToolError(
                f"{self.name!r} is computed outside the database, so it can be named in 'fields' "
                "only. Filter, order and aggregate by other fields."
            )
        if self.member.is_remote:
            return Path((*self.steps, self.member), key_members(self.member.target)[0], self.rest)
        return self


class Access:
    """The scopes of one read or write. ``get_queryset`` runs once for each model it touches."""

    def __init__(self, request: MCPRequest, using: str | None = None, home: Any = None):
        self.request = request
        # The database to read ``home`` from, and with it every model that is written beside it.
        self.using = using
        self.home = home
        self.scopes: dict[tuple[type[Model], bool], Scope | None] = {}

    def get(self, model: type[Model], is_gated: bool = True) -> Scope | None:
        """Return None if the model is not registered, switched on and permitted."""
        key = (model, is_gated)
        if key not in self.scopes:
            catalog = self.request.catalog
            find = catalog.get if is_gated else catalog.declared
            component = cast(ModelComponent | None, find("model", model._meta.label_lower))
            self.scopes[key] = Scope(self, model, component) if component or not is_gated else None
        return self.scopes[key]

    def behind(self, model: type[Model]) -> Scope:
        """Return the rows of a model that is touched but never shown, such as a through table."""
        return cast(Scope, self.get(model, is_gated=False))

    def require(self, model: type[Model]) -> Scope:
        scope = self.get(model)
        if scope is None:
            raise NotFound("The record that this needs is of a model that is not available to you.")
        return scope

    def named(self, name: Any) -> Scope:
        component = find_model(self.request, name)
        model = component.resource.model
        scope = self.scopes[model, True] = Scope(self, model, component)
        return scope

    def cross(self, scope: Scope, member: Member) -> Scope | None:
        target = self.get(member.target) if member.target else None
        return target if target and scope.is_beside(target) else None

    def members(self, scope: Scope) -> list[Member]:
        return [m for m in scope.members.values() if not m.is_remote or self.cross(scope, m)]

    def member(self, scope: Scope, name: str) -> Member | None:
        member = scope.members.get(name) or respelled(scope, name)
        return None if member and member.is_remote and not self.cross(scope, member) else member

    def resolve(
        self, scope: Scope, text: Any, is_suffix: Callable[[str], bool] | None = None
    ) -> Path:
        """Follow a path. ``is_suffix`` tells the words, such as lookups, that may end it."""
        if not isinstance(text, str) or len(text) > 300:
            raise ToolError(f"{quote(text)} is not a field's name, such as 'customer__name'.")
        name, *rest = text.strip().replace(".", "__").split("__")
        steps: Steps = ()
        member = self.member(scope, name)
        while member and rest and member.target:
            target = self.cross(scope, member)
            following = self.member(target, rest[0]) if target else None
            if not following and is_suffix and is_suffix(rest[0]):
                break
            if target is None:
                raise ToolError(
                    f"{member.name!r} of {scope.name} cannot be followed, since the related model "
                    f"is not available to you in this database. Use {member.name!r}, its key."
                )
            steps, scope, member, name = (*steps, member), target, following, rest.pop(0)
        if member is None:
            raise unknown_field(scope.name, name, [m.name for m in self.members(scope)])
        if len(steps) + member.is_remote > conf.MAX_RELATION_DEPTH:
            raise ToolError(
                f"{quote(text)} crosses more than {conf.MAX_RELATION_DEPTH} relations. "
                "Start from a model nearer to that field."
            )
        if rest and is_suffix is None:
            raise ToolError(f"{quote(text)} goes on after {member.name!r}, which is no relation.")
        return self.path(steps, member, tuple(rest))

    def path(self, steps: Steps, member: Member, rest: tuple[str, ...] = ()) -> Path:
        hides_key = member.is_remote and not self.require(member.target).shows_key
        return Path(steps, member, rest, hides_key)


def respelled(scope: Scope, name: str) -> Member | None:
    """Find ``Status``, ``customer_id``, ``line_set`` and ``pk`` under the declared names."""
    name, keys = name.casefold(), key_members(scope.model)
    for member in scope.members.values():
        spellings = (getattr(member.field, kind, None) for kind in ("attname", "accessor_name"))
        if name in (member.name.casefold(), *spellings):
            return member
        if member.is_remote and name == member.field.name:
            return member
        if name == "pk" and len(keys) == 1 and member.field == keys[0].field:
            return member
    return None


def unknown_field(owner: str, name: str, names: Iterable[str]) -> ToolError:
    names = list(names)
    mend = did_you_mean(name, names) or f" It has: {', '.join(names)}."
    return ToolError(f"{owner} has no field {quote(name)}.{mend}")


def find_model(request: MCPRequest, name: Any) -> ModelComponent:
    """Find ``shop.order``, also as ``shop.Order`` or, if no other app has one, ``Order``."""
    name = str(name).strip().lower()
    component = request.catalog.get("model", name)
    if component is None:
        visible = request.catalog.visible("model")
        bare = name.rpartition(".")[2]
        alike = [other for other in visible if other.name.partition(".")[2] == bare]
        if len(alike) != 1 or "." in name:
            names = [other.name for other in alike or visible]
            mend = did_you_mean(name, names) or " describe_models lists the models."
            raise NotFound(f"There is no model {quote(name)}.{mend}")
        component = alike[0]
    return cast(ModelComponent, component)
