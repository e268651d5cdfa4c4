"""A server's components, arranged for look-up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mcp_app.core.components import Component, Resource

if TYPE_CHECKING:
    from mcp_app.core.registry import Registry

# A server that a component is mounted from, and the component's key there.
Origin = tuple["Registry", str]


class Entry(NamedTuple):
    shown: Component  # The component itself, or an alias of it.
    origins: tuple[Origin, ...] = ()
    yields: bool = False  # Whether it gives way, without complaint, to another of its name.


class Index:
    """Iterates the real components. A change to the server makes a new index."""

    def __init__(self, entries: Iterable[Entry], kinds: Iterable[str] = ()):
        # The real components, and the same as clients see them; each by kind and name.
        self.by_kind: dict[str, dict[str, Component]] = defaultdict(dict)
        self.shown: dict[str, dict[str, Component]] = defaultdict(dict)
        self.origins: dict[Component, tuple[Origin, ...]] = {}
        # The mounted servers that each bring the same built-in tool, by its key.
        self.sharers: dict[str, tuple[Registry, ...]] = {}
        self.conflicts: list[Component] = []
        for entry in sorted(entries, key=lambda entry: entry.yields):
            self.add(entry)
        self.kinds = {*kinds, *(kind for kind, by_name in self.shown.items() if by_name)}

    def __iter__(self) -> Iterator[Component]:
        return (c for by_name in list(self.by_kind.values()) for c in by_name.values())

    def add(self, entry: Entry) -> None:
        shown, real = entry.shown, entry.shown.real
        if (parent := real.parent) and self.by_kind[parent.kind].get(parent.name) is not parent:
            return
        if real.builtin:
            sharers = (*(server for server, _ in entry.origins), *self.sharers.get(real.key, ()))
            self.sharers[real.key] = tuple(dict.fromkeys(sharers))
        if first := self.shown[shown.kind].get(shown.name) or self.by_kind[real.kind].get(
            real.name
        ):
            # Mounted servers each bring the same built-in tools.
            if not (entry.yields or (real.builtin and first.real.builtin)):
                self.conflicts.append(shown)
            return
        self.by_kind[real.kind][real.name] = real
        self.shown[shown.kind][shown.name] = shown
        if entry.origins and not real.builtin:
            self.origins[real] = entry.origins

    @cached_property
    def resources(self) -> dict[int, dict[str, list[Resource]]]:
        """Resources by the fixed start of their URI, and those by its length, longest first."""
        resources = [c for c in self.shown["resource"].values() if isinstance(c, Resource)]
        resources.sort(key=lambda r: (-len(r.template.prefix), bool(r.template.variables)))
        found: dict[int, dict[str, list[Resource]]] = {}
        for resource in resources:
            start = resource.template.prefix
            found.setdefault(len(start), {}).setdefault(start, []).append(resource)
        return found

    def match(self, uri: str) -> Iterator[tuple[Resource, dict[str, str]]]:
        """Yield the resources that ``uri`` may name, the most specific first."""
        for length, by_start in self.resources.items():
            for resource in by_start.get(uri[:length], ()):
                if (arguments := resource.template.match(uri)) is not None:
                    yield resource, arguments

    def appearance(self, component: Component) -> Component:
        """Return a real component as clients see it."""
        return next(c for c in self.shown[component.kind].values() if c.real is component)
