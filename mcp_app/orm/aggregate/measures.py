"""Which rows an aggregate runs over, so that no join can multiply it.

Each aggregate counts each row that it measures once in a group. Aggregates over different rows
run in separate subqueries, and where the groups' own joins repeat those rows, repeats are dropped.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mcp_app.exceptions import ToolError
from mcp_app.orm.aggregate.expressions import Apply, Name, walk
from mcp_app.orm.aggregate.functions import AGGREGATES
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path, Steps, to_many_prefixes
from mcp_app.orm.policy.scopes import Scope


@dataclass(frozen=True)
class Grain:
    """The deepest to-many relation that is joined, and the tables whose keys mark a repeat."""

    steps: Steps
    distinct_by: frozenset[Steps] = frozenset()


@dataclass(frozen=True)
class Measure:
    call: Apply
    function: str
    paths: dict[str, Path]
    grain: Grain
    counts_rows: bool  # As in count() and count(lines): of rows, not of a column's values.


def prefixes(all_steps: Iterable[Steps]) -> set[Steps]:
    return {()} | {steps[: index + 1] for steps in all_steps for index in range(len(steps))}


def determined_by(known: Iterable[Steps], tables: set[Steps]) -> set[Steps]:
    """Return the tables in which a row of each known table leaves only one row to join."""
    found = set(known)
    while True:
        more = {steps[:-1] for steps in found if steps and not steps[-1].is_shared}
        more |= {
            steps for steps in tables if steps and steps[:-1] in found and not steps[-1].is_many
        }
        if more <= found:
            return found
        found |= more


def resolve(access: Access, scope: Scope, text: str, call: Apply) -> Path:
    use = AGGREGATES[call.function].use
    if text == "pk" and call.function.startswith("count"):
        return Path((), key_members(scope.model)[0])
    path = access.resolve(scope, text)
    member = path.member
    if member.target and use == "sum":
        raise ToolError(f"{text!r} is a relation. Name one of its fields, as in {text}__amount.")
    if path.rest:
        return path.require("compare")
    if member.getter or not (member.mask or member.adapter):
        return path
    if not isinstance(call.arguments[0], Name) and (member.mask or member.kind in NUMBERS):
        use = "sum"  # It takes part in arithmetic.
    return path.require(use) if use else path


def measure(access: Access, scope: Scope, call: Apply, groups: Sequence[Path]) -> Measure:
    names = [node.text for node in walk(call) if isinstance(node, Name)]
    resolved = {name: resolve(access, scope, name, call) for name in names}
    is_bare = call.function.startswith("count") and all(isinstance(a, Name) for a in call.arguments)
    paths = {name: path.to_column(is_counted=is_bare) for name, path in resolved.items()}
    used = {path.steps for path in paths.values()} or {()}
    chain = sorted({steps for path in used for steps in to_many_prefixes(path)}, key=len)
    deepest = chain[-1] if chain else ()
    if any(deepest[: len(steps)] != steps for steps in chain):
        raise ToolError(
            f"{call.function}() mixes two to-many relations, which would multiply each other: "
            f"{', '.join(names)}. Aggregate each apart, as in sum(a) - sum(b)."
        )
    counts_rows = is_bare and all(n == "pk" or resolved[n].member.is_many for n in names)
    function = "count" if counts_rows else call.function
    if AGGREGATES[function].ignores_repeats:
        return Measure(call, function, paths, Grain(deepest), counts_rows)

    tables = prefixes([*used, *(path.steps for path in groups)])
    if deepest not in determined_by(used, tables):
        if function != "count" and call.modifier != "all":
            raise repeated(scope, call, names[0], paths[names[0]], deepest)
        used.add(deepest)
    if call.modifier == "all":
        used |= prefixes([deepest])
    is_repeated = determined_by(used, tables) != tables
    grain = Grain(deepest, frozenset(used if is_repeated else ()))
    return Measure(call, function, paths, grain, counts_rows)


def repeated(scope: Scope, call: Apply, name: str, path: Path, rows: Steps) -> ToolError:
    each = rows[-1].target._meta.label_lower if rows else scope.name
    owner = path.steps[-1].target._meta.label_lower
    return ToolError(
        f"{call.function}({name}) would count a row of {owner} again for each {each} that points "
        f"at it. To count it once, aggregate {call.function}({path.member.name}) on {owner}. "
        f"If once for each {each} is what you mean, write {call.function}(all {name})."
    )
