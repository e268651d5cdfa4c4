"""The revisions that begin with ``initialize``."""

from typing import Any

from mcp_app import codec
from mcp_app.conf import conf
from mcp_app.events import hub
from mcp_app.exceptions import Refusal
from mcp_app.models import Session
from mcp_app.protocol import jsonrpc, listening, sessions
from mcp_app.protocol.capabilities import introduce, server_info
from mcp_app.protocol.exchange import Exchange, Steps
from mcp_app.protocol.invocations import find_resource
from mcp_app.protocol.revisions import NEWEST_WITH_SESSIONS, REVISIONS, STATELESS
from mcp_app.protocol.rpc import RPC, invalid_params, member, read_log_level
from mcp_app.transactions import bookkeeping

MAX_CAPABILITIES_BYTES = 16384


def prepare(rpc: RPC, version: str | None) -> None:
    """Settle the revision and the client: from the session, or else from the header."""
    exchange = rpc.exchange
    exchange.revision = REVISIONS.get(version or "", NEWEST_WITH_SESSIONS)
    if exchange.session_id is not None and rpc.method != "initialize":
        session = sessions.load(exchange)
        if not session.revision:  # It was cached before its initialize, by another process.
            session = sessions.load(exchange, fresh=True)
        rpc.name, rpc.log_level = session.client, session.log_level
        if exchange.can_stream:
            rpc.capabilities = session.capabilities


def initialize(rpc: RPC) -> dict[str, Any]:
    exchange = rpc.exchange
    revision = REVISIONS.get(member(rpc.params, "protocolVersion", str), NEWEST_WITH_SESSIONS)
    exchange.revision = revision = NEWEST_WITH_SESSIONS if revision is STATELESS else revision
    capabilities: dict[str, Any] = dict(member(rpc.params, "capabilities", dict, {}))
    encoded = codec.encode(capabilities)
    if len(encoded) > MAX_CAPABILITIES_BYTES or b"\\u0000" in encoded:
        raise invalid_params(
            f'"capabilities" must be under {MAX_CAPABILITIES_BYTES} bytes of text.'
        )
    if not rpc.knows("elicitation"):
        capabilities.pop("elicitation", None)
    client = str(member(rpc.params, "clientInfo", dict, {}).get("name", ""))
    fields = {
        "revision": revision.name,
        "client": client.replace("\0", "")[:100],
        "capabilities": codec.decode(codec.encode(capabilities)),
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


def set_log_level(rpc: RPC) -> dict[str, Any]:
    level = read_log_level(rpc.params.get("level"))
    sessions.save(sessions.load(rpc.exchange), log_level=level)
    return {}


def subscribe(rpc: RPC) -> Steps[dict[str, Any]]:
    uri = member(rpc.params, "uri", str)
    resource, arguments = find_resource(rpc, uri)
    # Recorded now, so that a change before the stream hears of this subscription is not missed.
    version = resource.version(rpc.request, arguments)
    change_subscriptions(rpc.exchange, uri, {uri: version})
    yield from listening.announce(rpc.exchange, [resource.topic(uri, arguments)])
    return {}


def unsubscribe(rpc: RPC) -> dict[str, Any]:
    change_subscriptions(rpc.exchange, member(rpc.params, "uri", str), {})
    return {}


def change_subscriptions(exchange: Exchange, uri: str, added: dict[str, str | None]) -> None:
    session = sessions.load(exchange)
    with bookkeeping(Session):
        row = Session.objects.select_for_update().filter(pk=session.pk)
        current = row.values_list("subscriptions", flat=True).first() or {}
        current.pop(uri, None)
        listening.check_subscriptions([*current, *added])
        row.update(subscriptions=current | added)
    sessions.changed(session)


def accept_response(exchange: Exchange, message: dict[str, Any]) -> None:
    """Pass the answer to a question on to the call that asked, in whichever process it waits."""
    if exchange.session_id is None:
        raise jsonrpc.invalid("This is a response, and no request awaits one outside a session.")
    hub.send(f"answer:{sessions.load(exchange).pk}:{jsonrpc.id_of(message)}", message)


def accept_notification(exchange: Exchange, message: dict[str, Any]) -> None:
    if exchange.session_id is not None:
        session = sessions.load(exchange)
        if message["method"] == "notifications/cancelled":
            request_id = (message.get("params") or {}).get("requestId")
            hub.send(f"cancel:{session.pk}:{request_id!r}")


def check_batch(exchange: Exchange, messages: list[Any]) -> None:
    if exchange.session_id is not None:
        sessions.load(exchange)
    version = (exchange.headers or {}).get("mcp-protocol-version")
    revision = exchange.revision if exchange.session else REVISIONS.get(version or "")
    if revision and not revision.has_batches:
        raise jsonrpc.invalid(f"Revision {revision.name} has no batches. Send one at a time.")
    if not messages:
        raise jsonrpc.invalid("The batch is empty.")
    if len(messages) > conf.MAX_BATCH:
        raise Refusal(413, f"A batch may hold {conf.MAX_BATCH} messages. Split it.")
    if any(isinstance(m, dict) and m.get("method") in UNBATCHED for m in messages):
        raise jsonrpc.invalid(f"Send {' and '.join(UNBATCHED)} outside any batch.")


UNBATCHED = ("initialize", "subscriptions/listen")
