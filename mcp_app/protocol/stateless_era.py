"""The revision in which every request says who is asking, in its ``_meta``."""

from typing import Any

from mcp_app.exceptions import ProtocolError, quote
from mcp_app.protocol import headers
from mcp_app.protocol.capabilities import introduce, server_info
from mcp_app.protocol.revisions import REVISIONS, STATELESS
from mcp_app.protocol.rpc import RPC, invalid_params, member, read_log_level

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"

MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

# Every answer depends on the caller and on switches, so none may be shared or kept.
CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}


def applies(rpc: RPC, header: str | None) -> bool:
    if VERSION in rpc.meta:
        named = rpc.meta[VERSION]
        return named == STATELESS.name or not (is_session_era(named) and header in (None, named))
    if rpc.method == "initialize":
        return False
    return rpc.method == "server/discover" or not (header is None or is_session_era(header))


def is_session_era(version: Any) -> bool:
    return isinstance(version, str) and REVISIONS.get(version, STATELESS) is not STATELESS


def prepare(rpc: RPC, header: str | None) -> None:
    exchange, meta = rpc.exchange, rpc.meta
    exchange.revision = STATELESS
    exchange.ends_on_disconnect = exchange.headers is not None
    if VERSION not in meta and header is not None and header not in REVISIONS:
        raise unsupported(header)
    version, capabilities = meta.get(VERSION), meta.get(CAPABILITIES)
    if not (isinstance(version, str) and isinstance(capabilities, dict)):
        raise invalid_params(
            f'"params._meta" needs "{VERSION}", a string, and "{CAPABILITIES}", an object.'
        )
    rpc.capabilities = capabilities
    if exchange.headers is not None and header != version:
        raise headers.mismatch("MCP-Protocol-Version", version)
    if version != STATELESS.name:
        raise unsupported(version)
    if exchange.headers is not None:
        headers.check_standard(exchange.headers, rpc.method, rpc.params)
    if CLIENT_INFO in meta:
        rpc.name = str(member(meta, CLIENT_INFO, dict, {}).get("name", ""))
    if LOG_LEVEL in meta:
        rpc.log_level = read_log_level(meta[LOG_LEVEL])


def unsupported(version: str) -> ProtocolError:
    return ProtocolError(
        f"Unsupported protocol version {quote(version)}. Use one of {', '.join(REVISIONS)}.",
        code=UNSUPPORTED_VERSION,
        data={"supported": list(REVISIONS), "requested": version},
    )


def complete(rpc: RPC, result: dict[str, Any], *, cacheable: bool) -> dict[str, Any]:
    """Add what every result of this revision carries."""
    meta = {SERVER_INFO: server_info(rpc.exchange.server), **result.get("_meta", {})}
    return {"resultType": "complete", **result, **(CACHE_HINTS if cacheable else {}), "_meta": meta}


def discover(rpc: RPC) -> dict[str, Any]:
    return {"supportedVersions": list(REVISIONS), **introduce(rpc.exchange)}
