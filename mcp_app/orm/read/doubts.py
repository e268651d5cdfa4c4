"""Noticing a filter that does not ask what its caller means.

A caller must guess the values of a field that has no choices, and the types inside JSON.
"cancelled" for "Cancelled" would pass for a true zero or, under "not", give a total that is too
high. So would two conditions that no one related row can meet.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.adapters import is_custom
from mcp_app.orm.fields.values import MAX_CHOICES_SHOWN, read_list
from mcp_app.orm.fragments import compose
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.paths import Path, Steps, to_many_prefixes
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, json_keys, lookups, pages
from mcp_app.orm.read.execution import fetch
from mcp_app.orm.read.filters import Branch, Leaf, Node
from mcp_app.orm.read.joins import Joins

# A word that many rows share is among the first of them, and a large table is not read whole.
SAMPLE_ROWS = 2000
SAMPLE_LENGTH = 100
MAX_CHECKED = 10  # Conditions of a filter, and values of a condition.
EXACT_JSON = "is matched exactly: keys and texts in their letter case, and 9 never as '9'."
JSON_TYPES = {
    bool: "true or false",
    str: "text",
    int: "numbers",
    float: "numbers",
    Decimal: "numbers",
    list: "lists",
    dict: "objects",
}


def check(access: Access, scope: Scope, nodes: list[Node], is_empty: bool) -> list[str]:
    """Refuse a value that is stored only in another letter case or type. Note other doubts."""
    if not is_empty and all(map(is_borne_out, nodes)):
        return []
    notes = []
    for leaf in islice(doubtful(nodes, is_empty), MAX_CHECKED):
        notes.append(check_values(access, access.owner(scope, leaf.path), leaf, is_empty))
    for steps, group in islice(shared_relations(nodes, is_empty), MAX_CHECKED):
        if not finds_any(access, scope, group):
            name = Path(steps[:-1], steps[-1]).name
            notes.append(
                f"No one row of {name!r} meets all the conditions on it. If different rows may "
                'meet them, write "each": [{..}, {..}].'
            )
    return list(dict.fromkeys(filter(None, notes)))[:2]


def is_borne_out(node: Node) -> bool:
    """Whether a row that meets it shows it to be well spelled. JSON may have other spellings."""
    return type(node) is Leaf and node.lookup != "in" and not node.path.rest


def finds_any(access: Access, scope: Scope, nodes: list[Node]) -> bool:
    joins = Joins.start(access, scope)
    condition = filters.where(joins, nodes)
    return bool(fetch(joins, compose("SELECT 1 FROM {} WHERE {} LIMIT 1", joins.sql, condition)))


def shared_relations(nodes: list[Node], is_doubtful: bool) -> Iterator[tuple[Steps, list[Node]]]:
    """Yield conditions that one related row must meet together, unless a found row has."""
    groups: dict[Steps, list[Node]] = {}
    for node in nodes:
        paths = [leaf.path for leaf in filters.leaves(node)] if is_doubtful else []
        for steps in {steps for path in paths for steps in to_many_prefixes(path.steps)[:1]}:
            groups.setdefault(steps, []).append(node)
        if isinstance(node, Branch):
            is_apart = node.operator == "or"
            for group in [[child] for child in node.children] if is_apart else [node.children]:
                yield from shared_relations(group, is_doubtful or node.operator != "each")
    yield from ((steps, group) for steps, group in groups.items() if group[1:])


def doubtful(nodes: list[Node], is_empty: bool) -> Iterator[Leaf]:
    """Yield the conditions on free text and on JSON, but for those that a found row bears out."""
    for node in nodes:
        for leaf in filters.leaves(node, everywhere=True):
            if isinstance(leaf.value, Path) or (not is_empty and is_borne_out(node)):
                continue
            member = leaf.path.member
            field = member.output_field
            is_free = member.kind == "string" and not (
                field.choices or member.mask or is_custom(field)
            )
            if member.kind == "json":
                if leaf.lookup != "isnull" and (is_empty or is_at_key(leaf)):
                    yield leaf
            elif is_free and leaf.lookup in ("exact", "in"):
                yield leaf


def is_at_key(leaf: Leaf) -> bool:
    return bool(leaf.path.rest) and leaf.lookup in lookups.ORDERED


def check_values(access: Access, owner: Scope, leaf: Leaf, is_empty: bool) -> str:
    name, path = leaf.path.label, leaf.path._replace(steps=())
    if path.member.kind == "json" and not is_at_key(leaf):
        return "" if leaf.lookup in lookups.GLOBS else f"{name!r} {EXACT_JSON}"
    stored = sample(Joins.start(access, owner), path)
    given = read_list(leaf.value) if leaf.lookup in ("in", "range") else [leaf.value]
    if not path.rest:
        given = list(map(str, given))
    elif note := check_types(access, owner, leaf, given, stored, is_empty):
        return note
    if leaf.lookup not in ("exact", "in"):
        return ""
    texts = {value for value in stored if isinstance(value, str)}
    folded = {fold(text): text for text in texts}
    unseen = [text for text in given if text and isinstance(text, str) and text not in texts]
    for text in islice((text for text in unseen if fold(text) in folded), MAX_CHECKED):
        if not finds_any(access, owner, [Leaf(path, "exact", text)]):
            raise ToolError(
                f"{name!r} is never {quote(text)}, but it can be "
                f"{quote(folded[fold(text)])}. Use that spelling."
            )
    wanted = {fold(text) for text in given if path.rest and isinstance(text, str)}
    if others := sorted(text for text in texts if fold(text) in wanted and text not in given):
        return f"{name!r} is matched exactly, and is also stored as {quote(others[0])}."
    if all(fold(text) in folded for text in unseen):
        return ""
    note = f"{name!r} is matched exactly."
    if 0 < len(texts) <= MAX_CHOICES_SHOWN:
        return f"{note} Its values include: {', '.join(map(quote, sorted(texts)))}."
    return f"{note} If its spelling may differ, try 'icontains'." if is_empty else ""


def check_types(
    access: Access, owner: Scope, leaf: Leaf, given: list[Any], stored: list[Any], is_empty: bool
) -> str:
    name, held = leaf.path.label, {JSON_TYPES[type(value)]: value for value in stored}
    if not held:
        return f"{name!r} was not found. Keys are matched exactly." if is_empty else ""
    for value in given[:MAX_CHECKED]:
        kind = JSON_TYPES.get(type(value))
        if kind is None or kind in held:
            continue
        exact = Leaf(leaf.path._replace(steps=()), "exact", value)
        if leaf.lookup not in ("exact", "in") or not finds_any(access, owner, [exact]):
            other, example = next(iter(held.items()))
            raise ToolError(
                f"{name!r} holds {other}, such as {json.dumps(example, ensure_ascii=False)}, and "
                f"{quote(value)} is of another type. Give a value of that type, or cast in "
                "query_sql."
            )
    if len(held) > 1:
        return f"{name!r} holds {' and '.join(sorted(held))}, which do not compare with each other."
    return ""


def sample(joins: Joins, path: Path) -> list[Any]:
    column = joins.column(path)
    if path.rest:
        column = json_keys.text_at(column, path.rest, joins.connection)
    start = pages.beginning(column, SAMPLE_LENGTH - 1, joins.connection)
    template = f"SELECT DISTINCT word FROM (SELECT {{}} AS word FROM {{}} LIMIT {SAMPLE_ROWS}) seen"
    try:
        texts = [text for (text,) in fetch(joins, compose(template, start, joins.sql)) if text]
    except ToolError:  # Out of time, where the caller's own, narrower query was not.
        return []
    return list(map(read_beginning, texts)) if path.rest else texts


def read_beginning(text: str) -> Any:
    """Read JSON; or, if it was cut, tell its type."""
    with suppress(ValueError):
        return json.loads(text)
    return {"[": [], "{": {}}.get(text[0], text[1:])


def fold(text: str) -> str:
    return text.strip().casefold()
