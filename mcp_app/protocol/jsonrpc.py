"""Reading and writing JSON-RPC messages."""

import codecs
from contextlib import suppress
from types import NoneType
from typing import Any, TypedDict

import msgspec

from mcp_app.conf import conf
from mcp_app.exceptions import INVALID_REQUEST, PARSE_ERROR, ProtocolError
from mcp_app.inputs import codec

RequestId = str | int

ID_TYPES = {int, str}
PARAMS_TYPES = {dict, NoneType}


class Envelope(TypedDict, total=False):
    id: RequestId
    method: str


def invalid(message: str) -> ProtocolError:
    return ProtocolError(message, code=INVALID_REQUEST)


def decode(body: bytes) -> Any:
    limit = conf.MAX_JSON_DEPTH
    try:
        message = codec.decode(body.removeprefix(codecs.BOM_UTF8))
        if body.count(b"{") + body.count(b"[") > limit and codec.is_deeper(message, limit):
            raise RecursionError
    except RecursionError:
        raise invalid(f"The JSON nests more than {limit} levels deep. Flatten it.") from None
    except (ValueError, ArithmeticError) as error:
        # The decoder's own messages give a position and never quote the input.
        where = f" {error}." if isinstance(error, msgspec.DecodeError) else ""
        raise ProtocolError(f"The body is not JSON in UTF-8.{where}", code=PARSE_ERROR) from None
    return message


def id_of(message: Any) -> RequestId | None:
    found = message.get("id") if isinstance(message, dict) else None
    return found if type(found) in ID_TYPES else None


def peek(body: bytes) -> dict[str, Any]:
    """Return the id and method of a request that is not being served. The rest is skipped."""
    with suppress(ValueError, RecursionError):
        return dict(msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=Envelope))
    return {}


def check(message: Any) -> None:
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise invalid('A message must be an object with "jsonrpc": "2.0".')
    if type(message.get("method")) is not str:
        if "method" not in message and ("result" in message or "error" in message):
            return
        raise invalid('A request needs a "method", as a string.')
    if type(message.get("id", "")) not in ID_TYPES:
        raise invalid('"id" must be a string or an integer. Leave it out for a notification.')
    if type(message.get("params")) not in PARAMS_TYPES:
        raise invalid('"params" must be an object.')


def request(request_id: RequestId, method: str, params: dict[str, Any]) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})


def notification(method: str, params: dict[str, Any]) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "method": method, "params": params})


def result(request_id: RequestId | None, value: dict[str, Any]) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": request_id, "result": value})


def error_object(problem: ProtocolError) -> dict[str, Any]:
    data = {} if problem.data is None else {"data": problem.data}
    return {"code": problem.code, "message": str(problem), **data}


def error(request_id: RequestId | None, problem: ProtocolError) -> bytes:
    known = {} if request_id is None else {"id": request_id}
    return codec.encode({"jsonrpc": "2.0", **known, "error": error_object(problem)})
