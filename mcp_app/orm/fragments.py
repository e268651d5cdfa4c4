"""Pieces of SQL. Django compiles every lookup and function; this only puts them together."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from django.core.exceptions import EmptyResultSet, FullResultSet
from django.db.models.expressions import BaseExpression, Combinable
from django.db.models.sql import Query

Compiled = tuple[str, Sequence[Any]]

# Stands for what depends on the request, such as a model's visible rows. Its parameter fills it in.
SLOT = "\0"
NO_QUERY = Query(None)


class Sql(BaseExpression, Combinable):
    """Compiled SQL, to which Django's lookups and functions can be applied.

    It is no ``Expression``, which is slow to make since it can be deconstructed.
    """

    def __init__(self, text: str, params: Sequence[Any] = (), output_field: Any = None):
        self.output_field = output_field
        self.text = text
        self.params = params

    def resolve_expression(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return self.text, list(self.params)


TRUE = Sql("1 = 1")
FALSE = Sql("0 = 1")


def compose(template: str, *parts: Sql, field: Any = None) -> Sql:
    """Fill each ``{}`` of a template, which must never hold a caller's text."""
    texts: list[str] = []
    params: list[Any] = []
    for part in parts:
        texts.append(part.text)
        params += part.params
    return Sql(template.format(*texts), params, field)


def join(separator: str, parts: Sequence[Sql]) -> Sql:
    if len(parts) == 1:
        return parts[0]
    return compose(separator.join(["{}"] * len(parts)), *parts)


def all_of(conditions: Sequence[Sql]) -> Sql:
    return join(" AND ", conditions) if conditions else TRUE


def any_of(conditions: Sequence[Sql]) -> Sql:
    return compose("({})", join(" OR ", conditions)) if conditions else FALSE


def named(prefix: str, columns: Iterable[Sql]) -> list[Sql]:
    return [compose(f"{{}} AS {prefix}{index}", column) for index, column in enumerate(columns)]


def is_in(columns: Sequence[Sql], keys: Sequence[Sequence[Any]], connection: Any) -> Sql:
    """Match keys that are given as the database itself returned them."""
    row = "%s" if len(columns) == 1 else f"({', '.join(['%s'] * len(columns))})"
    prefix = "VALUES " if len(columns) > 1 and connection.vendor == "sqlite" else ""
    values = Sql(prefix + ", ".join([row] * len(keys)), [part for key in keys for part in key])
    return compose("({}) IN ({})", join(", ", columns), values)


def compile_expression(expression: Any, connection: Any, field: Any = None) -> Sql:
    compiler = NO_QUERY.get_compiler(connection=connection)
    try:
        text, params = compiler.compile(expression)
    except EmptyResultSet:
        return FALSE
    except FullResultSet:
        return TRUE
    return Sql(text, params, field)
