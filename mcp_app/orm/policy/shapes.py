"""Telling that two querysets have the same SQL but for its parameters, without compiling it.

A scope is the same query for each caller, and compiling it costs as much as the rest of a read.
Only Django's own lookups, fields and joins have a shape: any other may consult the request, the
tenant or the clock as it is compiled.
"""

from collections.abc import Hashable
from functools import cache
from typing import Any

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models import ForeignKey, OneToOneField
from django.db.models.expressions import Col
from django.db.models.sql import Query
from django.db.models.sql.datastructures import BaseTable, Join
from django.db.models.sql.where import WhereNode

from mcp_app.orm.fields.kinds import is_djangos, kind_of
from mcp_app.orm.fragments import NO_QUERY
from mcp_app.runtime.internals import pinned_database

LOOKUPS = ("exact", "in", "isnull", "gt", "gte", "lt", "lte")
KINDS = ("boolean", "date", "datetime", "integer", "string", "uuid")
# A subquery with any of these is more than columns, tables and a condition.
CLAUSES = (
    *("annotations", "combinator", "default_cols", "distinct", "extra", "extra_order_by"),
    *("extra_tables", "group_by", "is_sliced", "order_by", "select_for_update", "select_related"),
)


class Unusual(Exception):
    pass


def shape_of(query: Query, connection: Any) -> tuple[Hashable, list[Any]] | None:
    """Return what decides the text of a query's FROM and WHERE, and their parameters."""
    if not is_djangos(type(connection)):
        return None
    params: list[Any] = []
    try:
        return of_query(query, NO_QUERY.get_compiler(connection=connection), params), params
    except (Unusual, EmptyResultSet, FullResultSet):
        return None


def of_query(query: Query, compiler: Any, params: list[Any]) -> Hashable:
    tables = [
        of_table(table, query.alias_refcount[name]) for name, table in query.alias_map.items()
    ]
    return query.model, *tables, of_condition(query.where, compiler, params)


def of_table(table: Any, uses: int) -> Hashable:
    if type(table) is BaseTable:
        return table.table_name, table.table_alias
    field = getattr(table.join_field, "field", table.join_field) if type(table) is Join else None
    if type(field) not in (ForeignKey, OneToOneField) or table.filtered_relation:
        raise Unusual
    return table.identity, table.table_alias, table.join_type, uses > 0


def of_condition(node: Any, compiler: Any, params: list[Any]) -> Hashable:
    if type(node) is WhereNode:
        parts = [of_condition(child, compiler, params) for child in node.children]
        return node.connector, node.negated, *parts
    if not is_djangos(type(node)) or getattr(node, "lookup_name", None) not in LOOKUPS:
        raise Unusual
    return node.__class__, of_column(node.lhs), of_operand(node, compiler, params)


def of_operand(lookup: Any, compiler: Any, params: list[Any]) -> Hashable:
    value = lookup.rhs
    if type(value) is bool:
        return value
    if type(value) is Query and not any(getattr(value, name) for name in CLAUSES):
        head = (*map(of_column, value.select), *(value.selected or ()), value.default_ordering)
        return head, pinned_database(value), of_query(value, compiler, params)
    items = value if type(value) in (list, tuple) else [value]
    if any(hasattr(item, "resolve_expression") for item in items):
        raise Unusual
    placeholders, values = lookup.process_rhs(compiler, compiler.connection)
    params += values
    return str(placeholders)


def of_column(column: Any) -> Hashable:
    if type(column) is not Col or not is_plain(column.target):
        raise Unusual
    return column.alias, column.target


@cache
def is_plain(field: Any) -> bool:
    if field.generated or not (is_djangos(type(field)) and field.column):
        return False
    return is_plain(field.target_field) if field.is_relation else kind_of(field) in KINDS
