"""What a call has changed: rows with their states, and counts where only those are known."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.utils.functional import cached_property

from mcp_app.core.changes.statements import Op
from mcp_app.core.changes.tables import Image, Key, Table

TOO_MANY = "It changed more rows than are kept."
NOT_FOLLOWED = "It ran SQL whose rows cannot be told."
NOT_UNDERSTOOD = "It ran SQL whose tables cannot be told."
INTERLEAVED = "It ran outside a transaction, and its rows were changed or rolled back meanwhile."
ELSEWHERE = "It wrote rows from another thread."
AFTERWARDS = "Its on_commit() callbacks wrote further rows."


class Gap(NamedTuple):
    """A kind of change of which only the number of rows is known."""

    table: Table | None
    op: Op
    reason: str
    columns: tuple[str, ...] = ()  # Those that an update sets.


@dataclass(eq=False)
class RowChange:
    """What became of one row of one table."""

    table: Table
    key: Key
    # Its earlier states, each with its place among all rows'. Going back through these in turn
    # breaks no constraint, where going straight to the first could: think of swapping two names.
    steps: list[tuple[int, Image | None]]
    after: Image | None

    @property
    def before(self) -> Image | None:
        return self.steps[0][1]

    @property
    def op(self) -> Op:
        return "create" if self.before is None else "delete" if self.after is None else "update"

    @property
    def was_inserted(self) -> bool:
        """Also in the place of a row that was deleted first."""
        return any(image is None for _, image in self.steps)

    @cached_property
    def pk(self) -> Any:
        return self.table.pk_of(self.key)

    @cached_property
    def changed(self) -> list[str]:
        """The ``attname`` of each field that was set, changed or lost."""
        if self.before is None or self.after is None:
            return list(self.before or self.after or ())
        return self.table.differences(self.before, self.after)


@dataclass
class Observation:
    rows: list[RowChange] = field(default_factory=list)
    gaps: Counter[Gap] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self.rows or self.gaps)

    @property
    def incomplete(self) -> str:
        """Why ``rows`` is not all that happened; empty if it is."""
        return " ".join(sorted({gap.reason for gap in self.gaps}))

    def counts(self) -> dict[str, dict[str, int]]:
        """Return the number of rows by operation and model. An unknown table's label is empty."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self.rows:
            counts[row.op][row.table.label] += 1
        for gap, rows in (+self.gaps).items():
            counts[gap.op][gap.table.label if gap.table else ""] += rows
        return {op: dict(labels) for op, labels in counts.items()}
