"""A project's queryset as a table to select from, so that no statement can reach past its rows.

Whatever the project has put into its QuerySet or model is called, and what it raises is a
refusal. Only where none but Django's own code would run is some of that work skipped.
"""

import logging
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.core.exceptions import EmptyResultSet, FullResultSet, PermissionDenied
from django.db import DatabaseError, InterfaceError, connections, router
from django.db.models import F, OrderBy, QuerySet
from django.db.models.signals import post_init
from django.db.models.sql import Query
from django.http import Http404
from django.utils.functional import cached_property

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal, ToolError
from mcp_app.orm.execution import time_limit
from mcp_app.orm.fields.kinds import has_descriptor, is_djangos, is_unbounded, replaced
from mcp_app.orm.fragments import Compiled
from mcp_app.orm.policy.shapes import shape_of
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.internals import iterable_of, pinned_database

logger = logging.getLogger("mcp_app.orm")

CHUNK_SIZE = 400  # SQLite's limit for composite keys.
WIDE_CHUNK_SIZE = 50  # For rows that can be of any size.
ITERATED_ROWS = 10  # Times MAX_ROWS.
MAX_TABLES = 1024
SAMPLE_ROWS = 20

tables: dict[Hashable, str] = {}  # SQL without its parameters, and so with nothing of a caller.

# Those that take part in a read.
QUERYSET_METHODS = frozenset(
    name
    for name in dir(QuerySet)
    if callable(method := getattr(QuerySet, name)) and not getattr(method, "alters_data", False)
)
FILTERING = frozenset(["filter", "_filter_or_exclude", "_filter_or_exclude_inplace"])
ITERATION = frozenset(["__iter__", "__getitem__", "_fetch_all", "_iterator", "iterator"])
LOADING = frozenset(["__init__", "__new__", "__getattribute__", "__setattr__", "from_db"])
EXPLAINED = (ToolError, Refusal, DatabaseError, InterfaceError, PermissionDenied, Http404)


class refusing:
    """Turn what a project's code raises into a refusal. Its text may not be for the caller."""

    def __init__(self, subject: str):
        self.subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, EXPLAINED):
            entry = log_failure(logger, f"Reading {self.subject}", error)
            raise ToolError(
                f"{self.subject} cannot be read so: the project's own code raised {kind.__name__}. "
                f"The server's log has the details under {entry}."
            ) from error


class Source:
    """The rows of one queryset."""

    def __init__(self, queryset: QuerySet[Any], hides_rows_in_python: bool | None = None):
        self.queryset = queryset
        self.model = model = queryset.model
        self.name = model._meta.label_lower
        query = queryset.query
        # A package may also replace methods on the object, as it hands it out.
        self.replaced = QUERYSET_METHODS.intersection(queryset.__dict__)
        if type(queryset) is not QuerySet:
            self.replaced |= QUERYSET_METHODS & replaced(type(queryset))
        iterable = iterable_of(queryset)
        has_iteration = not (is_djangos(iterable) and self.replaced.isdisjoint(ITERATION))
        self.may_drop_rows = has_iteration and hides_rows_in_python is not False
        # Whether Django's own code is all that would build its SQL, and all that makes instances.
        self.has_stock_sql = not self.replaced and type(query) is Query
        self.has_stock_rows = (
            self.has_stock_sql
            and not has_iteration
            and replaced(model).isdisjoint(LOADING)
            and not post_init.has_listeners(model)
        )
        has_window = query.where.contains_over_clause or (
            query.annotations and any(a.contains_over_clause for a in query.annotations.values())
        )
        # Whether a further filter() would only take rows away. Django applies it before a window
        # or DISTINCT ON, which then pick rows that they had left out.
        self.can_narrow = not (
            has_window or query.is_sliced or query.combinator or query.distinct_fields
        )
        self.has_own_filter = self.can_narrow and not self.replaced.isdisjoint(FILTERING)
        if self.has_own_filter:  # What that takes away from any answer, it takes from them all.
            self.queryset = queryset.filter(pk__isnull=False)
        self.db = self.queryset.db  # Once, since a router may choose another replica each time.
        # Whether it only picks rows of one table, so that its FROM and WHERE say it all.
        self.is_plain = (
            self.can_narrow
            and self.has_stock_sql
            and not has_iteration
            and has_plain_columns(model._meta)
            and not (query.annotations or query.extra or query.extra_tables or query.group_by)
        )

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with refusing(self.name), time_limit(connections[self.db]):
            yield

    def is_beside(self, other: "Source") -> bool:
        """Whether both are in one database, or its replicas, and so can be joined."""
        if self.db == other.db:
            return True
        is_pinned = pinned_database(self.queryset) or pinned_database(other.queryset)
        return not is_pinned and router.db_for_write(self.model) == router.db_for_write(other.model)

    def instances(self, **lookups: Any) -> Iterable[Any]:
        """Return the rows that match, as the queryset makes them."""
        with self.evaluating():
            if self.can_narrow:
                return list(self.queryset.using(self.db).filter(**lookups))
            matching = self.model._base_manager.using(self.db).filter(**lookups)
            keys = set(matching.values_list("pk", flat=True))
            rows = self.queryset.all()
            every = rows.iterator(CHUNK_SIZE) if self.has_stock_sql else rows
            return [row for row in every if row.pk in keys]

    def load(self, keys: Iterable[Any]) -> Iterator[Any]:
        """Yield the instances with these keys, of which few are in memory at once."""
        keys = [key for key in dict.fromkeys(keys) if key is not None]
        size = WIDE_CHUNK_SIZE if is_wide(self.model._meta) and self.can_narrow else CHUNK_SIZE
        for start in range(0, len(keys), size):
            yield from self.instances(pk__in=keys[start : start + size])

    def existing(self, keys: Collection[Any]) -> set[Any]:
        """Return those of the keys whose rows are here."""
        if self.may_drop_rows or not self.can_narrow:
            return {row.pk for row in self.load(keys)}
        keys, found = list(keys), set[Any]()
        with self.evaluating():
            for start in range(0, len(keys), CHUNK_SIZE):
                rows = self.queryset.filter(pk__in=keys[start : start + CHUNK_SIZE])
                found.update(as_djangos(rows).order_by().values_list("pk", flat=True))
        return found

    def keys(self) -> Iterable[Any]:
        """Return the rows' keys, for an ``in`` lookup."""
        with refusing(self.name):
            if self.can_narrow:
                return as_djangos(self.kept.order_by()).values("pk")
            return list(as_djangos(self.kept).values_list("pk", flat=True))

    @cached_property
    def kept(self) -> QuerySet[Any]:
        """The queryset, less the rows that it drops as it is iterated, which SQL cannot know."""
        if not self.may_drop_rows:
            return self.queryset
        limit = ITERATED_ROWS * conf.MAX_ROWS
        with self.evaluating():
            keys = list(as_djangos(self.queryset).values_list("pk", flat=True)[: limit + 1])
        dropped = set(keys) - self.existing(keys) if len(keys) <= limit else None
        if dropped is None or (dropped and not self.can_narrow):
            raise ToolError(
                f"{self.name} can be listed, but not counted or joined: its QuerySet may drop rows "
                "as it is iterated, and they cannot all be tried. If it drops none, the project "
                "must declare hides_rows_in_python=False; otherwise, filter in get_queryset()."
            )
        return self.queryset.exclude(pk__in=dropped) if dropped else self.queryset

    def alters(self, field: Any) -> bool:
        """Whether loading changes a column that only Django's own field would convert."""
        return field in loaded_plainly(self.model._meta) and field in self.altered

    @cached_property
    def altered(self) -> set[Any]:
        """The fields whose columns, in a few rows, differ from what their instances hold."""
        if self.queryset.query.combinator:
            return set()
        copies = {f"mcp_raw_{field.name}": field for field in loaded_plainly(self.model._meta)}
        with self.evaluating():
            rows = self.queryset.annotate(**{name: F(field.name) for name, field in copies.items()})
            loaded = [row.__dict__ for row in rows[:SAMPLE_ROWS]]
        return {
            field
            for name, field in copies.items()
            if any(row[name] != row[field.name] for row in loaded if {name, field.name} <= {*row})
        }

    def matching(self, connection: Any, **lookups: Any) -> Compiled:
        """Return a SELECT of the keys that the queryset's own ``filter()`` finds."""
        keys = [field.attname for field in self.model._meta.pk_fields]
        with refusing(self.name):
            rows = as_djangos(self.queryset.filter(**lookups)).order_by().values(*keys)
            return compile_query(rows.query, connection)

    @cached_property
    def orders(self) -> dict[str, dict[str, OrderBy] | None]:
        """What its own ``order_by()`` makes of each field, by column; None where that raises."""
        found: dict[str, dict[str, OrderBy] | None] = {}
        if "order_by" not in self.replaced:
            return found
        rows = self.queryset.all()
        rows.query.clear_limits()
        for field in self.model._meta.concrete_fields:
            try:
                terms = tuple(rows.order_by(field.name).query.order_by)
            except Exception:
                found[field.name] = None
            else:
                if terms and terms != (field.name,):
                    prefix = f"mcp_order_{len(found)}"
                    found[field.name] = {f"{prefix}_{i}": as_order(t) for i, t in enumerate(terms)}
        return found

    def columns_behind(self, name: str) -> Sequence[str]:
        """Return what the queryset's own ``values()`` selects for a field.

        Several are a translation and its fallbacks, say, of which Python takes one.
        """
        if self.replaced.isdisjoint(["values", "_values"]):
            return [name]
        return self.queryset.values(name).query.values_select

    def as_table(
        self, connection: Any, annotations: Sequence[str], by_key: bool, is_checked: bool = False
    ) -> Compiled:
        """With ``is_checked``, rows that iteration drops stay in, for the caller to take out."""
        with refusing(self.name):
            if self.is_plain:
                return known_table(self.queryset.query, connection, by_key)
            return self.derived_table(
                self.queryset if is_checked else self.kept, connection, annotations
            )

    def derived_table(self, rows: Any, connection: Any, annotations: Sequence[str]) -> Compiled:
        """Return any queryset as a table whose columns are named like the instances' attributes."""
        names = [field.attname for field in self.model._meta.concrete_fields]
        if not (rows.query.is_sliced or rows.query.distinct_fields):
            rows = rows.order_by()
        quote, columns = connection.ops.quote_name, "*"
        if self.has_stock_sql:
            query = rows.values(*names, *annotations).query
        elif rows.query.combinator:
            if self.orders:
                raise ToolError(
                    f"{self.name} is a union of querysets that rewrite its fields. "
                    "The project must join them with | in get_queryset()."
                )
            query = as_djangos(rows).values(*names, *annotations).query
        else:
            behind = zip(names, map(self.columns_behind, names), strict=True)
            sources = [found[0] if len(found) == 1 else name for name, found in behind]
            own = {f"mcp_{index}": F(name) for index, name in enumerate(sources)}
            terms = [term for found in self.orders.values() for term in (found or {}).items()]
            orders = {alias: term.expression for alias, term in terms}
            query = rows.annotate(**own, **orders).values(*own, *orders, *annotations).query
            renamed = [f"{alias} AS {quote(name)}" for alias, name in zip(own, names, strict=True)]
            columns = ", ".join([*renamed, *orders, *map(quote, annotations)])
        text, params = compile_query(query, connection)
        if query.combinator_all or (not query.group_by and may_repeat_rows(query)):
            columns = f"DISTINCT {columns}"
        return f"({text})" if columns == "*" else f"(SELECT {columns} FROM ({text}) own)", params


def as_djangos(queryset: QuerySet[Any]) -> QuerySet[Any]:
    """Return the same query in Django's own class, since a project's may expect instances."""
    if type(queryset) is QuerySet:
        return queryset
    return QuerySet(queryset.model, queryset.query.chain(), pinned_database(queryset))


def as_order(term: Any) -> OrderBy:
    if isinstance(term, str):
        return OrderBy(F(term.lstrip("-")), descending=term.startswith("-"))
    return term if isinstance(term, OrderBy) else OrderBy(term)


def compile_query(query: Query, connection: Any) -> Compiled:
    query.select_for_update = False
    compiler = query.get_compiler(connection=connection)
    compiler.elide_empty = False
    compiled: Compiled = compiler.as_sql()
    return compiled


@cache
def is_wide(opts: Any) -> bool:
    return any(is_unbounded(field) for field in opts.concrete_fields)


@cache
def loaded_plainly(opts: Any) -> list[Any]:
    fields = [f for f in opts.concrete_fields if not (f.is_relation or f.primary_key)]
    return [f for f in fields if is_djangos(type(f)) and not has_descriptor(f, opts.model)]


@cache
def has_plain_columns(opts: Any) -> bool:
    """Whether all are in one table, and none needs SQL of its field's own around it."""
    methods = [m for f in opts.concrete_fields for m in (f.get_col, f.select_format)]
    is_stock = all(method.__module__.startswith("django.db.") for method in methods)
    return is_stock and not opts.concrete_model._meta.parents


def may_repeat_rows(query: Query) -> bool:
    fields: Any = [getattr(join, "join_field", None) for join in query.alias_map.values()]
    return not all(f and (f.one_to_one or (f.many_to_one and f.concrete)) for f in fields[1:])


def known_table(query: Query, connection: Any, by_key: bool) -> Compiled:
    """Return what ``plain_table()`` does, whose text is compiled once for each shape of query."""
    if (found := shape_of(query, connection)) is None:
        return plain_table(query, connection, by_key)
    shape, params = found
    key = (shape, query.get_meta().db_table, connection.alias, by_key)
    if text := tables.get(key):
        return text, params
    text, compiled = plain_table(query, connection, by_key)
    if list(compiled) == params:
        if len(tables) >= MAX_TABLES:
            tables.clear()
        tables[key] = text
    return text, compiled


def plain_table(query: Query, connection: Any, by_key: bool) -> Compiled:
    """Return a table with the model's own column names, without compiling a list of them."""
    opts, quote = query.get_meta(), connection.ops.quote_name
    table = quote(opts.db_table)
    if not query.where.children:
        return table, []
    compiler = query.get_compiler(connection=connection)
    try:
        where, where_params = compiler.compile(query.where)
    except EmptyResultSet:
        where, where_params = "0 = 1", []
    except FullResultSet:  # Its joins still leave rows out.
        where, where_params = "1 = 1", []
    sources, params = compiler.get_from_clause()
    params = [*params, *where_params]
    rows = f"FROM {' '.join(sources) or table} WHERE ({where})"
    # SQLite would compute all of a subquery with joins just to look a few of its rows up.
    is_probed = by_key and connection.vendor == "sqlite"
    if len(sources) < 2 or not (is_probed or may_repeat_rows(query)):
        return f"(SELECT {table}.* {rows})", params
    inner, outer = (
        ", ".join(f"{name}.{quote(field.column)}" for field in opts.pk_fields)
        for name in (table, "mcp_row")
    )
    if is_probed:
        condition = f"EXISTS (SELECT 1 {rows} AND ({inner}) = ({outer}))"
    else:
        condition = f"({outer}) IN (SELECT {inner} {rows})"
    return f"(SELECT * FROM {table} mcp_row WHERE {condition})", params
