"""The part of a read that is compiled once, and kept for callers who reach the same fields."""

from collections.abc import Sequence
from typing import Any

from django.db import connections

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.output import Converter
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import ordering
from mcp_app.orm.read.execution import Rows, fetch
from mcp_app.orm.read.fragments import Sql, all_of, join
from mcp_app.orm.read.joins import Joins
from mcp_app.orm.read.selection import Reading, Selection

MAX_FIELDS = 200
MAX_PLANS = 128  # For each model.
MAX_VARIANTS = 8  # Of one plan, for callers who reach different models.


class Plan:
    """All of a read that follows from its fields and order. It holds no value, row or request."""

    def __init__(
        self,
        access: Access,
        scope: Scope,
        fields: Sequence[Any],
        order: Sequence[Any],
        by_key: bool,
    ):
        joins = Joins.start(access, scope, by_key=by_key)
        paths = [path for name in fields or ["*"] for path in field_paths(access, scope, name)]
        paths = [shown for path in paths for shown in instead_of_hidden_key(access, path)]
        self.selection = Selection(joins, (), paths)
        self.terms = ordering.get_terms(joins, scope, (), order)
        self.order_names = (order or ordering.default_names(scope), len(self.terms))
        self.position_indexes = [
            self.selection.add(term.column, as_text=True) for term in self.terms
        ]
        self.keys = joins.keys(())
        self.get_keys = self.selection.key_output(joins, (), Converter.to_python)
        self.select = join(", ", self.selection.columns)
        self.order = ordering.order_by(self.terms, joins.connection)
        self.tables, self.clauses = joins.tables, joins.clauses
        self.signatures = {key: found and found.signature for key, found in access.scopes.items()}

    def suits(self, access: Access) -> bool:
        """Whether this caller has the same models and fields as the one it was made for."""
        for key, signature in self.signatures.items():
            scope = access.get(*key)
            if (scope and scope.signature) != signature or (scope and scope.annotations):
                return False
        return True

    def start(self, access: Access, scope: Scope) -> Joins:
        joins = Joins(access, connections[scope.db])
        joins.tables, joins.clauses = self.tables.copy(), self.clauses.copy()
        return joins

    def keys_of(self, joins: Joins, rows: Rows) -> Sequence[Any]:
        return self.get_keys(Reading(joins), list(zip(*rows, strict=True))) if rows else []

    def fetch(self, joins: Joins, conditions: Sequence[Sql], limit: int) -> Rows:
        select, tables, where, order = self.select, joins.sql, all_of(conditions), self.order
        text = (
            f"SELECT {select.text} FROM {tables.text} WHERE {where.text} "
            f"ORDER BY {order.text} LIMIT {limit}"
        )
        return fetch(
            joins, Sql(text, [*select.params, *tables.params, *where.params, *order.params])
        )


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


def instead_of_hidden_key(access: Access, path: Path) -> list[Path]:
    """A relation alone gives keys; or, where those are not exposed, the fields that are."""
    if not path.hides_key:
        return [path]
    members = access.require(path.member.target).members.values()
    return [Path((*path.steps, path.member), member) for member in members if not member.is_remote]


def get_plan(
    access: Access, scope: Scope, fields: Sequence[Any], order: Sequence[Any], by_key: bool = False
) -> Plan:
    if len(fields) > MAX_FIELDS or not all(type(name) is str for name in (*fields, *order)):
        raise ToolError(f"'fields' and 'order_by' are lists of at most {MAX_FIELDS} names.")
    assert scope.component is not None
    plans = scope.component.plans
    key = (tuple(fields), tuple(order), by_key, conf.MAX_RELATION_DEPTH)
    variants: list[Plan] = plans.get(key, [])
    for plan in variants:
        if plan.suits(access):
            return plan
    plan = Plan(access, scope, fields, order, by_key)
    if not any(found and found.annotations for found in access.scopes.values()):
        if len(plans) >= MAX_PLANS:
            plans.clear()
        plans[key] = [plan, *variants][:MAX_VARIANTS]
    return plan
