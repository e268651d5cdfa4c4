"""The method table, and the way from a body to its reply."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from mcp_app import auth
from mcp_app.conf import conf
from mcp_app.core.gate import Gate
from mcp_app.exceptions import (
    DATABASE_DOWN,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    Cancelled,
    MissingCapability,
    ProtocolError,
    Refusal,
    did_you_mean,
    quote,
)
from mcp_app.protocol import (
    cancellation,
    invocations,
    jsonrpc,
    listening,
    listings,
    session_era,
    skills,
    stateless_era,
    tasks,
)
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.headers import HEADER_MISMATCH
from mcp_app.protocol.rpc import RPC, Interim
from mcp_app.runtime.failures import log_failure

logger = logging.getLogger("mcp_app.protocol")


@dataclass(frozen=True)
class Method:
    handler: Callable[[RPC], Any]  # Returns the result, or the steps to it.
    kinds: tuple[str, ...] = ()  # It exists where the server has a component of one of these.
    cacheable: bool = False
    listens: bool = False

    def exists_for(self, exchange: Exchange) -> bool:
        if self.listens and not exchange.can_listen:
            return False
        return not self.kinds or not exchange.server.index.kinds.isdisjoint(self.kinds)


BOTH_ERAS = {
    "tools/list": Method(listings.list_tools, ("tool",), cacheable=True),
    "tools/call": Method(invocations.call_tool, ("tool",)),
    "resources/list": Method(listings.list_resources, ("resource",), cacheable=True),
    "resources/templates/list": Method(listings.list_templates, ("resource",), cacheable=True),
    "resources/read": Method(invocations.read_resource, ("resource",), cacheable=True),
    "resources/directory/read": Method(skills.read_directory, ("resource",)),
    "skills/list": Method(skills.list_skills, ("resource",), cacheable=True),
    "skills/get": Method(skills.get, ("resource",), cacheable=True),
    "prompts/list": Method(listings.list_prompts, ("prompt",), cacheable=True),
    "prompts/get": Method(invocations.get_prompt, ("prompt",)),
    "tasks/get": Method(tasks.get, ("job",)),
    "tasks/cancel": Method(tasks.cancel, ("job",)),
    "completion/complete": Method(listings.complete, ("resource", "prompt")),
}
STATELESS_ERA = BOTH_ERAS | {
    "server/discover": Method(stateless_era.discover, cacheable=True),
    "tasks/update": Method(tasks.update, ("job",)),
    "subscriptions/listen": Method(listening.listen, listens=True),
}
SESSION_ERA = BOTH_ERAS | {
    # A session keeps the capabilities that it was told of, when the last of a kind is removed.
    "tools/list": Method(listings.list_tools),
    "resources/list": Method(listings.list_resources),
    "resources/templates/list": Method(listings.list_templates),
    "prompts/list": Method(listings.list_prompts),
    "initialize": Method(session_era.initialize),
    "ping": Method(session_era.ping),
    "tasks/result": Method(tasks.result, ("job",)),
    "tasks/list": Method(tasks.list_tasks, ("job",)),
    "logging/setLevel": Method(session_era.set_log_level),
    "resources/subscribe": Method(session_era.subscribe, ("resource",), listens=True),
    "resources/unsubscribe": Method(session_era.unsubscribe, ("resource",), listens=True),
}

# With a session, a 4xx would tell the client that the transport or the session had failed.
STATUSES = {PARSE_ERROR: 400, INVALID_REQUEST: 400}
STATELESS_STATUSES = STATUSES | {
    METHOD_NOT_FOUND: 404,
    INVALID_PARAMS: 400,
    HEADER_MISMATCH: 400,
    stateless_era.MISSING_CAPABILITY: 400,
    stateless_era.UNSUPPORTED_VERSION: 400,
}


def respond(exchange: Exchange) -> Steps[None]:
    """Answer the request's body, leaving ``reply`` and ``status`` on the exchange."""
    try:
        message = jsonrpc.decode(exchange.request.body)
        if isinstance(message, list):
            session_era.check_batch(exchange, message)
    except ProtocolError as error:
        auth.count_request(exchange.server.name, exchange.request)
        exchange.status, exchange.reply = 400, jsonrpc.error(None, error)
        return
    if isinstance(message, list):
        yield from answer_batch(exchange, message)
    else:
        auth.count_request(exchange.server.name, exchange.request)
        exchange.reply = yield from answer(exchange, message)


def answer_batch(exchange: Exchange, messages: list[Any]) -> Steps[None]:
    for _ in messages:
        auth.count_request(exchange.server.name, exchange.request)
    exchange.is_batch = True
    replies: list[bytes] = []
    for message in messages:
        try:
            if (
                jsonrpc.id_of(message) is not None
                and sum(map(len, replies)) > conf.MAX_RESULT_BYTES
            ):
                limit = f"The replies before it are over {conf.MAX_RESULT_BYTES} bytes together"
                raise Refusal(413, f"This request was not run. {limit}. Send it again.")
            if reply := (yield from answer(exchange, message)):
                replies.append(reply)
        except Refusal as refusal:  # The replies to calls that were done must not be lost.
            error = ProtocolError(str(refusal), code=refusal.status)
            replies.append(jsonrpc.error(jsonrpc.id_of(message), error))
        exchange.cancelled = False
        exchange.request.gate = Gate(exchange.server, exchange.request)
    exchange.status = 200 if replies else 202
    exchange.reply = b"[%b]" % b",".join(replies) if replies else None


def answer(exchange: Exchange, message: Any) -> Steps[bytes | None]:
    try:
        jsonrpc.check(message)
        if "method" in message and "id" in message:
            return jsonrpc.result(message["id"], (yield from serve(RPC(exchange, message))))
        session_era.accept(exchange, message)
        exchange.status = 202
        return None
    except Cancelled:  # There is no reply: a stream just ends, and JSON has nothing to say.
        exchange.status = 200 if exchange.can_stream else 202
        return None
    except MissingCapability as missing:
        data = {"requiredCapabilities": missing.required}
        error = ProtocolError(str(missing), code=stateless_era.MISSING_CAPABILITY, data=data)
    except ProtocolError as raised:
        error = raised
    except (Refusal, *DATABASE_DOWN):
        raise
    except Exception as failure:  # Such as from a completer; to a client a 500 is a dead server.
        reference = log_failure(logger, "A request", failure)
        error = ProtocolError(f"The request failed on the server (reference {reference}).")
    is_stateless = "stateless" in exchange.revision.features
    exchange.status = (STATELESS_STATUSES if is_stateless else STATUSES).get(error.code, 200)
    return jsonrpc.error(jsonrpc.id_of(message), error)


def serve(rpc: RPC) -> Steps[dict[str, Any]]:
    exchange = rpc.exchange
    version = exchange.headers.get("mcp-protocol-version") if exchange.headers else None
    is_stateless = stateless_era.applies(rpc, version)
    if is_stateless:
        stateless_era.prepare(rpc, version)
    else:
        session_era.prepare(rpc, version)
    method = find_method(rpc, STATELESS_ERA if is_stateless else SESSION_ERA)
    cacheable = method.cacheable
    try:
        result: Any = method.handler(rpc)
        if isinstance(result, GeneratorType):
            # A stateless request over HTTP is cancelled by its connection alone.
            if exchange.session_id and not exchange.ends_on_disconnect:
                result = cancellation.cancellable(exchange, rpc.id, result)
            result = yield from result
    except Interim as interim:
        result, cacheable = interim.result, False
    shaped: dict[str, Any] = result
    return stateless_era.complete(rpc, shaped, cacheable=cacheable) if is_stateless else shaped


def find_method(rpc: RPC, table: dict[str, Method]) -> Method:
    method = table.get(rpc.method)
    if method and "job" in method.kinds and not rpc.knows("tasks"):
        method = None
    if method is not None and method.exists_for(rpc.exchange):
        return method
    if method is None:
        cause = f"is not a method of revision {rpc.exchange.revision.name}."
        cause += did_you_mean(rpc.method, table.keys() - {rpc.method})
    elif method.listens and not rpc.exchange.can_listen:
        cause = "needs a long-lived stream, which this server cannot hold under WSGI."
    else:
        cause = f"is not offered: this server has no {' or '.join(f'{k}s' for k in method.kinds)}."
    raise ProtocolError(f"{quote(rpc.method)} {cause}", code=METHOD_NOT_FOUND)
