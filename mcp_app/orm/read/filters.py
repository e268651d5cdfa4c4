"""Filters and searches as a WHERE clause.

A to-many relation is tested in a subquery, so rows never repeat. As in one call of Django's
``filter()``, conditions on the same relation must hold for the same related row.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from django.utils.text import smart_split, unescape_string_literal

from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs.form_data import TRUTH
from mcp_app.orm.fragments import Sql, all_of, any_of, compose
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps, to_many_prefixes
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import lookups
from mcp_app.orm.read.joins import Joins

MAX_CONDITIONS = 200
MAX_VALUES = 10_000
MAX_DEPTH = 6
MAX_SEARCH_WORDS = 10
OPERATORS = ("and", "or", "not", "each")
SEARCH_PREFIXES = {"^": "istartswith", "=": "iexact", "@": "icontains"}


class Leaf(NamedTuple):
    path: Path
    lookup: str
    value: Any


class Branch(NamedTuple):
    operator: str
    children: "list[Leaf | Branch]"


Node = Leaf | Branch


class FilterParser:
    def __init__(self, resolve: Callable[[str], Path]):
        self.resolve = resolve
        self.conditions = self.values = 0

    def parse(self, spec: Any, depth: int = 0) -> list[Node]:
        """Return conditions that must all hold."""
        if not isinstance(spec, dict):
            raise ToolError(f'A filter is an object such as {{"id__gt": 5}}, not {quote(spec)}.')
        if depth > MAX_DEPTH:
            raise ToolError(f"A filter can be nested {MAX_DEPTH} deep. Flatten it.")
        nodes: list[Node] = []
        for key, value in spec.items():
            self.count(value)
            operator = key.lower()
            if operator not in OPERATORS:
                nodes.append(self.leaf(key, value))
                continue
            if not value:
                raise ToolError(f"{key!r} holds no condition. Give it one, or leave it out.")
            if not isinstance(value, list):
                is_split = operator == "or" and isinstance(value, dict)
                value = [dict([item]) for item in value.items()] if is_split else [value]
            parts = [Branch("and", self.parse(item, depth + 1)) for item in value]
            if operator == "and":
                nodes += [child for part in parts for child in part.children]
            elif operator == "or":
                nodes.append(Branch("or", list(parts)))
            else:
                nodes += [Branch(operator, part.children) for part in parts]
        if not spec and depth:
            raise ToolError("A nested filter holds no condition. Give it one, or leave it out.")
        return nodes

    def count(self, value: Any) -> None:
        self.conditions += 1
        self.values += len(value) if isinstance(value, list | str) else 1
        if self.conditions > MAX_CONDITIONS or self.values > MAX_VALUES:
            raise ToolError(
                f"A filter can hold {MAX_CONDITIONS} conditions, and {MAX_VALUES} values or "
                "characters. Use 'in' for many values, or ask in several calls."
            )

    def leaf(self, key: str, value: Any) -> Leaf:
        path, lookup = lookups.split_lookup(self.resolve(key))
        member = path.member
        is_json_key = path.rest and member.has_keys
        if value is None and lookup in ("exact", "iexact"):
            # At a key of a JSON field, null is a value, and "isnull" means that the key is missing.
            lookup, value = ("exact", None) if is_json_key else ("isnull", True)
        if member.is_remote and lookup != "isnull" and len(key_members(member.target)) > 1:
            raise ToolError(f"{path.name!r} has a composite key. Filter by one of its fields.")
        path = path.to_column(is_counted=lookup == "isnull")
        if isinstance(value, dict) and value.keys() == {"field"} and path.member.kind != "json":
            value = self.other_field(path, value["field"])
        return Leaf(path, lookup, value)

    def other_field(self, path: Path, name: Any) -> Path:
        other = self.resolve(str(name)).to_column()
        if not set(to_many_prefixes(other.steps)) <= set(to_many_prefixes(path.steps)):
            raise ToolError(
                f"There are many {other.name!r} to one {path.name!r}. Swap the two sides, or "
                "start from the model that has it."
            )
        return other


def parse_filter(access: Access, scope: Scope, spec: Any) -> list[Node]:
    return FilterParser(lambda key: access.resolve(scope, key, lookups.is_suffix)).parse(spec)


def search_paths(access: Access, scope: Scope) -> Iterator[tuple[Path, str]]:
    """Yield what is searched: ``search_fields`` or else all text and JSON, as far as visible."""
    declared = scope.resource.get_search_fields(access.request)
    if not declared:
        for member in scope.members.values():
            if not (member.target or member.why_not("search")) and member.kind in (
                "string",
                "json",
            ):
                yield Path((), member), "icontains"
    for name in declared:
        try:
            path = access.resolve(scope, name.lstrip("^=@"), lookups.is_suffix).to_column()
        except ToolError:
            continue
        bare, lookup = lookups.split_lookup(path)
        lookup = SEARCH_PREFIXES.get(name[0], "icontains") if bare is path else lookup
        kind = "json key" if bare.rest else bare.member.kind
        if bare.member.why_not("search"):
            continue
        if kind == "json":
            yield bare, "icontains"
        elif "icontains" in lookups.LOOKUPS.get(kind, ()):
            yield bare, lookup if lookup in lookups.PATTERNS else "iexact"


def parse_search(access: Access, scope: Scope, text: str) -> list[Node]:
    """Every word, or quoted phrase, must be in one of the fields, as in the admin."""
    paths = list(search_paths(access, scope))
    if not paths:
        raise ToolError(f"{scope.name} has no field to search. Use 'filter'.")
    words = list(smart_split(text[: lookups.MAX_PATTERN]))
    if len(words) > MAX_SEARCH_WORDS or len(text) > lookups.MAX_PATTERN:
        raise ToolError(f"A search can hold {MAX_SEARCH_WORDS} words. Keep the rarest.")
    nodes: list[Node] = []
    for word in words:
        if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
            word = unescape_string_literal(word)
        nodes.append(Branch("each", [Branch("or", [Leaf(*path, word) for path in paths])]))
    return nodes


def where(joins: Joins, nodes: list[Node]) -> Sql:
    """Compile conditions that must all hold."""
    conditions, pending = [], []
    for node in nodes:
        if relations := open_relations(joins, node):
            pending.append((node, relations))
        else:
            conditions.append(compile_node(joins, node))
    while pending:
        node, relations = pending.pop(0)
        group = [node]
        while linked := [item for item in pending if item[1].keys() & relations.keys()]:
            pending = [item for item in pending if not item[1].keys() & relations.keys()]
            for other, more in linked:
                group.append(other)
                relations = relations | more
        if len(group) > 1 or isinstance(node, Leaf):
            conditions.append(exists(joins, next(iter(relations)), group))
        else:
            conditions.append(compile_node(joins, node))
    return all_of(conditions)


def exists(joins: Joins, steps: Steps, nodes: list[Node]) -> Sql:
    keeps_childless = not any(needs_row(node, steps) for node in nodes)
    inner, link = joins.subquery(steps, keeps_childless)
    condition = where(inner, nodes)
    return compose("EXISTS (SELECT 1 FROM {} WHERE {} AND {})", inner.sql, link, condition)


def compile_node(joins: Joins, node: Node) -> Sql:
    if isinstance(node, Leaf) and isinstance(node.value, Path):
        paths = [node.path, node.value]
        columns = [joins.column(path) for path in paths]
        return lookups.between_fields(columns, paths, node.lookup, joins.connection)
    if isinstance(node, Leaf):
        return lookups.condition(joins, *node)
    if node.operator == "and":
        return where(joins, node.children)
    if node.operator == "or":
        return any_of([where(joins, [child]) for child in node.children])
    # "not" and "each" speak of the record as a whole, never of a related row at hand.
    root = joins.root
    for leaf in leaves(node, everywhere=True):
        if shared := next(filter(root.has, to_many_prefixes(leaf.path.steps)), None):
            raise ToolError(
                f"{leaf.path.name!r} under {node.operator!r} is ambiguous, since the rows of "
                f"{shared[-1].name!r} are also grouped or measured. Aggregate "
                f"{shared[-1].target._meta.label_lower} itself, or use a lookup such as 'in'."
            )
    condition = where(root, node.children)
    # A comparison with null is unknown, and its opposite counts as true, as in exclude().
    return compose("({}) IS NOT TRUE", condition) if node.operator == "not" else condition


def leaves(node: Node, everywhere: bool = False) -> Iterator[Leaf]:
    if isinstance(node, Leaf):
        yield node
    elif everywhere or node.operator in ("and", "or"):
        for child in node.children:
            yield from leaves(child, everywhere)


def open_relations(joins: Joins, node: Node) -> dict[Steps, None]:
    """Return, in order, the nearest to-many relations that the node needs a subquery for."""
    relations: dict[Steps, None] = {}
    if isinstance(node, Leaf) and not node.path.steps:
        return relations
    for leaf in leaves(node):
        for steps in to_many_prefixes(leaf.path.steps):
            if not joins.has(steps):
                relations[steps] = None
                break
    return relations


def needs_row(node: Node, steps: Steps) -> bool:
    """Whether the node is false for a record with no related rows."""
    if isinstance(node, Leaf):
        wants_null = node.lookup == "isnull" and TRUTH.get(str(node.value).strip().lower())
        return node.path.steps[: len(steps)] == steps and not wants_null
    needs = [needs_row(child, steps) for child in node.children]
    return {"and": any(needs), "or": all(needs)}.get(node.operator, False)
