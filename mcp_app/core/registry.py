"""What each server has been given: components, providers, mounts, transforms and middleware."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.urls import get_resolver
from django.utils.module_loading import import_string

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.core.index import Entry, Index
from mcp_app.events import hub
from mcp_app.runtime.request import MCPRequest

Read = Callable[[], Iterable[Component]]
Provider = Callable[[Any], Iterable[Component]]
Transform = Callable[[Component], Component | None]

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


def topics_for(server: str, kinds: Iterable[str]) -> set[str]:
    """The topics of the lists in which a change shows, here and wherever this is mounted."""
    kinds = list(kinds)
    topics = {list_topic(server, listed) for kind in kinds for listed in LISTS.get(kind, ())}
    hosts = servers[server].mounted_in if server in servers else ()
    return topics.union(*(topics_for(host.name, kinds) for host in hosts))


def announce(server: str, kinds: Iterable[str]) -> None:
    """Tell this process's clients which lists have changed."""
    for topic in sorted(topics_for(server, kinds)):
        hub.deliver(topic)


@dataclass(eq=False)
class Declaration:
    """The components of one declaration, which may have to be read later than it was made."""

    components: list[Component]
    read: Read | None = None
    yields: bool = False

    def get(self) -> list[Component]:
        if self.read is not None:
            self.components, self.read = list(self.read()), None
        return self.components


class Registry:
    """Options left out are read from the ``MCP`` setting; those that open access, or name the
    server, only by the default one.
    """

    def __init__(
        self,
        name: str,
        *,
        path: str | None = None,
        title: str | None = None,
        instructions: str | None = None,
        allow_anonymous: bool | None = None,
        authenticators: Sequence[Any] | None = None,
        middleware: Sequence[Any] = (),
        search: bool | None = None,
    ):
        self.name = name
        self.options = {
            "PATH": path,
            "NAME": title,
            "INSTRUCTIONS": instructions,
            "ALLOW_ANONYMOUS": allow_anonymous,
            "SEARCH": search,
        }
        self.authenticators = authenticators
        self.own_middleware = list(middleware)
        self.sources: list[Declaration] = []
        self.keys: set[str] = set()  # Of what the sources are known to hold.
        self.providers: list[tuple[str, Provider]] = []
        self.mounts: list[tuple[Registry, str]] = []
        self.mounted_in: WeakSet[Registry] = WeakSet()
        self.transforms: list[Transform] = []
        self.handlers: dict[Any, Any] = {}  # Chains of middleware, kept for whoever builds them.
        self.lock = threading.RLock()
        self._index: Index | None = None
        servers[name] = self
        if path is not None or name == DEFAULT:
            served[name] = self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def option(self, key: str) -> Any:
        value = self.options[key]
        return getattr(conf, key) if value is None and self.name == DEFAULT else value

    @property
    def path(self) -> str | None:
        path = self.option("PATH")
        return None if path is None else f"/{path.strip('/')}"

    @property
    def title(self) -> str:
        return str(self.option("NAME") or self.name)

    @property
    def instructions(self) -> str:
        return str(self.option("INSTRUCTIONS") or "")

    @property
    def allow_anonymous(self) -> bool:
        return self.option("ALLOW_ANONYMOUS") is True

    @property
    def searches(self) -> bool:
        return bool(self.option("SEARCH"))

    def get_middleware(self, *, mounted: bool = False) -> list[Callable[..., Any]]:
        entries = [*(() if mounted else conf.MIDDLEWARE), *self.own_middleware]
        return [import_string(entry) if isinstance(entry, str) else entry for entry in entries]

    @property
    def index(self) -> Index:
        return self._index or self.build_index()

    def build_index(self) -> Index:
        if urlconf := getattr(settings, "ROOT_URLCONF", None):
            # A view that is declared by its decorator is known only once it is imported.
            get_resolver(urlconf).url_patterns  # noqa: B018
        with self.lock:
            entries = list(self.entries())
            reals = (entry.shown.real for entry in entries)
            has_jobs = any(getattr(real, "task", False) or real.approval for real in reals)
            entries += map(Entry, self.get_builtins(has_jobs=has_jobs))
            self._index = index = Index(entries, [*self.provided_kinds(), *["job"] * has_jobs])
            return index

    def get_builtins(self, *, has_jobs: bool) -> Iterable[Component]:
        """Tools that follow from how the server is set up; transforms and mounts skip them."""
        return ()

    def entries(self) -> Iterator[Entry]:
        own = [Entry(c, (), source.yields) for source in self.sources for c in source.get()]
        self.keys.update(entry.shown.key for entry in own)
        return self.present(own, Registry.entries)

    def provide(self, request: MCPRequest, kind: str) -> Iterable[Entry]:
        own = [Entry(c) for k, provider in self.providers if k == kind for c in provider(request)]
        if not (own or self.mounts):
            return ()
        return self.present(own, lambda server: server.provide(request, kind))

    def provided_kinds(self) -> set[str]:
        mounted = (server.provided_kinds() for server, _ in self.mounts)
        return {kind for kind, _ in self.providers}.union(*mounted)

    def present(
        self, own: Iterable[Entry], read: Callable[["Registry"], Iterable[Entry]]
    ) -> Iterator[Entry]:
        """Add what is mounted, and apply the transforms."""
        mounted = [mount(e, server, prefix) for server, prefix in self.mounts for e in read(server)]
        for entry in (*own, *mounted):
            shown: Component | None = entry.shown
            for transform in self.transforms:
                shown = shown and transform(shown)
            if shown and shown.real is not entry.shown.real:
                raise TypeError("A transform must return its component, an alias() of it, or None.")
            if shown:
                yield entry._replace(shown=shown)

    def add(self, *components: Component) -> Declaration:
        return self.keep(
            Declaration(list(components)), {component.kind for component in components}
        )

    def add_source(
        self, read: Read, *, kinds: Iterable[str], fallback: bool = False
    ) -> Declaration:
        """``read`` is called when components are first needed. A fallback yields to others."""
        return self.keep(Declaration([], read, fallback), kinds)

    def keep(self, source: Declaration, kinds: Iterable[str]) -> Declaration:
        with self.lock:
            self.sources.append(source)
            self.keys.update(component.key for component in source.components)
            self.changed(kinds)
        return source

    def remove_source(self, source: Declaration) -> None:
        with self.lock:
            self.sources.remove(source)
            self.changed({component.kind for component in source.components})

    def discard(self, kind: str, name: str) -> None:
        """Take a component away, if a source that has been read holds one."""
        key = f"{kind}:{name}"
        with self.lock:
            if key not in self.keys:
                return
            self.keys.remove(key)
            for source in self.sources:
                source.components = [c for c in source.components if c.key != key]
            self.sources = [source for source in self.sources if source.components or source.read]
            self.forget()

    def is_mounted_in(self, server: "Registry") -> bool:
        return any(host is server or host.is_mounted_in(server) for host in self.mounted_in)

    def changed(self, kinds: Iterable[str]) -> None:
        self.forget()
        announce(self.name, kinds)

    def forget(self) -> None:
        self._index = None
        self.handlers = {}
        for host in self.mounted_in:
            host.forget()


def mount(entry: Entry, server: Registry, prefix: str) -> Entry:
    """Rename a tool or prompt for the server that mounts it. URIs and models keep their names."""
    shown, real = entry.shown, entry.shown.real
    origins = (*entry.origins, (server, real.key))
    if real.builtin:  # It serves every model or job of its new server, whichever brought it.
        return entry._replace(origins=origins)
    if real.kind in ("tool", "prompt") or (real.kind == "resource" and not real.parent):
        real = replace(real, name=prefix + real.name)
        is_alias = shown is not entry.shown.real
        shown = replace(shown, name=prefix + shown.name, target=real) if is_alias else real  # type: ignore[call-arg]
    return Entry(shown, origins, entry.yields)


@receiver(setting_changed)
def forget_indexes(*, setting: str, **kwargs: Any) -> None:
    if setting == "MCP":
        for server in list(servers.values()):
            server.forget()
