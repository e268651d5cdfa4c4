"""Calling a tool, reading a resource and getting a prompt: one path for all three."""

from functools import partial
from time import monotonic
from typing import Any, cast

from mcp_app import auth
from mcp_app.auth.limits import who
from mcp_app.conf import conf
from mcp_app.core import audit, calls
from mcp_app.core.components import Component, Resource, Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    ApprovalRequired,
    Cancelled,
    InternalError,
    NotFound,
    Outage,
    ProtocolError,
    Refusal,
    ToolError,
    did_you_mean,
    quote,
)
from mcp_app.inputs import uris
from mcp_app.inputs.schema import CLIENTS_OWN, decode_once, without_clients_own
from mcp_app.jobs.tools import GET_JOB
from mcp_app.protocol import headers, rounds, shapes, tasks
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.rpc import RPC, invalid_params, member
from mcp_app.runtime import host
from mcp_app.runtime.turns import Turn, turns

RESOURCE_NOT_FOUND = -32002  # Of the session era only.
TURN = "turn"
WSGI_PATIENCE = 1


def find(rpc: RPC, kind: str, name: str) -> Component:
    gate = rpc.request.gate
    component = gate.get(kind, name) or (tasks.unlisted_tool(rpc, name) if kind == "tool" else None)
    if component is None:
        record_refusal(rpc, f"{kind}:{name}")
        auth.offer_step_up(rpc.exchange.server, rpc.request, kind, name)
        hint = did_you_mean(name, (c.name for c in gate.visible(kind)))
        raise invalid_params(f"Unknown {kind} {quote(name)}.{hint or f' See {kind}s/list.'}")
    return component


def find_resource(rpc: RPC, uri: str) -> tuple[Resource, dict[str, str]]:
    found = rpc.request.gate.find_resource(uri)
    if found is None:
        # A template's variables may be secrets, so one that is hidden is recorded by its name.
        keys = (resource.key for resource, _ in rpc.exchange.server.index.match(uri))
        record_refusal(rpc, next(keys, f"resource:{uri.partition('?')[0]}"))
        raise no_resource(rpc, uri, f"Unknown resource {quote(uri)}. See resources/list.")
    return found


def no_resource(rpc: RPC, uri: str, message: str) -> ProtocolError:
    code = INVALID_PARAMS if rpc.knows("stateless") else RESOURCE_NOT_FOUND
    return ProtocolError(message, code=code, data={"uri": uri[: uris.MAX_LENGTH]})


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
    if not CLIENTS_OWN.isdisjoint(arguments):
        arguments = without_clients_own(tool.input_schema, arguments)
    if exchange.headers is not None and rpc.knows("stateless"):
        headers.check_arguments(exchange.headers, tool, arguments)
    try:
        result = yield from invoke(rpc, tool, arguments)
    except ToolError as error:
        result = Result.from_text(str(error), is_error=True)
    return shapes.tool_result(result.for_tool() if tool.forwards else result, exchange.revision)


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
    return shapes.prompt_result(result, rpc.request.gate.describe(prompt), rpc.exchange.revision)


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
        lock_timeout=conf.LOCK_TIMEOUT,
    )
    if component.forwards:  # An alias, or a tool that leads to another component.
        calls.resolve(rpc.exchange.server, call)
    tool = call.component
    is_job = isinstance(tool, Tool) and (tool.task or tool is GET_JOB or "task" in rpc.params)
    if is_job and (result := (yield from tasks.intercept(rpc, call))):
        return result
    try:
        return (yield from rounds.until_answered(rpc, call, partial(attempt, rpc, call)))
    except ApprovalRequired as needed:
        return tasks.hold(rpc, call, needed)


def attempt(rpc: RPC, call: Call) -> Steps[Result]:
    exchange, request = rpc.exchange, rpc.request
    call.deadline = monotonic() + (call.component.timeout or conf.CALL_TIMEOUT)
    exchange.call, exchange.call_id = call, rpc.id
    try:
        component = call.component
        is_query = component.builtin or component.parent is not None
        if not (exchange.can_await or is_query):  # The thread is the WSGI server's own.
            return calls.run(exchange.server, call)
        if component.is_async and exchange.can_await and calls.can_detach(exchange.server, call):
            return (yield from calls.run_detached(exchange.server, call))
        turn = Turn(
            who(request), component, partial(exchange.post, TURN), len(request.body), is_query
        )
        try:
            if not turns.take(turn):
                yield from wait_for_turn(exchange, call, turn)
            return calls.run(exchange.server, call)
        finally:
            turns.end(turn)
    except Outage as outage:
        raise host.unavailable(str(outage)) from None
    except Cancelled:
        if rpc.cancelled:
            raise
        raise ToolError(call.describe_timeout()) from None
    finally:
        exchange.call = None


def wait_for_turn(exchange: Exchange, call: Call, turn: Turn) -> Steps[None]:
    """Wait until the call is within its user's and its component's share of the pool."""
    until = call.deadline
    if not exchange.can_await:  # Waiting holds one of the site's threads.
        ahead = (other.began for other in turns.queries_of(turn.user))
        until = max(ahead, default=turn.began) + WSGI_PATIENCE
    while TURN not in (yield from exchange.wait(until)):
        if monotonic() >= until:
            message = "The call did not start, since too many others are running. Try again."
            raise Refusal(503, message, headers={"Retry-After": "5"})
    rounds.check_still_allowed(call)
