"""Calling a tool, reading a resource and getting a prompt: one path for all three."""

import math
from time import monotonic
from typing import Any, cast

from mcp_app import audit, calls, host
from mcp_app.components import Component, Resource, Tool
from mcp_app.conf import conf
from mcp_app.content import Result
from mcp_app.context import Call
from mcp_app.exceptions import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    Cancelled,
    InternalError,
    MissingCapability,
    NotFound,
    ProtocolError,
    ToolError,
    did_you_mean,
    quote,
)
from mcp_app.protocol import headers, jsonrpc, rounds, shapes
from mcp_app.protocol.exchange import Steps
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.questions import InputRequired
from mcp_app.schema import decode_once

RESOURCE_NOT_FOUND = -32002  # Of the session era only.
MAX_URI = 8192


def find(rpc: RPC, kind: str, name: str) -> Component:
    catalog = rpc.request.catalog
    component = catalog.get(kind, name)
    if component is None:
        record_refusal(rpc, f"{kind}:{name}")
        hint = did_you_mean(name, (c.name for c in catalog.visible(kind)))
        raise invalid_params(f"Unknown {kind} {quote(name)}.{hint or f' See {kind}s/list.'}")
    return component


def find_resource(rpc: RPC, uri: str) -> tuple[Resource, dict[str, str]]:
    is_uri = len(uri) <= MAX_URI and "\0" not in uri
    found = cast(Any, rpc.request.catalog).find_resource(uri) if is_uri else None
    if found is None:
        record_refusal(rpc, f"resource:{uri.partition('?')[0]}")
        raise no_resource(rpc, uri, f"Unknown resource {quote(uri)}. See resources/list.")
    return cast(tuple[Resource, dict[str, str]], found)


def no_resource(rpc: RPC, uri: str, message: str) -> ProtocolError:
    code = INVALID_PARAMS if rpc.knows("stateless") else RESOURCE_NOT_FOUND
    return ProtocolError(message, code=code, data={"uri": uri[:MAX_URI]})


def record_refusal(rpc: RPC, key: str) -> None:
    audit.record(
        rpc.request,
        rpc.exchange.server.name,
        calls.Outcome.REFUSED,
        component=key,
        arguments=rpc.params.get("arguments"),
        client=rpc.name,
        detail="Unknown, switched off or not permitted.",
    )


def arguments_of(rpc: RPC) -> dict[str, Any]:
    given = rpc.params.get("arguments")
    if isinstance(given, str):
        given = decode_once(given) if given else None
    return member({"arguments": given}, "arguments", dict, {})


def call_tool(rpc: RPC) -> Steps[dict[str, Any]]:
    exchange = rpc.exchange
    tool = cast(Tool, find(rpc, "tool", member(rpc.params, "name", str)))
    arguments = arguments_of(rpc)
    if exchange.headers is not None and rpc.knows("stateless"):
        headers.check_arguments(exchange.headers, tool, arguments)
    try:
        result = yield from invoke(rpc, tool, arguments)
    except ToolError as error:
        result = Result.from_text(str(error), is_error=True)
    return shapes.tool_result(result, exchange.revision)


def read_resource(rpc: RPC) -> Steps[dict[str, Any]]:
    uri = member(rpc.params, "uri", str)
    resource, arguments = find_resource(rpc, uri)
    try:
        result = yield from invoke(rpc, resource, arguments, uri)
    except NotFound as error:
        raise no_resource(rpc, uri, str(error)) from None
    except ToolError as error:
        raise as_protocol_error(error) from None
    return shapes.resource_result(result, resource, rpc.exchange.revision)


def get_prompt(rpc: RPC) -> Steps[dict[str, Any]]:
    prompt = find(rpc, "prompt", member(rpc.params, "name", str))
    try:
        result = yield from invoke(rpc, prompt, arguments_of(rpc))
    except ToolError as error:
        raise as_protocol_error(error) from None
    return shapes.prompt_result(result, rpc.request.catalog.describe(prompt), rpc.exchange.revision)


def as_protocol_error(error: ToolError) -> ProtocolError:
    code = INTERNAL_ERROR if isinstance(error, InternalError) else INVALID_PARAMS
    return ProtocolError(str(error), code=code)


def invoke(
    rpc: RPC, component: Component, arguments: dict[str, Any], uri: str = ""
) -> Steps[Result]:
    """Run a component, again after each round of questions, until it has a result."""
    call = Call(
        request=rpc.request,
        component=component,
        arguments=arguments,
        uri=uri,
        meta=rpc.meta,
        peer=rpc,
    )
    asking = rounds.start(rpc, call)
    while True:
        try:
            return (yield from attempt(rpc, call))
        except InputRequired as stop:
            yield from asking.ask(stop)
        except MissingCapability as missing:
            if rpc.knows("stateless"):
                raise
            raise ToolError(str(missing)) from None
        # The user may have thought for minutes.
        if not rpc.request.catalog.allows(component):
            raise invalid_params(f"Unknown {component}.")


def attempt(rpc: RPC, call: Call) -> Steps[Result]:
    exchange, component = rpc.exchange, call.component
    timeout = component.timeout or conf.CALL_TIMEOUT
    exchange.overdue = lambda: jsonrpc.error(rpc.id, ProtocolError(str(overdue(timeout))))
    exchange.deadline = call.deadline = monotonic() + timeout
    try:
        # Middleware keeps its state on the thread, so under it even an async call stays there.
        if component.is_async and exchange.can_await and host.get_handler().is_empty:
            return (yield from calls.run_detached(exchange.server, call))
        return calls.run(exchange.server, call)
    except Cancelled:
        if rpc.cancelled:
            raise
        raise overdue(timeout) from None
    finally:
        exchange.deadline = math.inf


def overdue(timeout: float) -> ToolError:
    return ToolError(
        f"The call took more than its limit of {timeout:g} seconds and was undone. "
        "Ask for less at once."
    )
