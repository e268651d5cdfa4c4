"""A queryset as a table to select from, so that no statement can reach past its rows."""

from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models import QuerySet
from django.db.models.sql import Query

from mcp_app.orm.policy.fingerprints import fingerprint, is_djangos
from mcp_app.orm.read.fragments import Compiled

CHUNK_SIZE = 2000
MAX_KNOWN_TABLES = 4096

# SQL by fingerprint, since a caller's get_queryset() mostly returns the same one each time.
known_tables: dict[Hashable, Compiled] = {}


class Source:
    """The rows of one queryset."""

    def __init__(self, queryset: QuerySet[Any]):
        self.queryset = queryset
        query = queryset.query
        self.fingerprint = fingerprint(query)
        has_window = (not self.fingerprint and query.where.contains_over_clause) or (
            query.annotations and any(a.contains_over_clause for a in query.annotations.values())
        )
        # Whether a further filter() would only take rows away. Django applies it before a window
        # or DISTINCT ON, which then pick rows that they had left out.
        self.can_narrow = not (
            has_window or query.is_sliced or query.combinator or query.distinct_fields
        )
        # Whether it only picks rows of one table, so that its FROM and WHERE say it all.
        self.is_plain = (
            self.can_narrow
            and type(query) is Query
            and has_plain_columns(queryset.model._meta)
            and not (query.annotations or query.extra or query.extra_tables or query.group_by)
        )

    def as_table(self, connection: Any, by_key: bool, annotations: Iterable[str]) -> Compiled:
        if not self.is_plain:
            return derived_table(self.queryset, connection, annotations)
        if not self.fingerprint:
            return plain_table(self.queryset, connection, by_key)
        key = (self.fingerprint, connection.alias, by_key)
        if (table := known_tables.get(key)) is None:
            if len(known_tables) >= MAX_KNOWN_TABLES:
                known_tables.clear()
            table = known_tables[key] = plain_table(self.queryset, connection, by_key)
        return table

    def instances(self, **lookups: Any) -> Iterable[Any]:
        """Return the rows that match, as the queryset makes them."""
        if self.can_narrow:
            return self.queryset.filter(**lookups)
        matching = self.queryset.model._base_manager.using(self.queryset.db).filter(**lookups)
        keys = set(matching.values_list("pk", flat=True))
        return (row for row in self.queryset.iterator(CHUNK_SIZE) if row.pk in keys)

    def keys(self) -> Iterable[Any]:
        """Return the rows' keys, for an ``in`` lookup."""
        if self.can_narrow:
            return self.queryset.order_by().values("pk")
        return list(self.queryset.values_list("pk", flat=True))


@cache
def has_plain_columns(opts: Any) -> bool:
    """Whether all are in one table, and none needs SQL of its field's own around it."""
    methods = [m for f in opts.concrete_fields for m in (f.get_col, f.select_format)]
    return not opts.concrete_model._meta.parents and all(map(is_djangos, methods))


def may_repeat_rows(query: Query) -> bool:
    joins: Any = list(query.alias_map.values())[1:]
    fields = [join.join_field for join in joins]
    return not all(field.one_to_one or (field.many_to_one and field.concrete) for field in fields)


def plain_table(queryset: QuerySet[Any], connection: Any, by_key: bool) -> Compiled:
    """Return a table with the model's own column names, at a fraction of Django's cost."""
    query, opts, quote = queryset.query, queryset.model._meta, connection.ops.quote_name
    table = quote(opts.db_table)
    if not query.where.children:
        return table, []
    compiler = query.get_compiler(connection=connection)
    try:
        where, where_params = compiler.compile(query.where)
    except EmptyResultSet:
        where, where_params = "0 = 1", []
    except FullResultSet:
        return table, []
    sources, params = [table], []
    for alias, source in query.alias_map.items():
        if source.join_type and query.alias_refcount[alias]:
            text, source_params = compiler.compile(source)
            sources.append(text)
            params += source_params
    params += where_params
    rows = f"FROM {' '.join(sources)} WHERE ({where})"
    # SQLite would compute all of a subquery with joins just to look a few of its rows up.
    is_probed = by_key and len(sources) > 1 and connection.vendor == "sqlite"
    if not is_probed and not may_repeat_rows(query):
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


def derived_table(queryset: QuerySet[Any], connection: Any, annotations: Iterable[str]) -> Compiled:
    """Return any queryset as a table whose columns are named like the instances' attributes."""
    query = queryset.query
    if not (query.is_sliced or query.distinct_fields):
        queryset = queryset.order_by()
    names = [field.attname for field in queryset.model._meta.concrete_fields]
    query = queryset.values(*names, *annotations).query
    query.select_for_update = False
    text, params = query.get_compiler(connection=connection, elide_empty=False).as_sql()
    if query.combinator_all or (not query.group_by and may_repeat_rows(query)):
        text = f"SELECT DISTINCT * FROM ({text}) mcp_rows"
    return f"({text})", params
