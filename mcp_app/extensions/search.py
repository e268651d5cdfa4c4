"""Finding tools by plain language, with SQLite's full-text search: BM25 over stemmed words."""

import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from mcp_app.core.components import Tool
from mcp_app.core.gate import Gate
from mcp_app.inputs.schema import Schema

MAX_WORDS = 32
# What a word counts for in a tool's name, title and tags; its description; its arguments.
WEIGHTS = (3, 2, 0.5)
STOP_WORDS = frozenset(
    "a an and are as at be by can could do does for from has have how i in into is it its me my "  # noqa: SIM905
    "need of on one or our please s should so that the their them there these this to us want "
    "was we what when where which who with would you your".split()
)
# The verbs that every API has, under the names that people give them.
SYNONYMS = [
    {"create", "add", "new", "make", "register", "open"},
    {"get", "show", "view", "read", "fetch", "see", "detail"},
    {"list", "all", "every", "browse"},
    {"search", "find", "look", "lookup"},
    {"update", "edit", "change", "modify", "set", "correct", "fix"},
    {"delete", "remove", "erase", "drop", "destroy"},
    {"count", "many", "number"},
    {"export", "download"},
    {"import", "upload", "load"},
]


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def argument_text(schema: Schema) -> Iterator[str]:
    for name, inner in schema.get("properties", {}).items():
        yield name
        if isinstance(inner, dict):
            yield from map(str, [inner.get("description", ""), *inner.get("enum", ())])


class Corpus:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.database: sqlite3.Connection | None = None

    def fill(self, documents: Iterable[Sequence[str]]) -> sqlite3.Connection:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.execute(
            "CREATE VIRTUAL TABLE tools USING fts5(name, description, arguments, tokenize=porter)"
        )
        rows = ([" ".join(words(text)) for text in document] for document in documents)
        database.executemany("INSERT INTO tools VALUES (?, ?, ?)", rows)
        return database

    def rank(
        self, documents: Iterable[Sequence[str]], terms: Iterable[str], limit: int
    ) -> list[int]:
        # A word holds only letters and digits, so quoting it keeps it from being an operator.
        expression = " OR ".join(f'"{term}"' for term in terms)
        with self.lock:
            self.database = self.database or self.fill(documents)
            rows = self.database.execute(
                "SELECT rowid - 1 FROM tools WHERE tools MATCH ? "
                "ORDER BY bm25(tools, ?, ?, ?), rowid LIMIT ?",
                [expression, *WEIGHTS, limit],
            )
            return [position for (position,) in rows]


@lru_cache(maxsize=16)
def corpus_for(tools: tuple[Any, ...], switches: object) -> Corpus:
    """One for each set of visible tools, so that a hidden tool cannot even sway the ranking."""
    return Corpus()


def search(gate: Gate, query: str, limit: int) -> list[Tool]:
    asked = [word for word in words(query[:1000]) if word not in STOP_WORDS][:MAX_WORDS]
    terms = set(asked).union(*(group for group in SYNONYMS if group.intersection(asked)))
    if not terms:
        return []
    tools = tuple(t for t in gate.visible("tool") if isinstance(t, Tool) and not t.pinned)
    documents = (
        (
            " ".join([tool.name, str(tool.title), *tool.tags]),
            gate.describe(tool),
            " ".join(argument_text(tool.input_schema)),
        )
        for tool in tools
    )
    ranked = corpus_for(tools, gate.switches).rank(documents, sorted(terms), limit)
    return [tools[position] for position in ranked]
