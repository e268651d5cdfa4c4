"""Putting rows back as they were. No ``save()`` runs and no signal is sent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction

from mcp_app.core.changes.observer import RowChange
from mcp_app.core.changes.storage import StoredRow, fingerprint, load
from mcp_app.core.changes.tables import MAX_PARAMETERS, Key, Table, table_of
from mcp_app.models.changes import Change


class Conflict(NamedTuple):
    table: Table
    key: Key
    reason: str  # Follows the row's name.
    is_gone: bool = False  # One of the change's own rows, which does not exist now.


class Irreversible(Exception):
    """A change cannot be undone. The message names no row; ``conflicts`` does."""

    def __init__(self, message: str, conflicts: Sequence[Conflict] = ()):
        super().__init__(message)
        self.conflicts = conflicts


CHANGED_SINCE = "Its rows have changed since."


def check(change: Change) -> list[StoredRow]:
    """Lock and return the change's rows, or raise ``Irreversible``."""
    if change.irreversible:
        raise Irreversible(change.irreversible)
    rows = load(change)
    tables: dict[Table, dict[Key, StoredRow]] = defaultdict(dict)
    for row in rows:
        known = row.table.fields.keys() if row.table else set()
        if (
            row.table is None
            or not known >= (row.before or {}).keys()
            or (row.op == "delete" and known != (row.before or {}).keys())
        ):
            raise Irreversible("A table that it changed has been migrated since.")
        tables[row.table][row.key] = row
    finders = (changed_since, new_referrers, missing_targets)
    conflicts = [c for table in list(tables) for find in finders for c in find(table, tables)]
    if conflicts:
        if Change.objects.filter(undoes=change.pk).exists():
            raise Irreversible("It has been undone already.")
        raise Irreversible(CHANGED_SINCE, list(dict.fromkeys(conflicts)))
    return rows


Tables = dict[Table, dict[Key, StoredRow]]


def changed_since(table: Table, tables: Tables) -> Iterator[Conflict]:
    now = table.read(list(tables[table]), lock=True)
    for key, row in tables[table].items():
        if fingerprint(now.get(key)) != row.fingerprint:
            fate = (
                "deleted" if key not in now else "changed" if row.fingerprint else "created again"
            )
            yield Conflict(table, key, f"has been {fate}", key not in now)


def new_referrers(table: Table, tables: Tables) -> Iterator[Conflict]:
    """Find rows from elsewhere that have come to depend on one that would be deleted."""
    keys = [key for key, row in tables[table].items() if row.op == "create"]
    images = list(table.read(keys).values())
    reason = f"now refers to a {table.label} that would go"
    for field in table.referrers if images else ():
        other = table_of(field.model, table.using)
        # A log that outlives its subjects is meant to point at rows that are gone.
        if field.db_constraint or field.remote_field.on_delete.__name__ != "DO_NOTHING":
            values = [(image[field.target_field.attname],) for image in images]
            for key in map(other.key_of, other.matching([field.column], values, lock=True)):
                if key not in tables.get(other, ()):
                    yield Conflict(other, key, reason)
    for field in table.model._meta.private_fields if images else ():
        if hasattr(field, "bulk_related_objects"):  # A generic relation.
            other = table_of(field.related_model, table.using)
            own = {other.pk_of(key) for key in tables.get(other, ())}
            subjects = [table.model(pk=table.pk_of(key)) for key in keys]
            for start in range(0, len(subjects), MAX_PARAMETERS):
                found = field.bulk_related_objects(
                    subjects[start : start + MAX_PARAMETERS], table.using
                )
                for pk in set(found.values_list("pk", flat=True)) - own:
                    yield Conflict(
                        other,
                        (other.model._meta.pk.get_db_prep_value(pk, other.connection),),
                        reason,
                    )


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
                yield Conflict(
                    table, row.key, f"referred to a {target.label} that has been deleted"
                )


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
def atomic(aliases: Any, *, rollback: bool = False) -> Iterator[None]:
    """One block on each of several databases. The first is the first to commit."""
    with ExitStack() as stack:
        for alias in reversed(dict.fromkeys(aliases)):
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
