"""Headers that mirror the body. A proxy may act on them, so they must agree with it."""

import base64
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from mcp_app.core.components import Tool
from mcp_app.exceptions import ProtocolError, quote
from mcp_app.inputs.schema import Schema

HEADER_MISMATCH = -32020
# The member of params that Mcp-Name mirrors.
NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}


def mismatch(header: str, expected: Any = None) -> ProtocolError:
    wanted = "its value in the body" if expected is None else f"the body's {quote(expected)}"
    message = f"The {header} header is missing, malformed or differs from {wanted}."
    return ProtocolError(message, code=HEADER_MISMATCH)


def read(headers: Mapping[str, str], name: str) -> str | None:
    value = headers.get(name.lower())
    if value is None:
        return None
    value = value.strip(" \t")
    if not (value.isascii() and value.replace("\t", " ").isprintable()):
        raise mismatch(name)
    if value.startswith("=?base64?") and value.endswith("?="):
        try:
            return base64.b64decode(value[9:-2], validate=True).decode()
        except ValueError:
            raise mismatch(name) from None
    return value


def spell(value: str) -> str:
    """Return ``value`` as a client puts it in a header."""
    is_plain = value.isascii() and value.isprintable() and value == value.strip()
    if is_plain and not value.startswith("=?base64?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def check_standard(headers: Mapping[str, str], method: str, params: Mapping[str, Any]) -> None:
    if headers.get("mcp-method", "").strip(" \t") != method:
        raise mismatch("Mcp-Method", method)
    name = params.get(NAMED_BY.get(method, ""))
    if method not in NAMED_BY or not isinstance(name, str):
        return
    is_plain = name.isidentifier() and name.isascii() and headers.get("mcp-name") == name
    if not is_plain and read(headers, "Mcp-Name") != name:
        raise mismatch("Mcp-Name", name)


def check_arguments(headers: Mapping[str, str], tool: Tool, arguments: Mapping[str, Any]) -> None:
    for header, path in mirrored(tool):
        if not agrees(read(headers, header), value_at(arguments, path)):
            raise mismatch(header)


def value_at(arguments: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        arguments = arguments.get(name) if isinstance(arguments, dict) else None
    return arguments


def agrees(text: str | None, value: Any) -> bool:
    if text is None or value is None or isinstance(value, str):
        return bool(text == value)
    if isinstance(value, bool):
        return text == str(value).lower()
    try:
        return Decimal(text) == Decimal(str(value))
    except ArithmeticError:
        return False


@lru_cache(maxsize=4096)
def mirrored(tool: Tool) -> list[tuple[str, tuple[str, ...]]]:
    """Each header that the tool's schema asks for, with the path of its argument."""

    def walk(schema: Schema, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        for name, inner in schema.get("properties", {}).items():
            if isinstance(inner, dict):
                if "x-mcp-header" in inner:
                    yield f"Mcp-Param-{inner['x-mcp-header']}", (*path, name)
                yield from walk(inner, (*path, name))

    return list(walk(tool.input_schema, ()))
