"""Putting rows back as they were. No ``save()`` runs and no signal is sent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import DO_NOTHING

from mcp_app.core.changes.observation import RowChange
from mcp_app.core.changes.storage import StoredRow, fingerprint, load
from mcp_app.core.changes.tables import MAX_PARAMETERS, Key, Table, table_of
from mcp_app.models import Change
from mcp_app.runtime import tenants

Tables = dict[Table, dict[Key, StoredRow]]

CHANGED_SINCE = "Its rows have changed since."


class Conflict(NamedTuple):
    table: Table
    key: Key
    reason: str  # Follows the row's name.


class Irreversible(Exception):
    """A change cannot be undone. The message names no row; ``conflicts`` does."""

    def __init__(self, message: str, conflicts: Sequence[Conflict] = ()):
        super().__init__(message)
        self.conflicts = conflicts


@contextmanager
def reversing(change: Change) -> Iterator[list[StoredRow]]:
    """Give the change's rows, locked and fit for ``restore()``, or raise ``Irreversible``."""
    if change.irreversible:
        raise Irreversible(change.irreversible)
    rows = load(change)
    tables: Tables = defaultdict(dict)
    for row in rows:
        if row.table is None or not fits(row, row.table):
            raise Irreversible("A table that it changed has been migrated since.")
        tables[row.table][row.key] = row
    with atomic([*(table.using for table in tables), tenants.alias(Change)]):
        finders = (changed_since, new_referrers, missing_targets)
        conflicts = [c for table in list(tables) for find in finders for c in find(table, tables)]
        if Change.objects.filter(undoes=change.pk).exists():
            raise Irreversible("It has been undone already.")
        if conflicts:
            raise Irreversible(CHANGED_SINCE, list(dict.fromkeys(conflicts)))
        yield rows


def fits(row: StoredRow, table: Table) -> bool:
    names = (row.before or {}).keys()
    return names == table.fields.keys() if row.op == "delete" else names <= table.fields.keys()


def changed_since(table: Table, tables: Tables) -> Iterator[Conflict]:
    now = table.read(list(tables[table]), lock=True)
    for key, row in tables[table].items():
        if fingerprint(now.get(key)) != row.fingerprint:
            fate = (
                "deleted" if key not in now else "changed" if row.fingerprint else "created again"
            )
            yield Conflict(table, key, f"has been {fate}")


def new_referrers(table: Table, tables: Tables) -> Iterator[Conflict]:
    """Find rows from elsewhere that have come to depend on a row or a value that would go."""
    rows = tables[table]
    keys = [key for key, row in rows.items() if row.op == "create"]
    reason = f"now refers to a {table.label} that would go"
    read = cache(table.read)
    for field in table.referrers:
        name, other = field.target_field.attname, table_of(field.model, table.using)
        going = [k for k, row in rows.items() if row.op == "update" and differs(row, name)]
        # A log that outlives its subjects is meant to point at rows that are gone.
        is_log = not field.db_constraint and field.remote_field.on_delete is DO_NOTHING
        if (keys or going) and not is_log and other.holds_rows:
            values = [(image[name],) for image in read((*keys, *going)).values()]
            for key in map(other.key_of, other.matching([field.column], values, lock=True)):
                if key not in tables.get(other, ()):
                    yield Conflict(other, key, reason)
    for field in table.model._meta.private_fields if keys else ():
        if hasattr(field, "bulk_related_objects"):  # A generic relation.
            other = table_of(field.related_model, table.using)
            own = {other.pk_of(key) for key in tables.get(other, ())}
            subjects = [table.model(pk=table.pk_of(key)) for key in keys]
            for start in range(0, len(subjects), MAX_PARAMETERS):
                found = field.bulk_related_objects(
                    subjects[start : start + MAX_PARAMETERS], table.using
                )
                for pk in set(found.values_list("pk", flat=True)) - own:
                    yield Conflict(other, other.key_for(pk), reason)


def differs(row: StoredRow, name: str) -> bool:
    return (row.before or {}).get(name) != (row.after or {}).get(name)


def missing_targets(table: Table, tables: Tables) -> Iterator[Conflict]:
    """Find rows that an old foreign key points at, and that are gone."""
    for name, field in table.fields.items():
        if not getattr(field, "db_constraint", False):
            continue
        target = table_of(field.target_field.model, table.using)
        wanted = {(row.before or {}).get(name) for row in tables[table].values()} - {None}
        attname = field.target_field.attname
        wanted -= {(row.before or {}).get(attname) for row in tables.get(target, {}).values()}
        found = target.matching([field.target_field.column], [(v,) for v in wanted], lock=True)
        wanted -= {image[attname] for image in found}
        for row in tables[table].values():
            if (row.before or {}).get(name) in wanted:
                reason = f"referred to a {target.label} that has been deleted"
                yield Conflict(table, row.key, reason)


def restore(rows: Sequence[StoredRow | RowChange]) -> None:
    """Take each row back through its earlier states, the latest first."""
    exists = {row: row.after is not None for row in rows}
    steps = [(order, image, row) for row in rows for order, image in row.steps]
    for _, image, row in sorted(steps, key=lambda step: step[0], reverse=True):
        assert row.table is not None
        try:
            row.table.write(row.key, image, exists=exists[row])
        except IntegrityError:
            conflict = Conflict(row.table, row.key, "would clash with another row")
            raise Irreversible(CHANGED_SINCE, [conflict]) from None
        exists[row] = image is not None


@contextmanager
def atomic(aliases: Iterable[str], *, rollback: bool = False) -> Iterator[None]:
    """One block on each of several databases. The first is the first to commit."""
    aliases = dict.fromkeys(aliases)
    with ExitStack() as stack:
        for alias in reversed(aliases):
            stack.enter_context(transaction.atomic(alias))
        yield
        for alias in aliases if rollback else ():
            transaction.set_rollback(True, alias)


@contextmanager
def rewound(rows: Sequence[RowChange]) -> Iterator[None]:
    """Show the database as it was before these changes, for the length of the block."""
    with atomic([row.table.using for row in rows], rollback=True):
        restore(rows)
        yield
