"""A total order of rows, and the condition that continues it after a given row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import BooleanField, F, OrderBy

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.kinds import is_unbounded
from mcp_app.orm.fragments import Sql, all_of, any_of, compile_expression, compose, join
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.policy.sources import as_order
from mcp_app.orm.read import json_keys, lookups
from mcp_app.orm.read.computed import compile_over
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


def declared_order(scope: Scope) -> tuple[Sequence[Any], bool]:
    """Return the ordering of the queryset or else of the model, and whether it is reversed."""
    query = scope.source.queryset.query
    items = query.order_by or (query.default_ordering and scope.model._meta.ordering) or ()
    return items, not query.standard_ordering


def directed(item: Any, is_reversed: bool) -> OrderBy:
    order = as_order(item).copy()
    if is_reversed:
        order.reverse_ordering()
    return order


def default_terms(
    joins: Joins, scope: Scope, base: Steps, items: Sequence[Any], is_reversed: bool
) -> list[Term]:
    terms: list[Term] = []
    for item in items:
        order = directed(item, is_reversed)
        with suppress(ToolError):  # The order of a hidden field would give it away.
            related = related_order(joins, scope, item) if isinstance(item, str) else []
            found = default_terms(joins, scope, base, related, is_reversed)
            found = found or own_terms(joins, scope, base, order)
            if found and order.nulls_first:
                is_null = compose("({} IS NULL)", found[-1].column, field=BooleanField())
                terms.append(Term(is_null, True, False))
            terms += found
    return terms


def related_order(joins: Joins, scope: Scope, text: str) -> list[Any]:
    """As in Django, a relation stands for the ordering of the model that it leads to."""
    name, is_descending = read_direction(text)
    member = None if name == "pk" else joins.access.resolve(scope, name, lookups.is_suffix).member
    if not (member and member.target and member.target._meta.ordering):
        return []
    target = joins.access.cross(scope, member)
    if not target or target.refusal or target.source.may_drop_rows:
        return []
    items = []
    declared: Any = target.model._meta.ordering if name.endswith(member.field.name) else ()
    for item in declared:
        if isinstance(item, str):
            sign = "-" * (is_descending != item.startswith("-"))
            items.append(f"{sign}{name}__{item.lstrip('-')}")
        else:
            order: Any = item if isinstance(item, OrderBy) else OrderBy(item, is_descending)
            items.append(order.prefix_references(f"{name}__"))
    return items


def own_terms(joins: Joins, scope: Scope, base: Steps, order: OrderBy) -> list[Term]:
    def column(name: str) -> Sql:
        path = joins.access.resolve(scope, name, lookups.is_suffix)
        term, *others = terms_for(joins, scope, base, path.name)
        if others:
            raise ToolError(f"{name!r} is not one column.")
        part = lookups.transform(term.column, path, joins.connection)
        return compile_expression(part, joins.connection, part.output_field)

    with suppress(ToolError):  # It may end in a part, as in "placed_at__month".
        if name := name_of(order):
            return list(terms_for(joins, scope, base, name))
    if (sql := compile_over(order, column, joins.connection)) is None:
        return []
    scope.is_repeatable &= not sql.params  # One of them may be the active time zone.
    return [Term(sql, order.descending, True)]


def name_of(order: Any) -> str:
    is_name = isinstance(order.expression, F)
    return "-" * order.descending + order.expression.name if is_name else ""


def first_format_order(joins: Joins, scope: Scope) -> tuple[list[str], list[str]]:
    """Return the names that a cursor of format 1 was sealed with, and those that it followed.

    It knew no expressions, and took a relation by its key.
    """
    items, is_reversed = declared_order(scope)
    names = [name for item in items if (name := name_of(directed(item, is_reversed)))]
    followed = []
    for name in names:
        with suppress(ToolError):
            if list(terms_for(joins, scope, (), name)):
                followed.append(name)
    return names, followed or ["pk"]


def get_terms(joins: Joins, scope: Scope, base: Steps, names: Sequence[Any]) -> list[Term]:
    """Order by ``names``, or else by default; then by key, so that no two rows tie."""
    if len(names) > MAX_TERMS:
        raise ToolError(f"'order_by' can hold {MAX_TERMS} names.")
    terms = [term for name in names for term in terms_for(joins, scope, base, name)]
    terms = terms or default_terms(joins, scope, base, *declared_order(scope))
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
