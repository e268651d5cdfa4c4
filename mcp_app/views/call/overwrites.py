"""Stopping a view that takes a value which the call left out for a new, empty one.

``save()``, ``update()`` and ``bulk_update()`` have only their SQL in common, so that is watched.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from django.apps import apps
from django.db import connections
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from mcp_app.exceptions import ToolError

WRITE = re.compile(r'(UPDATE|DELETE FROM|INSERT INTO) (["`]\S+["`])(?: SET )?')
# How a row's links go when the row itself is deleted.
CASCADE = re.compile(r' WHERE \S+_id["`] IN \([%s, ]*\)')
# Quoted text is matched only to be passed over.
PUNCTUATION = re.compile(r""""[^"]*"|`[^`]*`|'[^']*'|%.|[][(),]| (?:WHERE|ORDER BY|RETURNING) """)

Fragment = tuple[str, Sequence[Any]]  # SQL and its parameters.

missed_keys: ContextVar[set[str] | None] = ContextVar("missed_keys", default=None)


def note_missed(key: str) -> None:
    if (missed := missed_keys.get()) is not None:
        missed.add(key)


class NoticingDict(MultiValueDict[str, Any]):
    """Notes the keys that are looked for in vain, whatever code does the looking."""

    def __missing__(self, key: str) -> Any:
        note_missed(key)
        raise KeyError(key)

    def __contains__(self, key: Any) -> bool:
        is_present = super().__contains__(key)
        if not is_present:
            note_missed(key)
        return is_present


class NoticingQueryDict(NoticingDict, QueryDict):
    pass


def notice_lookups(data: QueryDict, files: MultiValueDict[str, Any]) -> None:
    data.__class__, files.__class__ = NoticingQueryDict, NoticingDict


class OverwriteGuard:
    """Refuses a change to a stored field that is named like a value left out."""

    def __init__(self, get_omitted: Callable[[set[str]], dict[str, str]]):
        self.get_omitted = get_omitted
        self.missed: set[str] = set()
        self.refusal: ToolError | None = None
        self.has_written = False
        self.added: set[Any] = set()  # Models.

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(missed_keys.reset, missed_keys.set(self.missed))
            for connection in connections.all():
                stack.enter_context(connection.execute_wrapper(self.execute))
            yield

    def check(self) -> None:
        """Raise if a write was refused, which the view may have swallowed."""
        if self.refusal:
            for connection in connections.all(initialized_only=True):
                if connection.in_atomic_block:  # As in a test. No statement has failed in it.
                    connection.set_rollback(False)
            raise self.refusal

    def execute(self, execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        write = isinstance(sql, str) and not many and WRITE.match(sql)
        alias = context["connection"].alias
        if not write or not (model := models_by_table(alias).get(write[2])):
            return execute(sql, params, many, context)
        if write[1] == "UPDATE" and isinstance(params, Sequence):
            self.check_update(model, alias, sql[write.end() :], params)
        elif write[1] == "DELETE FROM" and model._meta.auto_created:
            self.check_unlinking(model, alias, sql[write.end() :], params)
        elif write[1] == "INSERT INTO":
            self.added.add(model)
        self.has_written = True
        return execute(sql, params, many, context)

    def check_update(self, model: Any, alias: str, sql: str, params: Sequence[Any]) -> None:
        if not (omitted := self.get_omitted(self.missed)):
            return
        inputs = {
            field: name
            for field in model._meta.local_concrete_fields
            if (name := omitted.get(field.name) or omitted.get(field.attname))
        }
        by_column, where = split_update(sql, params)
        quote = connections[alias].ops.quote_name
        values = {
            field: value
            for field in inputs
            # A view may well fill in a row that it has just added.
            if (value := by_column.get(quote(field.column)))
            and (model not in self.added or is_blank(value))
        }
        rows = model._base_manager.using(alias).filter(*map(condition, where))
        if values and (fields := overwritten(rows, values)):
            self.refuse({inputs[field] for field in fields})

    def check_unlinking(self, through: Any, alias: str, sql: str, params: Sequence[Any]) -> None:
        omitted, links = (
            self.get_omitted(self.missed),
            through._meta.auto_created._meta.many_to_many,
        )
        names = {omitted.get(each.name) for each in links if each.remote_field.through is through}
        if (lost := set(filter(None, names))) and not CASCADE.fullmatch(sql):
            where = map(condition, split_update(sql, params)[1])
            if through._base_manager.using(alias).filter(*where).exists():
                self.refuse(lost)

    def refuse(self, names: set[str]) -> None:
        """Raise before the statement runs, since a view may have no transaction to undo it."""
        hint = ["Give this too. Unless the view adds to it, its present value keeps it."]
        message = "The view would overwrite what was left out, so it was stopped."
        if self.has_written:
            message += " What it had saved by then may stand."
        self.refusal = ToolError(message, fields=dict.fromkeys(sorted(names), hint))
        raise self.refusal


@cache
def models_by_table(alias: str) -> dict[str, Any]:
    quote = connections[alias].ops.quote_name
    models = apps.get_models(include_auto_created=True)
    return {quote(model._meta.db_table): model._meta.concrete_model for model in models}


def split_update(sql: str, params: Sequence[Any]) -> tuple[dict[str, Fragment], list[Fragment]]:
    """Return the values by column, and the condition if any, from what follows an UPDATE's SET."""
    values, where = {}, []
    clause, start, depth, first, count = "SET", 0, 0, 0, 0
    for found in PUNCTUATION.finditer(f"{sql} RETURNING "):
        mark = found[0].strip()
        count += mark == "%s"
        depth += (mark in "([") - (mark in ")]")
        if depth or mark not in (",", "WHERE", "ORDER BY", "RETURNING"):
            continue
        text, own = sql[start : found.start()], params[first:count]
        if clause == "SET":
            column, _, value = text.partition(" = ")
            values[column.strip()] = value, own
        elif clause == "WHERE":
            where.append((text, own))
        clause, start, first = clause if mark == "," else mark, found.end(), count
    return values, where


def condition(fragment: Fragment) -> RawSQL:
    return RawSQL(*fragment, output_field=BooleanField())


def is_blank(value: Fragment) -> bool:
    sql, params = value
    return sql in ("NULL", "%s") and not any(params)


def overwritten(rows: Any, values: dict[Any, Fragment]) -> set[Any]:
    """Return the fields that hold something in one of ``rows``, and would get another value."""
    quote = connections[rows.db].ops.quote_name
    table = quote(rows.model._meta.db_table)
    changes = [
        condition(
            (f"CASE WHEN {table}.{quote(field.column)} = ({sql}) THEN 0 ELSE 1 END = 1", params)
        )
        for field, (sql, params) in values.items()
    ]
    changed = rows.order_by().filter(Q(*changes, _connector=Q.OR))
    return {
        field
        for row in changed.values_list(*(field.attname for field in values), *changes)
        for field, stored, differs in zip(values, row, row[len(values) :], strict=False)
        if differs and stored not in (None, "", [], {})
    }
