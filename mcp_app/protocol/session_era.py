"""The revisions that begin with ``initialize``."""

from typing import Any

from mcp_app.conf import conf
from mcp_app.events import hub
from mcp_app.exceptions import Refusal
from mcp_app.inputs import codec
from mcp_app.models import Session
from mcp_app.protocol import cancellation, jsonrpc, listening, sessions, tasks
from mcp_app.protocol.capabilities import introduce, server_info
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.invocations import find_resource
from mcp_app.protocol.revisions import NEWEST_WITH_SESSIONS, REVISIONS, STATELESS
from mcp_app.protocol.rpc import RPC, invalid_params, member, read_log_level
from mcp_app.protocol.stateless_era import unsupported
from mcp_app.runtime.transactions import bookkeeping

MAX_CAPABILITIES_BYTES = 16384
UNBATCHED = ("initialize", "subscriptions/listen")


def prepare(rpc: RPC, version: str | None) -> None:
    """Settle the revision and the client: from the session, or else from the header."""
    exchange = rpc.exchange
    exchange.revision = REVISIONS.get(version or "", NEWEST_WITH_SESSIONS)
    if "_meta" in rpc.params:
        member(rpc.params, "_meta", dict, {})
    if exchange.session_id is not None and rpc.method != "initialize":
        session = sessions.load(exchange)
        rpc.name, rpc.log_level = session.client, session.log_level
        if exchange.can_stream:
            rpc.capabilities = session.capabilities


def check_version(exchange: Exchange) -> None:
    """For what is not a request: a notification, a response, a batch, a GET or a DELETE."""
    version = (exchange.headers or {}).get("mcp-protocol-version")
    if version is not None and version not in REVISIONS:
        raise Refusal(400, str(unsupported(version)))


def read_capabilities(rpc: RPC) -> dict[str, Any]:
    """Return what the client declared, as far as its revision lets us use it."""
    encoded = codec.encode(member(rpc.params, "capabilities", dict, {}))
    if len(encoded) > MAX_CAPABILITIES_BYTES or b"\\u0000" in encoded:
        raise invalid_params(f'"capabilities" must be under {MAX_CAPABILITIES_BYTES} bytes.')
    capabilities: dict[str, Any] = codec.decode(encoded)
    if not rpc.knows("elicitation modes"):
        for name in capabilities.keys() & {"elicitation", "sampling"}:
            capabilities[name] = {}
    if not rpc.knows("elicitation"):
        capabilities.pop("elicitation", None)
    return capabilities


def initialize(rpc: RPC) -> dict[str, Any]:
    exchange = rpc.exchange
    revision = REVISIONS.get(member(rpc.params, "protocolVersion", str), NEWEST_WITH_SESSIONS)
    exchange.revision = revision = NEWEST_WITH_SESSIONS if revision is STATELESS else revision
    client = str(member(rpc.params, "clientInfo", dict, {}).get("name", ""))
    fields = {
        "revision": revision.name,
        "client": client.replace("\0", "")[:100],
        "capabilities": read_capabilities(rpc),
    }
    if exchange.headers is None and exchange.session_id:  # The connection has made its own.
        sessions.save(sessions.load(exchange), **fields)
    else:
        exchange.reply_headers = {"Mcp-Session-Id": sessions.create(exchange, **fields).pk}
    return {
        "protocolVersion": revision.name,
        "serverInfo": server_info(exchange.server),
        **introduce(exchange),
    }


def ping(rpc: RPC) -> dict[str, Any]:
    return {}


def set_log_level(rpc: RPC) -> Steps[dict[str, Any]]:
    level = read_log_level(rpc.params.get("level"))
    sessions.save(sessions.load(rpc.exchange), log_level=level)
    yield from sessions.settle(rpc.exchange)
    return {}


def subscribe(rpc: RPC) -> dict[str, Any]:
    uri = member(rpc.params, "uri", str)
    resource, arguments = find_resource(rpc, uri)
    # Recorded now, so that a change before the stream hears of this subscription is not missed.
    topic = resource.topic(uri, arguments)
    mark = resource.version(rpc.request, arguments) or listening.last_event(topic)
    change_subscriptions(rpc.exchange, uri, {uri: mark})
    return {}


def unsubscribe(rpc: RPC) -> dict[str, Any]:
    change_subscriptions(rpc.exchange, member(rpc.params, "uri", str), {})
    return {}


def change_subscriptions(exchange: Exchange, uri: str, added: dict[str, listening.Mark]) -> None:
    session = sessions.load(exchange)
    with bookkeeping(Session):
        row = Session.objects.select_for_update().filter(pk=session.pk)
        current = row.values_list("subscriptions", flat=True).first() or {}
        current.pop(uri, None)
        listening.check_subscriptions([*current, *added])
        row.update(subscriptions=current | added)
    sessions.changed(session)


def accept(exchange: Exchange, message: dict[str, Any]) -> None:
    """Pass a notification, or the answer to a question, to the call that it concerns."""
    check_version(exchange)
    is_answer = "method" not in message
    if exchange.session_id is None:
        if is_answer:
            raise jsonrpc.invalid("This is a response, and none is awaited outside a session.")
        return
    session = sessions.load(exchange)
    if is_answer:
        hub.send(f"answer:{session.pk}:{jsonrpc.id_of(message)}", message)
    elif message["method"] == "notifications/cancelled":
        request_id = (message.get("params") or {}).get("requestId")
        cancellation.cancel(session.pk, request_id)
        tasks.cancel_jobs_of_calls(exchange, request_id)


def end(exchange: Exchange) -> Steps[None]:
    session = sessions.load(exchange)
    tasks.cancel_jobs_of_calls(exchange)  # First, since one may hold SQLite's lock.
    sessions.end(session)
    return sessions.settle(exchange)


def check_batch(exchange: Exchange, messages: list[Any]) -> None:
    check_version(exchange)
    names = [(exchange.headers or {}).get("mcp-protocol-version", "")]
    if exchange.session_id is not None:
        names.append(sessions.load(exchange).revision)
    for name in names:
        if name in REVISIONS and not REVISIONS[name].has_batches:
            raise jsonrpc.invalid(f"Revision {name} has no batches. Send one at a time.")
    if not messages:
        raise jsonrpc.invalid("The batch is empty.")
    if len(messages) > conf.MAX_BATCH:
        raise Refusal(413, f"A batch may hold {conf.MAX_BATCH} messages. Split it.")
    if any(isinstance(m, dict) and m.get("method") in UNBATCHED for m in messages):
        raise jsonrpc.invalid(f"Send {' and '.join(UNBATCHED)} outside any batch.")
