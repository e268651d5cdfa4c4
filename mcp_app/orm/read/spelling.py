"""Noticing text in a filter that is not spelled as it is stored.

A caller must guess the values of a field that has no choices. "cancelled" for "Cancelled" would
pass for a true zero or, under "not", give a total that is too high.
"""

from collections.abc import Iterator
from itertools import islice

from django.db.models import TextField
from django.db.models.functions import Cast, Left

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.values import MAX_CHOICES_SHOWN, read_list
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import is_custom
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, lookups
from mcp_app.orm.read.execution import fetch
from mcp_app.orm.read.filters import Leaf, Node
from mcp_app.orm.read.fragments import Sql, compile_expression, compose
from mcp_app.orm.read.joins import Joins

# A word that many rows share is among the first of them, and a large table is not read whole.
SAMPLE_ROWS = 2000
SAMPLE_LENGTH = 100
MAX_CHECKED = 10  # Conditions of a filter, and values of a condition.


def check(access: Access, scope: Scope, nodes: list[Node], is_empty: bool) -> str:
    """Refuse text that is stored only in another letter case. Return a note on other doubts."""
    notes = []
    for leaf in islice(doubtful(nodes, is_empty), MAX_CHECKED):
        steps, member = leaf.path.steps, leaf.path.member
        joins = Joins.start(access, access.require(steps[-1].target) if steps else scope)
        notes.append(check_leaf(joins, joins.column(Path((), member)), leaf, is_empty))
    return next(filter(None, notes), "")


def doubtful(nodes: list[Node], is_empty: bool) -> Iterator[Leaf]:
    """Yield the exact matches of free text, but for those that finding a row has borne out."""
    for node in nodes:
        for leaf in filters.leaves(node, everywhere=True):
            if leaf.lookup not in ("exact", "in") or isinstance(leaf.value, Path):
                continue
            if not is_empty and leaf is node and leaf.lookup == "exact":
                continue
            member = leaf.path.member
            field = member.output_field
            if member.kind == "string" and not field.choices and not is_custom(field):
                yield leaf


def check_leaf(joins: Joins, column: Sql, leaf: Leaf, is_empty: bool) -> str:
    stored = sample(joins, column)
    folded = {fold(text): text for text in stored}
    given = read_list(leaf.value) if leaf.lookup == "in" else [leaf.value]
    unseen = [text for text in map(str, given) if text and text not in stored]
    for text in islice((text for text in unseen if fold(text) in folded), MAX_CHECKED):
        is_equal = lookups.compare(column, "exact", text, joins.connection)
        if not fetch(joins, compose("SELECT 1 FROM {} WHERE {} LIMIT 1", joins.sql, is_equal)):
            raise ToolError(
                f"{leaf.path.name!r} is never {quote(text)}, but it can be "
                f"{quote(folded[fold(text)])}. Use that spelling."
            )
    if all(fold(text) in folded for text in unseen):
        return ""
    note = f"{leaf.path.name!r} is matched exactly."
    if 0 < len(stored) <= MAX_CHOICES_SHOWN:
        return f"{note} Its values include: {', '.join(map(quote, sorted(stored)))}."
    return f"{note} If its spelling may differ, try 'icontains'." if is_empty else ""


def sample(joins: Joins, column: Sql) -> set[str]:
    start = compile_expression(Left(Cast(column, TextField()), SAMPLE_LENGTH), joins.connection)
    template = f"SELECT DISTINCT word FROM (SELECT {{}} AS word FROM {{}} LIMIT {SAMPLE_ROWS}) seen"
    try:
        return {text for (text,) in fetch(joins, compose(template, start, joins.sql)) if text}
    except ToolError:  # Out of time, where the caller's own, narrower query was not.
        return set()


def fold(text: str) -> str:
    return text.strip().casefold()
