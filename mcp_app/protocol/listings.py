"""The four lists, and completions."""

import logging
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any, cast

import msgspec
from django.utils.translation import get_language

from mcp_app.conf import conf
from mcp_app.core.components import Component, Resource
from mcp_app.core.gate import ComponentList
from mcp_app.core.withdrawal import READ_ONLY
from mcp_app.exceptions import DATABASE_DOWN, ToolError, quote
from mcp_app.inputs import codec
from mcp_app.protocol import shapes, tasks
from mcp_app.protocol.invocations import find
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.guards import refusing_writes

logger = logging.getLogger("mcp_app.protocol")

MAX_COMPLETIONS = 100
MAX_PAGES = 64

pages: dict[Hashable, msgspec.Raw] = {}


def list_tools(rpc: RPC) -> dict[str, Any]:
    return page(rpc, "tools", rpc.request.gate.listed_tools())


def list_prompts(rpc: RPC) -> dict[str, Any]:
    return page(rpc, "prompts", rpc.request.gate.visible("prompt"))


def list_resources(rpc: RPC) -> dict[str, Any]:
    return page(rpc, "resources", [r for r in resources(rpc) if not r.template.variables])


def list_templates(rpc: RPC) -> dict[str, Any]:
    return page(rpc, "resourceTemplates", [r for r in resources(rpc) if r.template.variables])


def resources(rpc: RPC) -> Sequence[Resource]:
    return cast(Sequence[Resource], rpc.request.gate.visible("resource"))


def page(rpc: RPC, name: str, components: Sequence[Any]) -> dict[str, Any]:
    start = 0
    if cursor := member(rpc.params, "cursor", str, ""):
        prefix, _, number = cursor.partition(":")
        if prefix != name or not (number.isascii() and number.isdigit() and len(number) < 10):
            raise invalid_params("The cursor is not one of this list's. Start again without it.")
        start = int(number)
    end = start + conf.PAGE_SIZE
    is_whole = isinstance(components, ComponentList) and not start and end >= len(components)
    encoded = encode_page(rpc, components if is_whole else tuple(components[start:end]))
    # Some clients choke on a null cursor.
    return {name: encoded} | ({"nextCursor": f"{name}:{end}"} if end < len(components) else {})


def encode_page(rpc: RPC, components: Sequence[Component]) -> msgspec.Raw:
    """Callers who see the same components, in the same words, share one encoding of them."""
    gate, revision = rpc.request.gate, rpc.exchange.revision
    key = (components, revision, rpc.exchange.server, gate.switches, get_language())
    if (encoded := pages.get(key)) is None:
        definitions = [definition for c in components if (definition := define(rpc, c))]
        encoded = msgspec.Raw(codec.encode(definitions))
        if len(pages) >= MAX_PAGES:
            pages.clear()
        if len(definitions) == len(components):
            pages[key] = encoded
    return encoded


def define(rpc: RPC, component: Component) -> dict[str, Any] | None:
    """A component that cannot be described is left out, and does not take the list with it."""
    revision = rpc.exchange.revision
    try:
        definition = shapes.definition(component, rpc.request.gate.describe(component), revision)
    except DATABASE_DOWN:
        raise
    except Exception as error:
        log_failure(logger, f"Describing the {component}", error)
        return None
    return definition | tasks.definition(component, revision)


def complete(rpc: RPC) -> dict[str, Any]:
    argument = member(rpc.params, "argument", dict)
    name, prefix = member(argument, "name", str), member(argument, "value", str, "")
    others = member(member(rpc.params, "context", dict, {}), "arguments", dict, {})
    if not all(isinstance(text, str) and "\0" not in text for text in [prefix, *others.values()]):
        raise invalid_params("The values of arguments must be strings, without NUL characters.")
    component = referenced(rpc, member(rpc.params, "ref", dict))
    try:
        with nullcontext() if rpc.request.gate.may_write(component) else refusing_writes(READ_ONLY):
            suggestions = component.complete(rpc.request, name, prefix, others)
            values = list(islice(suggestions, MAX_COMPLETIONS + 1))
    except ToolError as error:
        raise invalid_params(str(error)) from None
    more = len(values) > MAX_COMPLETIONS
    counted = {} if more else {"total": len(values)}
    return {"completion": {"values": values[:MAX_COMPLETIONS], "hasMore": more, **counted}}


def referenced(rpc: RPC, reference: dict[str, Any]) -> Component:
    if reference.get("type") == "ref/prompt":
        return find(rpc, "prompt", member(reference, "name", str))
    if reference.get("type") != "ref/resource":
        raise invalid_params('The type of "ref" must be "ref/prompt" or "ref/resource".')
    uri = member(reference, "uri", str)
    for resource in resources(rpc):
        if resource.uri == uri:
            return resource
    raise invalid_params(f"Unknown resource template {quote(uri)}. See resources/templates/list.")
