"""Watching one call's statements, and working out which rows they changed.

A row is read, and locked, just before the first statement that changes it, and once more at the
end. That needs no signal receiver, so the project's other writes pay nothing for it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain, count
from typing import Any, Self

from django.db import connections
from django.db.models import DO_NOTHING
from django.utils.functional import cached_property

from mcp_app.conf import conf
from mcp_app.core.changes.observation import (
    AFTERWARDS,
    ELSEWHERE,
    INTERLEAVED,
    NOT_FOLLOWED,
    NOT_UNDERSTOOD,
    TOO_MANY,
    Gap,
    Observation,
    RowChange,
)
from mcp_app.core.changes.statements import Op, Statement, is_rowless, parse, unquote
from mcp_app.core.changes.tables import Image, Key, Table, find_model, table_of
from mcp_app.runtime.guards import add_wrapper, is_cache, remove_wrapper
from mcp_app.runtime.statements import Effect, effect_of

MAX_BYTES = 32 * 1024 * 1024
# Django's own records of a request. They are neither reported nor taken back.
BOOKKEEPING = {"admin.logentry", "contenttypes.contenttype", "sessions.session"}


@dataclass(slots=True)
class Step:
    """A row as it was before a statement; None if it did not exist."""

    table: Table
    key: Key
    image: Image | None
    order: int


class Observer:
    """An execute wrapper. As a context manager it wraps each of this thread's connections.

    It must run inside whatever begins the transaction, and ``finish()`` before that commits.
    Where there is no such transaction, ``atomic`` is false. One that is entered within another
    takes its place until it exits.
    """

    change_id = ""  # Once it is stored, by this observer or by one within it.
    is_paused = False
    connections: Sequence[Any] = ()

    def __init__(self, *, atomic: bool = True):
        self.atomic = atomic
        # By database, since each rolls back on its own.
        self.journals: dict[str, list[Step]] = defaultdict(list)
        self.gaps: dict[str, Counter[Gap]] = {}
        self.savepoints: dict[tuple[str, str], tuple[int, Counter[Gap]]] = {}
        self.latest: dict[tuple[Table, Key], Step] = {}
        # With no lock to keep others out: each row as our last statement left it.
        self.left: dict[tuple[Table, Key], Image | None] = {}
        self.known: dict[tuple[Table, Key], Image] = {}
        self.overheard: list[tuple[Gap, int]] = []  # Other threads add to it.
        self.clock = count()
        self.steps = self.size = 0
        self.written = 0  # A row counts each time.

    def __enter__(self) -> Self:
        self.connections = connections.all()
        self.outer = watching()
        for other in self.outer:
            other.is_paused = True
        for connection in self.connections:
            add_wrapper(connection, self)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        for connection in self.connections:
            remove_wrapper(connection, self)
        for other in self.outer:
            other.is_paused = False
            if error is None:
                other.change_id = self.change_id or other.change_id

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.is_paused = True
        try:
            yield
        finally:
            self.is_paused = False

    def __call__(
        self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any
    ) -> Any:
        if self.is_paused:
            return execute(sql, params, many, context)
        connection, cursor = context["connection"], context["cursor"]
        is_text = isinstance(sql, str)
        if effect_of(sql, connection) is not Effect.WRITES or (is_text and is_rowless(sql)):
            result = execute(sql, params, many, context)
            if is_text and sql.startswith(("SAVEPOINT ", "RELEASE ", "ROLLBACK TO ")):
                self.follow_savepoint(connection.alias, sql)
            return result
        statement, table = identify(sql, connection.alias)
        if statement and is_bookkeeping(statement, table):
            return execute(sql, params, many, context)

        def run(suffix: str = "") -> Any:
            return execute(sql + suffix if suffix else sql, params, many, context)

        is_followed = statement and table and not many and can_follow(statement, table, params)
        if statement and table and is_followed and self.room:
            if not self.atomic and connection.vendor == "sqlite" and connection.in_atomic_block:
                # A transaction that reads first fails at once where it should wait for the lock.
                execute(f"DELETE FROM {table.name} WHERE 0", None, False, context)
            follow = self.insert if statement.op == "create" else self.modify
            self.is_paused = True  # By hand, since this is for each statement.
            try:
                return follow(statement, table, params, run, cursor)
            finally:
                self.is_paused = False
        result = run()
        if rows := rows_written(statement, cursor):
            gap = gap_of(statement, table, TOO_MANY if is_followed else NOT_FOLLOWED)
            self.skip(connection.alias, gap, rows)
        return result

    def overhear(self, sql: Any, context: Any) -> None:
        """Count a write of the call's, if it went by on a connection that is not wrapped."""
        connection = context["connection"]
        if self in connection.execute_wrappers or (isinstance(sql, str) and is_rowless(sql)):
            return
        statement, table = identify(sql, connection.alias)
        is_data = not (statement and is_bookkeeping(statement, table))
        if is_data and (rows := rows_written(statement, context["cursor"])):
            reason = AFTERWARDS if connection in self.connections else ELSEWHERE
            self.overheard.append((gap_of(statement, table, reason), max(rows, 0)))

    def take_overheard(self) -> Counter[Gap]:
        gaps: Counter[Gap] = Counter()
        while self.overheard:
            gap, rows = self.overheard.pop()
            gaps[gap] += rows
        return gaps

    def release(self) -> None:
        """The transaction is about to commit early, and so to let others at its rows."""
        if self.atomic:
            self.atomic = False
            for table, rows in self.states().items():
                self.remember(table, list(rows))

    def follow_savepoint(self, using: str, sql: str) -> None:
        journal, name = self.journals[using], (using, sql.rpartition(" ")[2])
        if sql.startswith("SAVEPOINT "):
            self.savepoints[name] = len(journal), Counter(self.gaps.get(using))
        elif sql.startswith("RELEASE "):
            self.savepoints.pop(name, None)
        else:
            start, gaps = self.savepoints.get(name, (0, Counter()))
            for step in journal[start:]:
                self.latest.pop((step.table, step.key), None)
                self.left.pop((step.table, step.key), None)
                self.steps -= 1
            del journal[start:]
            self.gaps[using] = gaps.copy()

    @property
    def room(self) -> int:
        return max(conf.MAX_CHANGED_ROWS - self.steps, 0) if self.size < MAX_BYTES else 0

    def read_ahead(self, table: Table, keys: Sequence[Key]) -> None:
        """Read, in one query, rows that are locked and are about to be saved one by one."""
        self.known.update(((table, key), image) for key, image in table.read(keys).items())

    def modify(
        self, statement: Statement, table: Table, params: Any, run: Callable[[], Any], cursor: Any
    ) -> Any:
        if isinstance(params, list | tuple):
            params = [params[place] for place in statement.parameters]
        images, is_by_key = None, [statement.equals] == table.key_columns
        if (
            is_by_key
            and isinstance(params, list)
            and (known := self.known.get((table, (params[0],))))
        ):
            images = [known]
        elif is_by_key or self.has_room(table, statement, params):
            images = table.select(statement.source, params, limit=self.room + 1, lock=True)
        is_whole = images is not None and len(images) <= self.room
        found = {table.key_of(image): image for image in images or () if is_whole}
        dependents = self.dependents(table, [*found.values()]) if statement.op == "delete" else ()
        result = run()
        for other, op, rows in dependents:
            self.note(other, op, {other.key_of(image): image for image in rows})
        self.note(table, statement.op, found)
        # Short of the limit, these are rows that another transaction added in between.
        if (missed := cursor.rowcount - len(found)) > 0:
            reason = NOT_FOLLOWED if is_whole else TOO_MANY
            self.skip(table.using, gap_of(statement, table, reason), missed)
        return result

    def has_room(self, table: Table, statement: Statement, params: Any) -> bool:
        """Whether the rows fit in memory, which must be known before they are fetched."""
        return table.weigh(statement.source, params, self.room + 1) <= MAX_BYTES - self.size

    def dependents(
        self, table: Table, images: list[Image]
    ) -> Iterable[tuple[Table, Op, list[Image]]]:
        """Find what the database itself will do on a delete, as with Django 6.1's DB_CASCADE."""
        found: list[tuple[Table, Op, list[Image]]] = []
        waiting, seen = [(table, images)], {(table, table.key_of(image)) for image in images}
        while waiting:
            parent, rows = waiting.pop()
            for relation in parent.referrers:
                if action := self.action_of(relation, table.using):
                    child = table_of(relation.model, table.using)
                    values = [(row[relation.target_field.attname],) for row in rows]
                    matches = child.matching(
                        [relation.column], values, limit=self.room + 1, lock=True
                    )
                    new = [row for row in matches if (child, child.key_of(row)) not in seen]
                    found.append((child, "delete" if action == "CASCADE" else "update", new))
                    if action == "CASCADE" and new and len(seen) <= self.room:
                        seen.update((child, child.key_of(row)) for row in new)
                        waiting.append((child, new))
        return reversed(found)

    def action_of(self, key: Any, using: str) -> str | None:
        """DO_NOTHING is how a rule in the schema is spelled before 6.1. The outcome tells which."""
        rule = key.remote_field.on_delete
        if rule is DO_NOTHING and key.db_constraint:
            return "CASCADE" if unquote(key.model._meta.db_table) in self.tables(using) else None
        return getattr(rule, "operation", None)

    @cached_property
    def tables(self) -> Callable[[str], list[str]]:
        return cache(lambda using: connections[using].introspection.table_names())

    def insert(
        self, statement: Statement, table: Table, params: Any, run: Callable[..., Any], cursor: Any
    ) -> Any:
        columns = table.key_columns
        before: dict[Key, Image] = {}
        keys = statement.given(columns, params)
        rivals = [columns] if statement.may_conflict else []
        if statement.overwrites:
            target = statement.conflict_target
            rivals += [list(target)] if target else table.unique_columns
        for group in rivals:
            rows = table.matching(group, statement.given(group, params) or [], lock=True)
            before |= {table.key_of(row): row for row in rows}
        if keys is not None:
            result = run()
            keys = list(table.read(keys))  # In the form that the database gives back.
        elif statement.may_conflict and not statement.returning:
            result = run(f" RETURNING {', '.join(map(table.quote, columns))}")
            keys = list(map(tuple, cursor.fetchall()))
        elif table.connection.vendor == "sqlite":
            # Its cursor cannot be rewound; but it has one writer, and numbers the rows in order.
            with table.connection.cursor() as own:
                (last,) = own.execute(f"SELECT MAX(rowid) FROM {table.name}").fetchone()
            result = run()
            keys = list(
                map(table.key_of, table.select(f"{table.name} WHERE rowid > %s", [last or 0]))
            )
        elif set(columns) <= set(statement.returning):
            result = run()
            places = [statement.returning.index(column) for column in columns]
            keys = [tuple(row[place] for place in places) for row in cursor.fetchall()]
            if keys:
                cursor.scroll(0, mode="absolute")  # Django is yet to read them.
        elif table.connection.vendor == "mysql" and len(statement.cells) == 1:
            result = run()
            keys = [(cursor.lastrowid,)]
        else:
            result, keys = run(), []
            self.skip(table.using, Gap(table, "create", NOT_FOLLOWED), cursor.rowcount)
        if statement.overwrites:
            self.note(table, "update", before)
        self.note(table, "create", dict.fromkeys(key for key in keys if key not in before))
        return result

    def note(self, table: Table, op: Op, rows: Mapping[Key, Image | None]) -> None:
        journal, missed = self.journals[table.using], 0
        for key, image in rows.items():
            self.known.pop((table, key), None)
            self.expect(table, key, image)
            last = self.latest.get((table, key))
            if last and is_interchangeable(table, last.image, image):
                last.order = next(self.clock)
            elif self.room:
                step = self.latest[table, key] = Step(table, key, image, next(self.clock))
                journal.append(step)
                self.steps += 1
                self.size += size_of(image)
            else:
                missed += 1
        self.written += len(rows) - missed
        if missed:
            self.skip(table.using, Gap(table, op, TOO_MANY), missed)
        if not self.atomic:
            self.remember(table, [key for key in rows if (table, key) in self.latest])

    def remember(self, table: Table, keys: Sequence[Key]) -> None:
        now = table.read(keys)
        self.left.update(((table, key), now.get(key)) for key in keys)

    def expect(self, table: Table, key: Key, image: Image | None) -> None:
        """Undoing must not take somebody else's change back with ours."""
        if self.left.get((table, key), image) != image:
            self.skip(table.using, Gap(table, "update", INTERLEAVED), 0)

    def skip(self, using: str, gap: Gap, rows: int) -> None:
        self.gaps.setdefault(using, Counter())[gap] += max(rows, 0)
        self.written += max(rows, 1)
        self.known.clear()

    def states(self) -> dict[Table, dict[Key, list[tuple[int, Image | None]]]]:
        steps: dict[Table, dict[Key, list[tuple[int, Image | None]]]] = defaultdict(dict)
        for step in chain(*self.journals.values()):
            steps[step.table].setdefault(step.key, []).append((step.order, step.image))
        return steps

    def finish(self) -> Observation:
        """Read the rows as they are now, and return those that differ from how they were."""
        observation, room = Observation(gaps=self.take_overheard()), MAX_BYTES
        for table, rows in self.states().items():
            # One value of the call's can have been written to any number of rows.
            size = table.size(list(rows)) if len(rows) > 1 else 0
            if size > room:
                observation.gaps.update(
                    Gap(table, "update" if states[0][1] else "create", TOO_MANY)
                    for states in rows.values()
                )
                continue
            now, room = table.read(list(rows)), room - size
            for key, states in rows.items():
                row = RowChange(table, key, states, now.get(key))
                if row.changed or (row.after and row.was_inserted):
                    self.expect(table, key, row.after)
                    observation.rows.append(row)
        observation.rows.sort(key=lambda row: row.steps[0][0])
        for gaps in self.gaps.values():
            observation.gaps.update(gaps)
        return observation


def watching() -> list[Observer]:
    """Return this thread's observer, if it has one."""
    wrappers = connections[next(iter(connections))].execute_wrappers
    return [w for w in wrappers if isinstance(w, Observer) and not w.is_paused]


parse_short = lru_cache(maxsize=256)(parse)


def identify(sql: Any, using: str) -> tuple[Statement | None, Table | None]:
    if not isinstance(sql, str):
        return None, None
    statement = (parse_short if len(sql) < 4000 else parse)(sql)
    if statement is None:
        return None, None
    if (model := find_model(statement.table)) is None:
        # With a schema or in capitals it is likely to be the model's table, but not sure to be.
        statement = replace(statement, is_followed=False)
        model = find_model(statement.table.rpartition(".")[2].lower())
    return statement, table_of(model, using) if model else None


def rows_written(statement: Statement | None, cursor: Any) -> int:
    """Return a negative number if there may be some."""
    if statement is None:
        return int(cursor.rowcount or -1)
    # SQLite counts the rows that it returns only as they are fetched.
    return int(cursor.rowcount or len(statement.cells) or -bool(statement.returning))


def gap_of(statement: Statement | None, table: Table | None, reason: str) -> Gap:
    if statement is None:
        return Gap(None, "update", NOT_UNDERSTOOD if reason == NOT_FOLLOWED else reason)
    return Gap(table, statement.op, reason, statement.columns)


def can_follow(statement: Statement, table: Table, params: Any) -> bool:
    if params and isinstance(params, list | tuple) and len(params) != statement.placeholders:
        return False  # It has a driver's own placeholders.
    if statement.op == "update" and set(table.key_columns) & set(statement.columns):
        return False
    # The rows that an insert overwrites are found by its values, so those must be plain ones.
    if statement.overwrites and any(None in row for row in statement.cells):
        groups = [g for g in table.unique_columns if set(g) <= set(statement.columns)]
        return statement.is_followed and all(statement.given(g, params) for g in groups)
    return statement.is_followed


def is_bookkeeping(statement: Statement, table: Table | None) -> bool:
    if table is None:
        return is_cache(statement.table)
    is_ours = table.model._meta.app_label == "mcp_app"
    return is_ours or (table.label in BOOKKEEPING and statement.op != "delete")


def is_interchangeable(table: Table, earlier: Image | None, later: Image | None) -> bool:
    """Whether no constraint tells two states apart, so that only the earlier need be kept."""
    if earlier is None or later is None:
        return False
    return all(earlier[name] == later[name] for name in table.constrained)


def size_of(image: Image | None) -> int:
    return sum(len(value) for value in (image or {}).values() if isinstance(value, (str, bytes)))
