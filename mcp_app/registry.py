"""The components that each server has been given."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from mcp_app.components import Component
from mcp_app.conf import conf
from mcp_app.events import hub

Source = Callable[[], Iterable[Component]]

DEFAULT = "default"
# The lists in which a change to each kind of component shows.
LISTS = {
    "tool": ["tool"],
    "resource": ["resource"],
    "prompt": ["prompt"],
    "model": ["tool", "resource"],
    "operation": ["tool"],
    "server": ["tool"],
}

servers: "WeakValueDictionary[str, Registry]" = WeakValueDictionary()
# Keeps servers that have a path alive, whether or not their module holds on to them.
served: dict[str, "Registry"] = {}


def list_topic(server: str, kind: str) -> str:
    return f"list:{server}:{kind}"


def announce(server: str, kinds: Iterable[str]) -> None:
    """Tell this process's clients which lists have changed."""
    for listed in sorted({listed for kind in kinds for listed in LISTS.get(kind, ())}):
        hub.deliver(list_topic(server, listed))


@dataclass(eq=False)
class Index:
    """A server's components by kind and name. A change to the server makes a new one."""

    by_kind: dict[str, dict[str, Component]] = field(default_factory=lambda: defaultdict(dict))
    conflicts: list[tuple[Component, Component]] = field(default_factory=list)
    # For higher layers to keep what they derive from the components.
    memo: dict[Any, Any] = field(default_factory=dict)

    def __iter__(self) -> Any:
        return (c for by_name in list(self.by_kind.values()) for c in by_name.values())


class Registry:
    def __init__(
        self,
        name: str,
        *,
        path: str | None = None,
        title: str | None = None,
        instructions: str | None = None,
        allow_anonymous: bool | None = None,
        authenticators: Sequence[Any] | None = None,
    ):
        self.name = name
        self._path = path
        self._title = title
        self._instructions = instructions
        self._allow_anonymous = allow_anonymous
        self.authenticators = authenticators
        self.sources: list[Source] = []
        self.fallbacks: list[Source] = []
        self.lock = threading.RLock()
        self._index: Index | None = None
        servers[name] = self
        if path is not None or name == DEFAULT:
            served[name] = self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @property
    def path(self) -> str | None:
        path = conf.PATH if self.name == DEFAULT else self._path
        return None if path is None else "/" + path.strip("/")

    @property
    def title(self) -> str:
        return str(self._title or (conf.NAME if self.name == DEFAULT else self.name))

    @property
    def instructions(self) -> str:
        return str(self._instructions or (conf.INSTRUCTIONS if self.name == DEFAULT else ""))

    @property
    def allow_anonymous(self) -> bool:
        if self._allow_anonymous is None:
            return self.name == DEFAULT and conf.ALLOW_ANONYMOUS is True
        return self._allow_anonymous

    @property
    def index(self) -> Index:
        return self._index or self.build_index()

    def build_index(self) -> Index:
        with self.lock:
            index = Index()
            # Reading a source may import the URLconf, and so append to the list being read.
            for source in self.sources:
                self.read(source, index, is_fallback=False)
            count = len(self.sources)
            for source in self.fallbacks:
                self.read(source, index, is_fallback=True)
            if len(self.sources) != count:
                return self.build_index()
            self._index = index
            return index

    def read(self, source: Source, index: Index, *, is_fallback: bool) -> None:
        for component in source():
            by_name, parent = index.by_kind[component.kind], component.parent
            if parent and index.by_kind[parent.kind].get(parent.name) is not parent:
                continue
            first = by_name.setdefault(component.name, component)
            if first is not component and not is_fallback:
                index.conflicts.append((first, component))

    def add(self, *components: Component) -> Source:
        return self.add_source(lambda: components, kinds={c.kind for c in components})

    def add_source(self, source: Source, *, kinds: Iterable[str], fallback: bool = False) -> Source:
        """``source`` is first called when components are needed. A fallback yields to others."""
        read: list[list[Component]] = []

        def once() -> list[Component]:
            read[:] = read or [list(source())]
            return read[0]

        with self.lock:
            (self.fallbacks if fallback else self.sources).append(once)
            self.changed(kinds)
        return once

    def remove_source(self, source: Source) -> None:
        with self.lock:
            self.sources.remove(source)
            self.changed({component.kind for component in source()})

    def remove(self, kind: str, name: str) -> None:
        with self.lock:
            if name not in self.index.by_kind[kind]:
                raise KeyError(f"{self!r} has no {kind} named {name!r}.")
            key = f"{kind}:{name}"
            for sources in (self.sources, self.fallbacks):
                kept = [[c for c in source() if c.key != key] for source in sources]
                sources[:] = [components.copy for components in kept if components]
            self.changed([kind])

    def changed(self, kinds: Iterable[str]) -> None:
        self._index = None
        announce(self.name, kinds)
