"""The part of a read that is compiled once, and kept for callers who reach the same fields."""

import re
from collections.abc import Sequence
from typing import Any

from django.db import connections

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.kinds import is_unbounded
from mcp_app.orm.fragments import Sql, all_of, compose, join
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import ordering, pages
from mcp_app.orm.read.execution import Rows, fetch
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.selection import WHOLE, Reading, Selection, Style

MAX_FIELDS = 200
MAX_PLANS = 128  # For each model.
MAX_VARIANTS = 8  # Of one plan, for callers who reach different models.
START = re.compile(r"\[ ?([0-9]{1,9}) ?: ?\]")  # As in "body[4000:]".
ONCE = object()  # The signature of a scope whose plans cannot be kept.


class Plan:
    """All of a read that follows from its fields and order. It holds no value, row or request."""

    def __init__(
        self,
        access: Access,
        scope: Scope,
        fields: Sequence[Any] | None,
        order: Sequence[Any],
        style: Style,
        by_key: bool,
    ):
        joins = Joins.start(access, scope, by_key=by_key, is_checked=True)
        names = [] if fields is None else [START.sub("", name) for name in fields] or ["*"]
        paths = [path for name in names for path in field_paths(access, scope, name)]
        paths = [shown for path in paths for shown in shown_for(access, scope, path)]
        starts = {
            access.resolve(scope, START.sub("", name[: match.start()])).label: int(match[1])
            for name in fields or ()
            for match in START.finditer(name)
        }
        self.selection = Selection(joins, (), paths, style, starts)
        self.terms = ordering.get_terms(joins, scope, (), order)
        self.order_paths = [term.path for term in self.terms if term.path] if order else []
        labels = [(term.path and term.path.label, term.is_descending) for term in self.terms]
        self.order_names = (order or labels, len(self.terms))
        self.keys = joins.keys(())
        places = {term.column.text: index for index, term in enumerate(self.terms)}
        self.key_places = [places[key.text] for key in self.keys]
        self.long_places = [
            index
            for index, term in enumerate(self.terms)
            if is_unbounded(term.column.output_field) and index not in self.key_places
        ]
        positions = [term.column for term in self.terms]
        for index in self.long_places:
            positions[index] = pages.beginning(
                positions[index], ordering.MAX_POSITION, joins.connection
            )
        self.position_indexes = [self.selection.add(column, as_text=True) for column in positions]
        self.get_keys = self.selection.key_output(joins, ())
        self.select = join(", ", self.selection.columns)
        self.order = ordering.order_by(self.terms, joins.connection)
        self.tables, self.clauses = joins.tables, joins.clauses
        self.signatures = {key: signature(access, *key) for key in access.scopes}

    def suits(self, access: Access) -> bool:
        """Whether this caller has the same models and fields as the one it was made for."""
        return all(signature(access, *key) == own for key, own in self.signatures.items())

    def start(self, access: Access, scope: Scope) -> Joins:
        joins = Joins(access, connections[scope.db])
        joins.tables, joins.clauses = self.tables.copy(), self.clauses.copy()
        return joins

    def keys_of(self, joins: Joins, rows: Rows) -> Sequence[Any]:
        return self.get_keys(Reading(joins), list(zip(*rows, strict=True))) if rows else []

    def existing(self, joins: Joins, rows: Rows) -> Rows:
        """Take out of fetched rows those that the queryset drops as it is iterated."""
        scope = joins.scope(())
        if not scope.source.may_drop_rows:
            return rows
        keys = self.keys_of(joins, rows)
        found = scope.existing(keys)
        return [row for row, key in zip(rows, keys, strict=True) if key in found]

    def position(self, row: Sequence[Any]) -> list[Any]:
        """Return a row's place in the order, with an ellipsis for a text that is too long."""
        position = [row[index] for index in self.position_indexes]
        for index in self.long_places:
            if len(position[index] or "") > ordering.MAX_POSITION:
                position[index] = ...
        return position

    def after(self, joins: Joins, position: Sequence[Any]) -> Sql:
        if ... in position:
            is_last = all_of([self.terms[i].compare("=", position[i]) for i in self.key_places])
            columns = join(", ", [term.column for term in self.terms])
            found = fetch(joins, compose("SELECT {} FROM {} WHERE {}", columns, joins.sql, is_last))
            if not found:
                raise ToolError("The row that this cursor follows is gone. Start again without it.")
            position = [b if a is ... else a for a, b in zip(position, found[0], strict=True)]
        return ordering.after(self.terms, position)

    def statement(self, joins: Joins, conditions: Sequence[Sql], limit: int | None) -> Sql:
        template = "SELECT {} FROM {} WHERE {} ORDER BY {}" + (f" LIMIT {limit}" if limit else "")
        return compose(template, self.select, joins.sql, all_of(conditions), self.order)

    def fetch(self, joins: Joins, conditions: Sequence[Sql], limit: int) -> Rows:
        return fetch(joins, self.statement(joins, conditions, limit))


def signature(access: Access, model: Any, is_gated: bool) -> Any:
    """Return what a plan depends on of a scope."""
    scope = access.get(model, is_gated)
    if scope is None or not is_gated:  # Of a parent or a through table, no field is shown.
        return scope and scope.rows.is_plain
    return scope.signature if scope.is_repeatable else ONCE


def field_paths(access: Access, scope: Scope, name: Any) -> list[Path]:
    """Resolve a name in ``fields``; ``*`` and ``lines__*`` stand for all of a model's."""
    if name == "*":
        return [access.path((), member) for member in access.members(scope)]
    if name == "pk" and scope.shows_key:
        return [access.resolve(scope, key.field.attname) for key in key_members(scope.model)]
    if not name.endswith(("__*", ".*")):
        return [access.resolve(scope, name)]
    prefix = name[:-1].rstrip("_.")
    member = access.resolve(scope, prefix).member
    target = access.get(member.target) if member.target else None
    names = (
        [other.name for other in access.members(target) if not other.is_remote] if target else []
    )
    return [access.resolve(scope, f"{prefix}__{other}") for other in names or ["*"]]


def shown_for(access: Access, scope: Scope, path: Path) -> list[Path]:
    """An amount comes with its unit. A relation whose key is hidden gives its exposed fields."""
    if not path.hides_key:
        owner = access.owner(scope, path)
        units = [owner.members[name] for name in path.member.units if name in owner.members]
        return [path, *(Path(path.steps, unit) for unit in units)]
    members = access.require(path.member.target).members.values()
    return [Path((*path.steps, path.member), member) for member in members if not member.is_remote]


def get_plan(
    access: Access,
    scope: Scope,
    fields: Sequence[Any] | None,
    order: Sequence[Any],
    style: Style = WHOLE,
    by_key: bool = False,
) -> Plan:
    """With no ``fields`` it reads all of them; with None, only the keys."""
    names = (*(fields or ()), *order)
    if len(names) > MAX_FIELDS or not all(type(name) is str for name in names):
        raise ToolError(f"'fields' and 'order_by' are lists of at most {MAX_FIELDS} names.")
    assert scope.component is not None
    plans = scope.component.plans
    key = (fields is None, names, len(order), style, by_key, conf.MAX_RELATION_DEPTH)
    variants: list[Plan] = plans.get(key, [])
    for plan in variants:
        if plan.suits(access):
            return plan
    plan = Plan(access, scope, fields, order, style, by_key)
    if ONCE not in plan.signatures.values():
        if len(plans) >= MAX_PLANS:
            plans.clear()
        plans[key] = [plan, *variants][:MAX_VARIANTS]
    return plan
