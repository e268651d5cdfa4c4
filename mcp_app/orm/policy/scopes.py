"""One declared model, and the fields and rows that it has for one request."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any, cast

from django.db import connections
from django.db.models import Manager, Model, Q, QuerySet

from mcp_app.core.components import Component
from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.output import as_cell, as_json
from mcp_app.orm.fragments import Compiled, Sql, compose, join
from mcp_app.orm.policy import masks, parents
from mcp_app.orm.policy.members import Member, find_members, key_members, spellings
from mcp_app.orm.policy.sources import Source, refusing
from mcp_app.orm.policy.switches import Limits, limits_of
from mcp_app.orm.resources import ModelResource, overrides
from mcp_app.runtime.internals import pinned_database as pinned_database
from mcp_app.runtime.request import MCPRequest

NO_LIMITS: Limits = (frozenset(), frozenset())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelComponent(Component):
    kind = "model"

    resource: ModelResource
    # Compiled reads. They hold no rows, and nothing of a request; see ``plans.get_plan``.
    plans: dict[Any, list[Any]] = field(default_factory=dict, repr=False)

    def is_available(self, request: MCPRequest) -> bool:
        # A declared permission takes the place of Django's, but not of the project's own hook.
        if self.permission is not None and not overrides(self.resource, "has_view_permission"):
            return True
        return self.resource.has_view_permission(request)


default_resource = cache(ModelResource)


def queryset_of(resource: ModelResource, request: MCPRequest) -> QuerySet[Any]:
    with refusing(resource.model._meta.label_lower):
        rows: Any = resource.get_queryset(request)
        return cast("QuerySet[Any]", rows.all() if isinstance(rows, Manager) else rows)


class Scope:
    """A model as one request sees it. With no component, it has all of its rows and no field."""

    def __init__(
        self,
        request: MCPRequest,
        model: type[Model],
        component: ModelComponent | None,
        using: str | None,
        behind: Callable[[type[Model]], "Scope"],
    ):
        self.model = model
        self.component = component
        self.name = model._meta.label_lower
        self.resource = resource = component.resource if component else default_resource(model)
        # A model that cannot be read spoils only the calls that need its rows.
        self.refusal: ToolError | None = None
        try:
            self.rows = self.find_rows(request, using, behind)
        except ToolError as refusal:
            self.refusal, self.rows = refusal, Source(QuerySet(model, using=using).none())
        self.db = self.rows.db
        query = self.rows.queryset.query
        fields = resource.get_fields(request)
        fields = (fields,) if isinstance(fields, str) else tuple(fields)
        self.limits = limits_of(request, component) if component else NO_LIMITS
        # Relations too, crossable or not.
        self.members = declared_members(resource, fields, self.limits)
        self.annotations: list[str] = []
        if query.annotations:
            members, selected = dict(find_members(resource, fields)), query.annotation_select
            self.annotations = [name for name in members if name in selected]
            members |= {name: Member(name, expression=selected[name]) for name in self.annotations}
            self.members = limit_members(resource, members, self.limits)
        # Equal signatures give equal SQL, but for what a queryset computes or rewrites.
        self.is_repeatable = not self.annotations and "order_by" not in self.rows.replaced
        order = (query.order_by, query.default_ordering, query.standard_ordering)
        ways = (self.rows.is_plain, self.rows.has_stock_rows)
        self.signature = (component, fields, self.limits, self.db, ways, order)

    def find_rows(
        self, request: MCPRequest, using: str | None, behind: Callable[[type[Model]], "Scope"]
    ) -> Source:
        resource = self.resource
        if self.component is None:
            return Source(self.model._base_manager.using(using))
        if fault := parents.find_fault(resource, partial(request.gate.declared, "model")):
            problem, mend = fault
            raise ToolError(f"{self.name} is not served. {problem} For the project: {mend}")
        queryset = queryset_of(resource, request)
        with refusing(self.name):
            if using and not pinned_database(queryset):
                queryset = queryset.using(using)
            rows = Source(queryset, resource.hides_rows_in_python)
            for path in parents.parent_paths(resource):
                parent = behind(parents.parent_model(self.model, path)).source
                if not (rows.can_narrow and rows.is_beside(parent)):
                    raise ToolError(
                        f"{self.name} is a slice, a union or a window, or {path!r} is in another "
                        "database, so 'scoped_by' cannot narrow it. The project must do that in "
                        "get_queryset()."
                    )
                queryset = queryset.filter(**{f"{path}__pk__in": parent.keys()})
                rows = Source(queryset, resource.hides_rows_in_python)
            return rows

    @property
    def source(self) -> Source:
        if self.refusal:
            raise self.refusal
        return self.rows

    @property
    def is_whole(self) -> bool:
        """Whether it is sure that no row of the table is hidden."""
        return self.source.is_plain and not self.source.queryset.query.where

    @property
    def shows_key(self) -> bool:
        fields = [member.field for member in self.members.values()]
        return all(key.field in fields for key in key_members(self.model))

    def withheld(self, name: str) -> bool:
        """Whether an operator has switched the field off."""
        return not self.limits[0].isdisjoint(spellings(self.model, name))

    def existing(self, keys: Collection[Any]) -> set[Any]:
        """Return those of the keys whose rows the caller may see."""
        return self.source.existing(keys)

    def show(self, instance: Model, member: Member, is_typed: bool = False) -> Any:
        """Return the JSON for a column, an annotation or a property of an instance."""
        convert = as_cell if is_typed else as_json
        with refusing(f"{member.name!r} of {self.name}"):
            if member.getter:
                return convert(member.getter(instance))
            value = getattr(instance, member.field.attname if member.field else member.name)
            if member.mask:
                connection = connections[self.db]
                return masks.mask_stored(member.mask, value, member.stored_field, connection)
            return convert(value, member.output_field)

    def column(self, alias: str, member: Member, connection: Any) -> Sql:
        """Return a member's column, in the table that ``Source.as_table()`` gives."""
        own, stored = member.field, member.stored_field
        if not self.source.has_stock_rows and not member.mask and self.source.alters(own):
            raise ToolError(f"{member.name!r} is changed as it is loaded, so it can only be shown.")
        name = (own.column if self.source.is_plain else own.attname) if own else member.name
        text = f"{alias}.{connection.ops.quote_name(name)}"
        if not own and member.kind == "decimal" and connection.vendor == "sqlite":
            # SQLite computed it in floating point, and must still compare it as a number.
            places = stored.decimal_places
            text = f"CAST({text if places is None else f'ROUND({text}, {places})'} AS NUMERIC)"
        column = Sql(text, (), stored)
        return masks.mask_column(member.mask, column, connection) if member.mask else column

    def refuse_fallback(self, member: Member) -> None:
        """Refuse a column that is empty in rows whose instances show another's value."""
        source, name = self.source, getattr(member.field, "attname", "")
        if name and member.kind == "string" and source.columns_behind(name)[1:]:
            rows = source.queryset if source.can_narrow else self.model._default_manager.all()
            with source.evaluating():
                is_needed = rows.filter(Q((name, "")) | Q((f"{name}__isnull", True))).exists()
            if is_needed:
                raise ToolError(
                    f"In some rows {member.name!r} falls back on another column, such as another "
                    "language's, which only query_records can show. Use a key in its place."
                )

    def as_table(self, connection: Any, members: Sequence[Member]) -> Compiled:
        """Return a SELECT, in brackets, of these members of the rows that the caller may see."""
        for member in members:
            self.refuse_fallback(member)
        table = Sql(*self.source.as_table(connection, self.annotations, by_key=False))
        columns = [
            compose(
                "{} AS {}",
                self.column("seen", m, connection),
                Sql(connection.ops.quote_name(m.column)),
            )
            for m in members
        ]
        sql = compose("(SELECT {} FROM {} seen)", join(", ", columns or [Sql("1")]), table)
        return sql.text, sql.params

    def is_beside(self, other: "Scope") -> bool:
        return self.rows.is_beside(other.rows)


@lru_cache(maxsize=2048)
def declared_members(
    resource: ModelResource, fields: tuple[str, ...], limits: Limits
) -> Mapping[str, Member]:
    return limit_members(resource, find_members(resource, fields), limits)


def limit_members(
    resource: ModelResource, members: Mapping[str, Member | None], limits: Limits
) -> Mapping[str, Member]:
    """Leave out what is switched off, and mask what is masked. Every path starts from these."""
    off, masked = limits[0], limits[1].union(resource.masked_fields)
    shown = {}
    for name, member in members.items():
        names = spellings(resource.model, name) if off or masked else ()
        if member is None or not off.isdisjoint(names):
            continue
        if masked.isdisjoint(names):
            shown[name] = member
        elif member.can_mask:
            owner = member.field.model if member.field else resource.model
            shown[name] = masked_member(member, f"{owner._meta.label_lower}.{name}")
    return shown


def masked_member(member: Member, mask: str) -> Member:
    if not member.why_not("group"):
        return replace(member, mask=mask)

    def getter(instance: Model) -> Any:
        if member.getter:
            return masks.mask_json(mask, as_json(member.getter(instance)))
        return masks.mask_json(mask, as_json(getattr(instance, member.name), member.output_field))

    return Member(member.name, getter=getter, doc=member.doc, mask=mask)
