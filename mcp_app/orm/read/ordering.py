"""A total order of rows, and the condition that continues it after a given row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import F, OrderBy

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.kinds import is_unbounded
from mcp_app.orm.fragments import Sql, all_of, any_of, compile_expression, compose, join
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import json_keys
from mcp_app.orm.read.joins import Joins

MAX_TERMS = 10
MAX_POSITION = 200  # Characters of a text that a cursor holds.


class Term(NamedTuple):
    column: Sql
    is_descending: bool
    is_nullable: bool
    path: Path | None = None

    def as_order(self, connection: Any) -> Sql:
        """Nulls come last on every database, so that a top ten does not start with them."""
        if not self.is_nullable or connection.features.supports_order_by_nulls_modifier:
            direction = "DESC" if self.is_descending else "ASC"
            return compose(f"{{}} {direction}{' NULLS LAST' * self.is_nullable}", self.column)
        column: Any = self.column
        order = OrderBy(column, descending=self.is_descending, nulls_last=True)
        return compile_expression(order, connection)

    def compare(self, operator: str, value: Any) -> Sql:
        if value is None:
            return compose("{} IS NULL", self.column)
        return compose(f"{{}} {operator} {{}}", self.column, Sql("%s", [value]))

    def beyond(self, value: Any, or_equal: str = "") -> Sql:
        condition = self.compare(("<" if self.is_descending else ">") + or_equal, value)
        return any_of([condition, self.compare("=", None)]) if self.is_nullable else condition


def order_by(terms: Sequence[Term], connection: Any) -> Sql:
    return join(", ", [term.as_order(connection) for term in terms])


def after(terms: Sequence[Term], position: Sequence[Any]) -> Sql:
    alternatives: list[Sql] = []
    equal: list[Sql] = []
    for term, value in zip(terms, position, strict=True):
        if value is not None:
            alternatives.append(all_of([*equal, term.beyond(value)]))
        equal.append(term.compare("=", value))
    # This adds nothing but a range that an index can seek to.
    start = equal[0] if position[0] is None else terms[0].beyond(position[0], "=")
    return all_of([start, any_of(alternatives)])


def read_direction(text: Any) -> tuple[str, bool]:
    """Read ``-total``, and also ``total desc``."""
    if not isinstance(text, str):
        raise ToolError(f"'order_by' takes names such as '-total', not {quote(text)}.")
    name, _, word = text.strip().rpartition(" ")
    if name and word.lower() in ("asc", "desc"):
        return name.strip(), word.lower() == "desc"
    return text.strip().lstrip("+-"), text.strip().startswith("-")


def default_names(scope: Scope) -> tuple[str, ...]:
    """Return the ordering of the queryset or of the model, as far as it is by name."""
    query = scope.source.queryset.query
    declared = query.order_by or (query.default_ordering and scope.model._meta.ordering) or ()
    names = []
    for item in declared:
        is_descending = getattr(item, "descending", False)
        item = item.expression if isinstance(item, OrderBy) else item
        name = item.name if isinstance(item, F) else item  # type: ignore[attr-defined]
        if isinstance(name, str):
            is_descending ^= name.startswith("-") ^ (not query.standard_ordering)
            names.append("-" * is_descending + name.lstrip("-"))
    return tuple(names)


def get_terms(joins: Joins, scope: Scope, base: Steps, names: Sequence[Any]) -> list[Term]:
    """Order by ``names``, or else by default; then by key, so that no two rows tie."""
    if len(names) > MAX_TERMS:
        raise ToolError(f"'order_by' can hold {MAX_TERMS} names.")
    terms = [term for name in names for term in terms_for(joins, scope, base, name)]
    for name in () if names else default_names(scope):
        with suppress(ToolError):  # The order of a hidden field would give it away.
            terms += terms_for(joins, scope, base, name)
    if joins.connection.vendor == "mysql":
        terms = list(map(by_beginning, terms))
    terms += [Term(column, False, False) for column in joins.keys(base)]
    unique: dict[Any, Term] = {}
    for term in terms:
        unique.setdefault((term.column.text, repr(list(term.column.params))), term)
    return list(unique.values())


def by_beginning(term: Term) -> Term:
    """MySQL sorts by the beginning of a long text but compares all of it, so pages would skip."""
    field = term.column.output_field
    if not is_unbounded(field):
        return term
    return term._replace(column=compose(f"LEFT({{}}, {MAX_POSITION})", term.column, field=field))


def terms_for(joins: Joins, scope: Scope, base: Steps, text: Any) -> Iterator[Term]:
    name, is_descending = read_direction(text)
    if name == "pk":
        paths = [Path((), member) for member in key_members(scope.model)]
    else:
        paths = [joins.access.resolve(scope, name).to_column()]
    for path in paths:
        if any(step.is_many for step in path.steps):
            raise ToolError(
                f"A row has many values of {name!r}, so it cannot be ordered by it. "
                "Use aggregate_records, and order by a metric such as max() or count()."
            )
        steps, field = base + path.steps, path.member.field
        column = joins.column(Path(steps, path.member))
        if path.rest:
            path.require("compare")
            for at in (json_keys.number_at, json_keys.text_at):
                yield Term(at(column, path.rest, joins.connection), is_descending, True)
            continue
        if name != "pk":
            path.require("order")
        own = joins.scope(steps).source.orders.get(field and field.name, {})
        if own is None:
            raise ToolError(f"The project's QuerySet does not let rows be ordered by {name!r}.")
        for alias, term in own.items():
            column = Sql(f"{joins.table(steps).alias}.{alias}", (), column.output_field)
            yield Term(column, is_descending != term.descending, True, path)
        if not own:
            is_nullable = bool(path.steps or field is None or field.null or field.generated)
            yield Term(column, is_descending, is_nullable, path)
