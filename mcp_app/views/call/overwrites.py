"""Stopping a view that takes a value which the call left out for a new, empty one.

``save()``, ``update()`` and ``bulk_update()`` have only their SQL in common, so that is watched.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import connections
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict

from mcp_app.core.changes.statements import Statement, parse
from mcp_app.core.changes.tables import find_model
from mcp_app.exceptions import ToolError
from mcp_app.runtime.guards import wrapping
from mcp_app.runtime.statements import target_of

BLANKS: tuple[Any, ...] = (None, "", "[]", "{}", [], {})
# How a row's links go when the row itself is deleted.
CASCADE = re.compile(r'\S+ WHERE \S+_id["`] IN \([%s, ]*\)')

missed_keys: ContextVar[set[str]] = ContextVar("missed_keys")


class NoticingDict(MultiValueDict[str, Any]):
    """Notes the keys that are looked for in vain, whatever code does the looking."""

    def __missing__(self, key: str) -> Any:
        missed_keys.get(set()).add(key)
        raise KeyError(key)

    def __contains__(self, key: Any) -> bool:
        is_present = super().__contains__(key)
        if not is_present:
            missed_keys.get(set()).add(key)
        return is_present


class NoticingQueryDict(NoticingDict, QueryDict):
    pass


def notice_lookups(data: QueryDict, files: MultiValueDict[str, Any]) -> None:
    data.__class__, files.__class__ = NoticingQueryDict, NoticingDict


class OverwriteGuard:
    """Refuses a change to a stored field that is named like a value left out."""

    def __init__(self, get_omitted: Callable[[], dict[str, str]]):
        self.get_omitted = get_omitted
        self.lost: set[str] = set()
        self.added: set[Any] = set()  # Tables.

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            for connection in connections.all():
                stack.enter_context(wrapping(connection, self.execute))
            yield

    def execute(self, execute: Any, sql: Any, params: Any, many: bool, context: Any) -> Any:
        verb = str(sql)[:6]
        if verb == "INSERT":
            self.added.add(target_of(sql))
        elif verb in ("UPDATE", "DELETE") and isinstance(params, list | tuple) and not many:
            omitted = self.get_omitted()
            write = parse(sql) if omitted else None
            if write and write.is_followed and (model := find_model(write.table)):
                find = self.overwritten if verb == "UPDATE" else unlinked
                self.lost |= set(find(context["connection"], model._meta, write, params, omitted))
            if self.lost:  # Before it runs, since a view may have no transaction to undo it.
                raise ToolError("The write was refused.")
        return execute(sql, params, many, context)

    def overwritten(
        self, connection: Any, options: Any, write: Statement, params: Any, omitted: dict[str, str]
    ) -> Iterator[str]:
        """Yield the inputs whose fields hold something, and would get another value."""
        fields = {field.column: field for field in options.local_concrete_fields}
        for column, (value, share) in zip(write.columns, write.values, strict=True):
            field = fields.get(column)
            name = field and (omitted.get(field.name) or omitted.get(field.attname))
            is_blank = value in ("NULL", "%s") and not any(params[share])
            # A view may well fill in a row that it has just added.
            if name and (is_blank or write.table not in self.added):
                stored = connection.ops.quote_name(column)
                with connection.cursor() as cursor:
                    cursor.execute(
                        f"SELECT {stored}, {stored} = ({value}) FROM {write.source}",
                        [*params[share], *(params[index] for index in write.parameters)],
                    )
                    if any(old not in BLANKS and not is_same for old, is_same in cursor):
                        yield name

    def check(self, *, has_saved: bool) -> None:
        """Raise if a write was refused, which the view may have swallowed."""
        if not self.lost:
            return
        for connection in connections.all(initialized_only=True):
            if connection.in_atomic_block:  # As in a test. No statement has failed in it.
                connection.set_rollback(False)
        hint = ["Give this too. Unless the view adds to it, its present value keeps it."]
        message = "The view would overwrite what was left out, so it was stopped."
        message += " What it had saved by then stands." * has_saved
        raise ToolError(message, fields=dict.fromkeys(sorted(self.lost), hint))


def unlinked(
    connection: Any, options: Any, write: Statement, params: Any, omitted: dict[str, str]
) -> Iterator[str]:
    """Yield the input whose many-to-many field would lose a row."""
    for field in options.auto_created._meta.many_to_many if options.auto_created else ():
        is_omitted = field.remote_field.through is options.model and field.name in omitted
        if is_omitted and not CASCADE.fullmatch(write.source):
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT 1 FROM {write.source}", params)
                if cursor.fetchone():
                    yield omitted[field.name]
