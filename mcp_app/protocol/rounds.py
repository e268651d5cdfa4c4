"""Carrying a call's questions to the client, and its answers back, in either era."""

import secrets
from collections.abc import Callable, Mapping
from datetime import timedelta
from time import monotonic
from typing import Any

from django.core import signing
from django.db import IntegrityError, transaction

from mcp_app.conf import conf
from mcp_app.core import calls
from mcp_app.core.context import Call
from mcp_app.core.questions import Answers, InputRequired
from mcp_app.exceptions import Cancelled, MissingCapability, ToolError
from mcp_app.inputs import codec
from mcp_app.models import Receipt
from mcp_app.protocol import jsonrpc
from mcp_app.protocol.exchange import Steps, T
from mcp_app.protocol.rpc import RPC, Interim, invalid_params, member
from mcp_app.protocol.streams import holding_stream

MAX_ANSWERS = 100
REPLAYED = "This call has already been completed. To do it again, call without requestState."


def until_answered(rpc: RPC, call: Call, run: Callable[[], Steps[T]]) -> Steps[T]:
    """Run part of a call, and again after each round of its questions, until it asks no more."""
    asking = Retries(rpc, call) if rpc.knows("stateless") else Requests(rpc, call)
    while True:
        try:
            return (yield from run())
        except InputRequired as stop:
            if len(call.answers.recorded) >= MAX_ANSWERS:
                message = f"The call asked more than {MAX_ANSWERS} questions and was stopped."
                raise ToolError(message) from None
            yield from asking.ask(stop)
        except MissingCapability as missing:
            if rpc.knows("stateless"):
                raise
            raise ToolError(str(missing)) from None
        check_still_allowed(call)


def check_still_allowed(call: Call) -> None:
    """After a pause, which may have lasted minutes."""
    if not call.request.gate.allows(call.component):
        raise invalid_params(f"Unknown {call.component}.")


def run_ahead(rpc: RPC, call: Call, work: Callable[[], object]) -> Steps[None]:
    """Run a tool's ``before``, which may ask questions."""

    def run() -> Steps[None]:
        yield from ()
        calls.run_ahead(call, work)

    return until_answered(rpc, call, run)


class Serializer(signing.JSONSerializer):
    def dumps(self, obj: Any) -> bytes:
        return codec.encode(obj)

    def loads(self, data: bytes) -> Any:
        return codec.decode(data)


def responses_of(rpc: RPC) -> dict[str, Any]:
    responses: dict[str, Any] = member(rpc.params, "inputResponses", dict, {})
    for key in responses:
        member(responses, key, dict)
    return responses


class Retries:
    """Stateless: the request ends with the questions, and comes again with a signed state."""

    def __init__(self, rpc: RPC, call: Call):
        self.rpc = rpc
        self.call = call
        self.nonce = ""
        if "requestState" in rpc.params or "inputResponses" in rpc.params:
            self.resume()

    def signer(self) -> signing.TimestampSigner:
        """The state verifies only for this server, user, component and arguments."""
        call, server = self.call, self.rpc.exchange.server
        bound = [server.name, call.request.caller.key, call.component.key, call.uri, call.arguments]
        return signing.TimestampSigner(salt=f"mcp_app.rounds.{codec.digest(bound)}")

    def resume(self) -> None:
        responses = responses_of(self.rpc)
        # Without the state there is no telling which question an answer was given to.
        if not (token := member(self.rpc.params, "requestState", str, "")):
            return
        try:
            self.nonce, recorded, digests = self.signer().unsign_object(
                token, serializer=Serializer, max_age=timedelta(seconds=conf.QUESTION_TIMEOUT)
            )
        except signing.BadSignature:
            raise invalid_params(
                "requestState has expired, was altered, or is from another user or call. "
                "Start again without it."
            ) from None
        if Receipt.objects.filter(pk=self.nonce).exists():
            raise invalid_params(REPLAYED)
        answered = {digests[key]: responses[key] for key in digests.keys() & responses.keys()}
        self.call.answers = Answers(recorded | answered)
        self.call.before_commit.append(self.leave_receipt)

    def leave_receipt(self, wrote: bool) -> None:
        """Of two copies of the last round, the second to get here is rolled back."""
        try:
            with transaction.atomic(Receipt.objects.all().db):
                Receipt.objects.create(pk=self.nonce)
        except IntegrityError:
            raise invalid_params(REPLAYED) from None

    def ask(self, stop: InputRequired) -> Steps[None]:
        state = [self.nonce or secrets.token_hex(16), self.call.answers.recorded, stop.digests]
        token = self.signer().sign_object(state, serializer=Serializer)
        raise Interim(
            {"resultType": "input_required", "inputRequests": stop.requests, "requestState": token}
        )


class Requests:
    """With a session: each question is a request on the stream, answered through any process."""

    def __init__(self, rpc: RPC, call: Call):
        self.rpc = rpc
        self.call = call

    def ask(self, stop: InputRequired) -> Steps[None]:
        try:
            with holding_stream(self.rpc.exchange, resumable=True):
                responses = yield from put_to_client(self.rpc, stop.requests)
        except Cancelled:
            if not self.rpc.exchange.is_closing:
                raise
            raise ToolError("The server is restarting. Nothing was changed. Call again.") from None
        answered = {stop.digests[key]: response for key, response in responses.items()}
        self.call.answers = Answers({**self.call.answers.recorded, **answered})


def put_to_client(rpc: RPC, requests: Mapping[str, Any]) -> Steps[dict[str, Any]]:
    """Send requests on a session's stream, and return their results by the same keys."""
    exchange = rpc.exchange
    if not exchange.can_ask:
        raise ToolError(
            "This call has to ask a question, and a server with one thread cannot hear the answer. "
            "Nothing was changed. Give the server more threads or workers, or run it under ASGI."
        )
    keys = {secrets.token_hex(8): key for key in requests}
    spelled = {name: spell(rpc, name, requests[key]["params"]) for name, key in keys.items()}
    for request_id, key in keys.items():
        exchange.subscribe(f"answer:{exchange.session_id}:{request_id}", eager=True)
        exchange.send(jsonrpc.request(request_id, requests[key]["method"], spelled[request_id]))
    responses: dict[str, Any] = {}
    until = monotonic() + conf.QUESTION_TIMEOUT
    while len(responses) < len(keys):
        if monotonic() >= until:
            for request_id in [name for name, key in keys.items() if key not in responses]:
                rpc.notify("notifications/cancelled", {"requestId": request_id})
            raise ToolError("The question was not answered in time. Nothing was changed.")
        for message in (yield from exchange.wait(until)):
            if isinstance(message, dict) and message.get("id") in keys:
                if not isinstance(message.get("result"), dict):
                    raise ToolError("The client refused the question. Nothing was changed.")
                responses[keys[message["id"]]] = message["result"]
    return responses


def spell(rpc: RPC, request_id: str, params: dict[str, Any]) -> dict[str, Any]:
    if "mode" not in params:
        return params
    if rpc.knows("elicitation modes"):
        return params | {"elicitationId": request_id} if params["mode"] == "url" else params
    schema = params["requestedSchema"]
    fields = {name: older_field(name, field) for name, field in schema["properties"].items()}
    return {"message": params["message"], "requestedSchema": schema | {"properties": fields}}


def older_field(name: str, field: dict[str, Any]) -> dict[str, Any]:
    if field.get("type") == "array":
        raise ToolError(
            f"This call has to offer a multiple choice ({name}), and this client's revision of "
            "the protocol has none. Nothing was changed. Use a newer client."
        )
    if "oneOf" not in field:
        return field
    return {keyword: value for keyword, value in field.items() if keyword != "oneOf"} | {
        "enum": [choice["const"] for choice in field["oneOf"]],
        "enumNames": [choice["title"] for choice in field["oneOf"]],
    }
