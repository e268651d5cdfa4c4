"""Finding views in the URLconf, and making the one URL that a call's arguments name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from django.urls import Resolver404, ResolverMatch, URLPattern, URLResolver, get_resolver
from django.utils.regex_helper import normalize

from mcp_app.exceptions import NotFound, ToolError, quote

MAX_PATH = 8000
PLACEHOLDER = re.compile(r"%\((\w+)\)s")
UNSAFE_PATH = re.compile(r"(^|/)\.\.?(/|$)|[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Route:
    """One URL pattern, under the includes that lead to it."""

    includes: tuple[URLResolver, ...]
    leaf: URLPattern

    @property
    def view(self) -> Any:
        return self.leaf.callback

    @cached_property
    def namespace(self) -> str:
        return ":".join(include.namespace for include in self.includes if include.namespace)

    @cached_property
    def app_name(self) -> str:
        return ":".join(include.app_name for include in self.includes if include.app_name)

    @cached_property
    def name(self) -> str:
        return ":".join(filter(None, [self.namespace, self.leaf.name])) if self.leaf.name else ""

    @cached_property
    def patterns(self) -> list[Any]:
        return [step.pattern for step in (*self.includes, self.leaf)]  # type: ignore[attr-defined]

    @cached_property
    def converters(self) -> dict[str, Any]:
        return {name: each for step in self.patterns for name, each in step.converters.items()}

    @property
    def regex(self) -> str:
        # Never cached: language prefixes and translated patterns follow the active language.
        return "".join(pattern.regex.pattern.removeprefix("^") for pattern in self.patterns)

    @property
    def display(self) -> str:
        return "/" + "".join(str(pattern).strip("^$") for pattern in self.patterns)

    @property
    def outline(self) -> str:
        """The path with only the names of its groups, for a regex that would be hard to read."""
        if "(" not in self.display:
            return self.display
        longest = max((text for text, _ in self.shapes.values()), key=len)
        return "/" + PLACEHOLDER.sub(r"<\1>", longest)

    @property
    def shapes(self) -> dict[frozenset[str], tuple[str, list[str]]]:
        return shapes(self.regex)

    def is_match(self, match: ResolverMatch) -> bool:
        assert match.tried
        *includes, leaf = match.tried[-1]
        patterns = [str(include.pattern) for include in includes]
        return leaf is self.leaf and patterns == [str(each.pattern) for each in self.includes]


@lru_cache(maxsize=4096)
def shapes(regex: str) -> dict[frozenset[str], tuple[str, list[str]]]:
    """Map each set of groups that a pattern can take to a format string and the groups in order."""
    found = normalize(regex)
    if found == [("", [])] and "|" in regex:  # How it gives up on a "|" outside the groups.
        return {}
    return {frozenset(names): (text, names) for text, names in found}


def walk(patterns: Iterable[Any], includes: tuple[URLResolver, ...] = ()) -> Iterator[Route]:
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from walk(pattern.url_patterns, (*includes, pattern))
        else:
            yield Route(includes, pattern)


@lru_cache(maxsize=1)
def routes_of(resolver: URLResolver) -> list[Route]:
    return list(walk(resolver.url_patterns))


def all_routes() -> list[Route]:
    return routes_of(get_resolver())


def routes_in(namespace: str) -> list[Route]:
    """Return the routes in and below an instance namespace, or else an application namespace."""
    namespace = instance_namespace(namespace)
    return [route for route in all_routes() if f"{route.namespace}:".startswith(f"{namespace}:")]


def instance_namespace(namespace: str) -> str:
    instances = [route.namespace for route in all_routes() if route.app_name == namespace]
    return instances[-1] if instances and namespace not in instances else namespace


def routes_named(name: str) -> list[Route]:
    namespace, colon, leaf_name = name.rpartition(":")
    name = instance_namespace(namespace) + colon + leaf_name
    return without_suffixes([route for route in all_routes() if route.name == name])


def without_suffixes(routes: list[Route]) -> list[Route]:
    """Django REST framework repeats each route with a suffix such as ``.json``."""
    return [route for route in routes if "(?P<format>" not in route.regex] or routes


def locate(
    routes: list[Route], values: Mapping[str, str], urlconf: Any
) -> tuple[str, ResolverMatch]:
    """Return the path that ``values`` fill in, having proved that it leads where it should."""
    given = frozenset(values)
    fitting = [route for route in routes if given in route.shapes]
    if not fitting:
        ways = {", ".join(names) or "none" for r in routes for _, names in r.shapes.values()}
        raise ToolError(f"Give one of these sets of URL arguments: {' | '.join(sorted(ways))}.")
    for route in reversed(fitting):  # As reverse() tries them.
        path = fill(route.shapes[given][0], values)
        with suppress(Resolver404):
            match = get_resolver(urlconf).resolve(path)
            if route.is_match(match) and is_faithful(route, path, values):
                return path, match
    if not values:
        raise NotFound("This view has no URL on this site.")
    shown = ", ".join(f"{name}={quote(value)}" for name, value in values.items())
    raise ToolError(f"This view has no URL for {shown}. The values must fit {fitting[-1].display}")


def fill(template: str, values: Mapping[str, str]) -> str:
    # A literal "%" in a pattern is not doubled in its template, so "%" cannot fill it in.
    path = "/" + PLACEHOLDER.sub(lambda group: values[group[1]], template)
    if len(path) > MAX_PATH:
        raise ToolError(f"The arguments make a URL of more than {MAX_PATH} characters.")
    return path


def is_faithful(route: Route, path: str, values: Mapping[str, str]) -> bool:
    """Whether the view gets each value whole, and a browser would send the path as it is."""
    found = re.search(route.regex, path[1:])
    if found is None or UNSAFE_PATH.search(path):
        return False
    return all(text == values[name] for name, text in found.groupdict().items() if name in values)
