"""Whether a statement of SQL writes, as far as its text shows."""

import re
from enum import Enum
from typing import Any

WRITING = ("INSERT ", "UPDATE ", "DELETE ")
INERT = {
    *["", "BEGIN", "SAVEPOINT", "RELEASE", "ROLLBACK"],
    *["SET", "RESET", "USE", "SHOW", "PRAGMA", "DESCRIBE"],
}
QUERYING = {"SELECT", "WITH", "VALUES", "TABLE", "EXPLAIN"}
COMMENT_OR_QUOTE = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'|\"[^\"]*\"|`[^`]*`", re.S)
FIRST_WORD = re.compile(r"[ (]*([^ (]*)")
WRITING_CLAUSE = re.compile(r"\b(INTO|DELETE|(?<!FOR )(?<!KEY )UPDATE)\b")
LOCKING_CLAUSE = re.compile(r" FOR ((NO )?KEY )?(UPDATE|SHARE)\b| LOCK IN SHARE MODE")
SETTINGS_CLAUSE = re.compile(r"^SET STATEMENT .*? FOR ")  # MariaDB's, before any statement.
TARGET = re.compile(r"(?:INSERT(?: OR)?(?: IGNORE)? INTO|UPDATE|DELETE FROM) [\"`]?([^\s\"`(]+)")


class Effect(Enum):
    READS = "reads"
    LOCKS = "locks rows, or sets a savepoint"
    CALLS = "calls a function, which may write"
    WRITES = "writes"


class ReadOnly(str):
    """A statement that the database itself is keeping from writing."""


def effect_of(sql: Any, connection: Any) -> Effect:
    if type(sql) is ReadOnly:
        return Effect.READS
    if not isinstance(sql, str):  # psycopg's composed statements.
        sql = sql.as_string(connection.connection) if hasattr(sql, "as_string") else str(sql)
    if sql.startswith(WRITING):
        return Effect.WRITES
    if sql in ("BEGIN", "BEGIN IMMEDIATE"):
        return Effect.READS
    if sql.startswith("SAVEPOINT "):
        return Effect.LOCKS
    bare = sql.upper()
    if not sql.startswith("SELECT ") or ";" in sql or "\n" in sql or " INTO " in bare:
        bare = SETTINGS_CLAUSE.sub("", " ".join(COMMENT_OR_QUOTE.sub(" ", bare).split()))
        verbs = {FIRST_WORD.findall(statement)[0] for statement in bare.split(";")} - INERT
        if not verbs or (verbs == {"EXPLAIN"} and "ANALY" not in bare):  # As profilers ask.
            return Effect.READS
        if verbs - QUERYING or WRITING_CLAUSE.search(bare):
            return Effect.WRITES
    # Django quotes its tables, and asks MySQL for its @@variables. SQLite's functions only read.
    is_djangos = ' FROM "' in sql or " FROM `" in sql or "@@" in sql
    is_harmless = is_djangos or connection.vendor == "sqlite" or "(" not in sql
    if not is_harmless:
        return Effect.CALLS
    may_lock = " FOR " in bare or " LOCK " in bare
    return Effect.LOCKS if may_lock and LOCKING_CLAUSE.search(bare) else Effect.READS


def target_of(sql: Any) -> str:
    """Return the table that a plain INSERT, UPDATE or DELETE writes to, or nothing."""
    found = TARGET.match(sql) if isinstance(sql, str) and ";" not in sql else None
    return found[1] if found else ""
