"""Taking an INSERT, UPDATE or DELETE apart, as far as is needed to find its rows.

This runs for each write, where a full parser would cost more than the write itself. It follows
all that the ORM generates and the plainest of hand-written SQL. Of the rest it names the table.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Op = Literal["create", "update", "delete"]

NAME = r'(?:"[^"]+"|`[^`]+`|\w+)'
TABLE = rf"{NAME}(?:\.{NAME})?"
HEAD = re.compile(
    rf"\s*(?:(?P<create>INSERT(?P<ignore>(?:\s+OR)?\s+IGNORE)?\s+INTO)|(?P<update>UPDATE)"
    rf"|(?P<delete>DELETE)(?:\s+(?P<joined>{TABLE}))?\s+FROM)\s+(?P<table>{TABLE})\s*",
    re.IGNORECASE,
)
TOKEN = re.compile(r"""%%|%s|'[^']*'|"[^"]*"|`[^`]*`|--|/\*|\w+|\S""")
PLACEHOLDER = re.compile("%%|%s")
# With these, a SELECT could find other rows than the statement does.
UNREPEATABLE = {";", "--", "/*", "RAND", "RANDOM"}
ROWLESS = re.compile(r"\s*(ANALYZE|LISTEN|LOCK|NOTIFY|REFRESH|UNLISTEN)\b[^;]*;?\s*", re.IGNORECASE)
EQUALS = re.compile(rf"WHERE (?:{NAME}\.)*({NAME}) = %s")
OTHER_SOURCES = {"FROM", "USING", "LIMIT"}


@dataclass(frozen=True, slots=True)
class SQLToken:
    text: str
    start: int
    depth: int  # Of parentheses; each counts as outside of itself.
    parameter: int  # How many placeholders precede it.

    @property
    def word(self) -> str:
        return self.text.upper()


@dataclass(frozen=True, kw_only=True)
class Statement:
    op: Op
    table: str
    is_followed: bool = False
    columns: tuple[str, ...] = ()  # Those that it sets.
    # UPDATE: the SQL of each of those columns' value, and its share of the parameters.
    values: tuple[tuple[str, slice], ...] = ()
    returning: tuple[str, ...] = ()
    placeholders: int = 0
    # UPDATE and DELETE: the FROM and WHERE that find its rows, and their share of the parameters.
    source: str = ""
    parameters: range = range(0)
    equals: str = ""  # The column, if all that it asks is that one has a given value.
    # INSERT: for each row and column, which parameter is its value. None for an expression.
    cells: tuple[tuple[int | None, ...], ...] = ()
    is_columnar: bool = False  # PostgreSQL's UNNEST: each parameter is a whole column.
    may_conflict: bool = False
    overwrites: bool = False
    conflict_target: tuple[str, ...] = ()

    def given(self, columns: Sequence[str], params: Any) -> list[tuple[Any, ...]] | None:
        """Return these columns of each row to insert, or None if the database works them out."""
        if not set(columns) <= set(self.columns):
            return None
        places = [self.columns.index(column) for column in columns]
        if self.is_columnar:
            return list(zip(*(params[place] for place in places), strict=True))
        cells = [[row[place] for place in places] for row in self.cells]
        if any(None in row for row in cells):
            return None
        return [tuple(params[cell] for cell in row) for row in cells]


def is_rowless(sql: str) -> bool:
    return ROWLESS.fullmatch(sql) is not None


def unquote(name: str) -> str:
    return name.replace('"', "").replace("`", "")


def placeholders_in(token: str) -> int:
    """One inside quotes counts too, as in ``INTERVAL '%s days'``."""
    return PLACEHOLDER.findall(token).count("%s") if "%s" in token else 0


def scan(sql: str, start: int) -> Iterator[SQLToken]:
    depth = parameter = 0
    for match in TOKEN.finditer(sql, start):
        text = match[0]
        depth -= text == ")"
        yield SQLToken(text, match.start(), depth, parameter)
        depth += text == "("
        parameter += placeholders_in(text)
    yield SQLToken("", len(sql), 0, parameter)


def find(tokens: list[SQLToken], *words: str) -> int:
    """Return the place of the first of these words outside parentheses, or else of the end."""
    return next(
        (n for n, token in enumerate(tokens) if not token.depth and token.word in words),
        len(tokens) - 1,
    )


def split(tokens: list[SQLToken], depth: int) -> list[list[SQLToken]]:
    parts: list[list[SQLToken]] = [[]]
    for token in tokens:
        if token.text == "," and token.depth == depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def names(tokens: list[SQLToken], depth: int) -> tuple[str, ...]:
    return tuple(unquote(part[-1].text) for part in split(tokens, depth))


def parse(sql: str) -> Statement | None:
    """Return None for a statement of another kind."""
    sql = sql.rstrip("; \t\r\n")
    head = HEAD.match(sql)
    if head is None:
        return None
    op: Op = "create" if head["create"] else "update" if head["update"] else "delete"
    table = unquote(head["joined"] or head["table"])
    tokens = list(scan(sql, head.end()))
    end, placeholders = find(tokens, "RETURNING"), tokens[-1].parameter
    returning, tokens = names(tokens[end + 1 : -1], 0), tokens[: end + 1]
    parts = read_insert(head, tokens) if op == "create" else read_search(head, tokens)
    if parts is None:
        return Statement(op=op, table=table, returning=returning)
    parts |= {"is_followed": True, "placeholders": placeholders}
    return Statement(op=op, table=table, returning=returning, **parts)


def read_search(head: re.Match[str], tokens: list[SQLToken]) -> dict[str, Any] | None:
    where = 0 if head["joined"] else find(tokens, "WHERE", "ORDER")
    is_plain = tokens[0].word == "SET" if head["update"] else where == 0
    if not is_plain or find(tokens, *OTHER_SOURCES) < len(tokens) - 1:
        return None
    if any(token.word in UNREPEATABLE for token in tokens[where:]):
        return None
    assignments = split(tokens[1:where], 0)
    if any(token.text in UNREPEATABLE for token in tokens[:where] if not token.text.isalpha()):
        return None
    if any(len(part) < 3 or part[1].text != "=" for part in assignments):
        return None
    search = head.string[tokens[where].start : tokens[-1].start]
    equals = EQUALS.fullmatch(search.strip())
    return {
        "equals": unquote(equals[1]) if equals else "",
        "columns": tuple(unquote(part[0].text) for part in assignments),
        "values": tuple(fragment(head.string, part[2], part[-1]) for part in assignments),
        "source": f"{head['table']} {search}",
        "parameters": range(tokens[where].parameter, tokens[-1].parameter),
    }


def fragment(sql: str, first: SQLToken, last: SQLToken) -> tuple[str, slice]:
    text = sql[first.start : last.start + len(last.text)]
    return text, slice(first.parameter, last.parameter + placeholders_in(last.text))


def read_insert(head: re.Match[str], tokens: list[SQLToken]) -> dict[str, Any] | None:
    close, conflict = find(tokens, ")"), find(tokens, "ON")
    if tokens[0].text != "(" or any(token.text in (";", "--", "/*") for token in tokens):
        return None
    columns, body, clause = (
        names(tokens[1:close], 1),
        tokens[close + 1 : conflict],
        tokens[conflict:],
    )
    words = [token.word for token in body[:4]]
    is_columnar = words == ["SELECT", "*", "FROM", "UNNEST"]
    cells = []
    if is_columnar:
        if tokens[conflict].parameter != len(columns):
            return None
    elif words[:1] == ["VALUES"]:
        for row in split(body[1:], 0):
            values = split(row[1:-1], 1)
            cells.append(
                tuple(v[0].parameter if len(v) == 1 and v[0].text == "%s" else None for v in values)
            )
        if any(len(row) != len(columns) for row in cells):
            return None
    else:
        return None
    has_target = [token.word for token in clause[1:3]] == ["CONFLICT", "("]
    return {
        "columns": columns,
        "cells": tuple(cells),
        "is_columnar": is_columnar,
        "may_conflict": bool(head["ignore"]) or len(clause) > 1,
        "overwrites": any(token.word == "UPDATE" for token in clause),
        "conflict_target": names(clause[3 : find(clause, ")")], 1) if has_target else (),
    }
