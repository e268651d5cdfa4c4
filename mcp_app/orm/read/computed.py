"""A project's expression, such as ``Lower("name")``, over the columns that a caller sees."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import FieldError
from django.db.models import F, Q
from django.db.models.expressions import RawSQL
from django.db.models.functions import Random
from django.db.models.sql import Query

from mcp_app.orm.fields.kinds import kind_of
from mcp_app.orm.fragments import Sql, compile_expression, compose


def compile_over(order: Any, column: Callable[[str], Sql], connection: Any) -> Sql | None:
    """Return None unless its value follows from those columns alone, and has an order."""
    parts = list(order.flatten())
    names = {part.name for part in parts if isinstance(part, F)}  # type: ignore[attr-defined]
    names = names.union(*(part.referenced_base_fields for part in parts if isinstance(part, Q)))
    if not names or any(isinstance(part, RawSQL | Random) for part in parts):
        return None
    query = Query(None)  # It has no model, so no other name can be resolved.
    for name in names:
        query.add_annotation(column(name), name, select=False)
    try:
        resolved = order.expression.resolve_expression(query)
        sql = compile_expression(resolved, connection, resolved.output_field)
    except (FieldError, TypeError, ValueError):
        return None
    is_wider = resolved.contains_aggregate or resolved.contains_over_clause or "SELECT " in sql.text
    if is_wider or kind_of(sql.output_field) in ("array", "base64", "json", "other"):
        return None
    return compose("({})", sql, field=sql.output_field)
