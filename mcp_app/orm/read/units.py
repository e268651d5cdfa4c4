"""Amounts that have a unit, such as money: ten euros and ten yen are neither equal nor twenty."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from mcp_app.exceptions import ToolError
from mcp_app.orm.fragments import compose
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters
from mcp_app.orm.read.execution import fetch
from mcp_app.orm.read.filters import Branch, Leaf, Node
from mcp_app.orm.read.joins import Joins


def require_one(
    access: Access,
    scope: Scope,
    nodes: list[Node],
    amounts: Sequence[Path],
    apart: Collection[str],
    mend: str,
) -> None:
    """Refuse amounts whose units differ among the matching rows, unless those are kept apart."""
    found: dict[int, set[Any]] = {}
    for amount in amounts:
        owner = access.owner(scope, amount)
        for index, name in enumerate(amount.member.units):
            if name not in owner.members:
                raise ToolError(f"{amount.name!r} can only be read, since its unit is not exposed.")
            unit = Path(amount.steps, owner.members[name])
            if unit.name in apart:
                continue
            joins = Joins.start(access, scope)
            columns = joins.column(unit), joins.column(amount)
            template = "SELECT DISTINCT {} FROM {} WHERE {} IS NOT NULL AND {} LIMIT 2"
            condition = filters.where(joins, nodes)
            statement = compose(template, columns[0], joins.sql, columns[1], condition)
            found.setdefault(index, set()).update(fetch(joins, statement))
            if len(found[index]) > 1:
                raise ToolError(
                    f"The amounts of {amount.name!r} differ in {unit.name!r}, so they cannot be "
                    f"compared or added. Filter by one {unit.name!r}{mend}."
                )


def check_order(access: Access, scope: Scope, nodes: list[Node], paths: Sequence[Path]) -> None:
    for index, path in enumerate(paths):
        if path.member.units:
            earlier = [other.name for other in paths[:index]]
            require_one(access, scope, nodes, [path], earlier, ", or order by that first")


def check_filter(access: Access, scope: Scope, nodes: list[Node]) -> None:
    if all(type(node) is Leaf and not node.path.member.units for node in nodes):
        return
    for amounts, fixed in comparisons(nodes, set()):
        others = [node for node in nodes if not any(comparisons([node], set()))]
        require_one(access, scope, others, amounts, fixed, " too")


def comparisons(nodes: list[Node], fixed: set[str]) -> Iterator[tuple[list[Path], set[str]]]:
    """Yield the amounts that each condition compares, and the fields with one value beside it."""
    fixed = fixed | {n.path.name for n in nodes if isinstance(n, Leaf) and n.lookup == "exact"}
    for node in nodes:
        if isinstance(node, Branch):
            is_apart = node.operator == "or"
            for group in [[child] for child in node.children] if is_apart else [node.children]:
                yield from comparisons(group, fixed)
        elif node.path.member.units and node.lookup != "isnull" and not is_zero(node.value):
            yield [path for path in (node.path, node.value) if isinstance(path, Path)], fixed


def is_zero(value: Any) -> bool:
    try:
        return not Decimal(str(value))
    except InvalidOperation:
        return False
