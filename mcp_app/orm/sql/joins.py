"""What the conditions of one SELECT say of its tables: which rows are wanted, and which repeat."""

from collections.abc import Iterable

from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.read.units import require_one
from mcp_app.orm.sql.names import Column, Frame, Operand, Relation
from mcp_app.orm.sql.tables import table_name


def repeater(frame: Frame, known: Iterable[Relation], fixed: Iterable[Column] = ()) -> str:
    """Return a table that can have several rows for one row of each that is known; or nothing."""
    known, fixed = set(known), set(fixed)

    def is_fixed(column: Column) -> bool:
        relation = column.relation
        return column in fixed or relation in known or relation not in frame.relations

    while True:
        before = len(known), len(fixed)
        fixed.update([c for c, reads in frame.equalities if all(map(is_fixed, reads))])
        known.update([r for r in frame.relations if any(key <= fixed for key in r.keys)])
        if before == (len(known), len(fixed)):
            return next((title(r) for r in frame.relations if r not in known), "")


def repeater_of(frame: Frame, value: Operand, fixed: Iterable[Column] = ()) -> str:
    """Return the table whose join, here or in a subquery, repeats the rows that a value is of."""
    columns = sorted(value.reads, key=lambda column: column.alias)
    relations = {column.relation for column in columns}.intersection(frame.relations)
    if not relations:
        return ""
    earlier = [column.repeated_by for column in columns]
    return earlier[0] if all(earlier) else repeater(frame, relations, fixed)


def title(relation: Relation) -> str:
    return (
        table_name(relation.table.scope.model) if relation.table else relation.name or "a subquery"
    )


def notes_on_totals(access: Access, frame: Frame, groups: set[Column]) -> Iterable[str]:
    """Yield what may be wrong with a total. Refuse that of a column whose units do differ."""
    for function, term in frame.totals:
        names = ", ".join(sorted({column.name for column in term.reads}))
        if table := repeater_of(frame, term, groups):
            yield (
                f"{function}() of {names} may count a row more than once, since the join with "
                f"{table} repeats it. Total each table in a subquery of its own and join those, "
                "or filter with EXISTS in the place of the join."
            )
        fixed = groups.union(column for column, reads in frame.equalities if not reads)
        members = [column.value.member for column in term.reads if column.value.member]
        units = {unit for member in members for unit in member.units}
        if units := units - {column.name for column in fixed}:
            if term.member and term.column and (stored := term.column.relation.table):
                amounts, apart = [Path((), term.member)], [column.name for column in fixed]
                require_one(access, stored.scope, [], amounts, apart, ", or group by it")
            yield f"{function}() of {names} may mix units. Group by {', '.join(sorted(units))}."
