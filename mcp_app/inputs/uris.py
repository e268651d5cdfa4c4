"""URI templates: ``{name}``, ``{+path}`` and a closing ``{?a,b}``, from RFC 6570."""

import re
from urllib.parse import parse_qsl, unquote

MAX_LENGTH = 8192
PARENT_FOLDER = re.compile(r"(?<![^/\\])\.\.(?![^/\\])")
ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
EXPRESSION = re.compile(r"\{(\+?)(\w+)\}")
QUERY = re.compile(r"\{\?(\w+(?:,\w+)*)\}$")


class URITemplate:
    def __init__(self, text: str):
        query = QUERY.search(text)
        self.optional = query[1].split(",") if query else []
        self.prefix, *rest = EXPRESSION.split(QUERY.sub("", text))
        # Each part is: whether the value may hold slashes, its name, and the text that ends it.
        self.parts = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
        self.variables = [name for _, name, _ in self.parts] + self.optional
        # Joined to a folder, an absolute path replaces it. Only "file://{+path}" asks for one.
        self.relative = set(self.variables) if self.prefix.startswith("file:") else set()
        for (slashes, name, _), before in zip(self.parts, [self.prefix, *rest[2::3]], strict=False):
            if before == "file://":
                self.relative.discard(name)
            elif slashes and before.endswith("/"):
                self.relative.add(name)

    @property
    def is_valid(self) -> bool:
        literals = [self.prefix, *(literal for _, _, literal in self.parts)]
        return (
            re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", self.prefix) is not None
            and not any("{" in literal or "}" in literal for literal in literals)
            and all(literals[:-1])
        )

    def match(self, uri: str) -> dict[str, str] | None:
        """Return the variables' values. It never backtracks, so a long URI cannot stall it."""
        if len(uri) > MAX_LENGTH or not uri.startswith(self.prefix):
            return None
        rest = uri[len(self.prefix) :]
        values = {}
        if self.optional:
            rest, _, query = rest.partition("?")
            values = {name: value for name, value in parse_qsl(query) if name in self.optional}
        for position, (slashes, name, literal) in enumerate(self.parts, start=1):
            if position < len(self.parts):
                value, found, rest = rest.partition(literal)
                ended = bool(found)
            else:
                value, ended, rest = rest.removesuffix(literal), rest.endswith(literal), ""
            if not ended or not value or ("/" in value and not slashes):
                return None
            values[name] = unquote(value)
        return None if rest or any(map(self.escapes, values, values.values())) else values

    def escapes(self, name: str, value: str) -> bool:
        """Whether a variable could lead a function that opens files out of its folder."""
        is_absolute = name in self.relative and ABSOLUTE.match(value) is not None
        return is_absolute or "\0" in value or PARENT_FOLDER.search(value) is not None
