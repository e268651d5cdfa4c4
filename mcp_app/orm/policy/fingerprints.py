"""Telling that two querysets compile to the same FROM and WHERE, without compiling them.

Only Django's own lookups, fields and joins, with plain values, have a fingerprint. Anything else
may consult the request, the tenant or the clock as it is compiled.
"""

from collections.abc import Hashable
from functools import cache
from typing import Any
from uuid import UUID

from django.db.models import ForeignKey, OneToOneField
from django.db.models.expressions import Col
from django.db.models.sql import Query
from django.db.models.sql.datastructures import Join
from django.db.models.sql.where import WhereNode

PLAIN_VALUES = (bool, int, str, UUID)


class Unusual(Exception):
    pass


def fingerprint(query: Query) -> Hashable | None:
    _, *joins = query.alias_map.values() or [None]
    model = query.model, query.get_meta().db_table  # A project may switch tables by tenant.
    try:
        return model, of_condition(query.where), *[of_join(query, join) for join in joins]
    except Unusual:
        return None


def of_condition(node: Any) -> tuple[Any, ...]:
    if type(node) is WhereNode:
        return node.connector, node.negated, *map(of_condition, node.children)
    column, value = getattr(node, "lhs", None), getattr(node, "rhs", None)
    if type(column) is not Col or type(value) not in PLAIN_VALUES:
        raise Unusual
    if not (is_djangos(type(node)) and is_stock(column.target)):
        raise Unusual
    return type(node), column.alias, column.target.column, type(value), value


def of_join(query: Query, join: Any) -> Hashable:
    field = getattr(join.join_field, "field", join.join_field) if type(join) is Join else None
    if type(field) not in (ForeignKey, OneToOneField) or join.filtered_relation:
        raise Unusual
    is_used = query.alias_refcount[join.table_alias] > 0
    return join.table_alias, join.join_type, join.parent_alias, join.join_field, is_used


@cache
def is_stock(field: Any) -> bool:
    if field.generated or not is_djangos(type(field)):
        return False
    return not field.is_relation or is_stock(field.target_field)


def is_djangos(code: Any) -> bool:
    return bool(code.__module__.startswith("django.db.models."))
