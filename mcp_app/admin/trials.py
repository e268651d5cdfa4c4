"""Trying a component, with the operator as its client: by the real path, gated and audited."""

import json
from collections.abc import Mapping
from time import monotonic
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from django.core import signing
from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.utils.translation import gettext as _

from mcp_app import jobs
from mcp_app.admin.identities import request_like
from mcp_app.admin.jobs import progress
from mcp_app.admin.results import readable
from mcp_app.admin.rows import Row
from mcp_app.admin.schema_forms import SchemaForm
from mcp_app.admin.verdicts import own_verdict
from mcp_app.core.registry import Registry
from mcp_app.exceptions import ProtocolError
from mcp_app.inputs import codec
from mcp_app.inputs.schema import Schema
from mcp_app.protocol.tasks import EXTENSION
from mcp_app.runtime import mode
from mcp_app.testing import CAN_ANSWER, Client, SignedIn, result_of

Reply = dict[str, Any]

METHODS = {"tool": "tools/call", "resource": "resources/read", "prompt": "prompts/get"}
CAPABILITIES: dict[str, Any] = CAN_ANSWER | {"extensions": {EXTENSION: {}}}


def argument_schema(component: Any) -> Schema:
    if component.kind != "resource":
        return dict(component.input_schema)
    template = component.real.template
    return {
        "properties": {name: {"type": "string"} for name in template.variables},
        "required": [name for name in template.variables if name not in template.optional],
    }


def params_for(component: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    if component.kind != "resource":
        return {"name": component.name, "arguments": arguments}
    template = component.real.template
    uri = template.prefix + "".join(
        quote(arguments[name], safe="/" if slashes else "") + literal
        for slashes, name, literal in template.parts
    )
    query = urlencode({name: arguments[name] for name in template.optional if name in arguments})
    return {"uri": f"{uri}?{query}" if query else uri}


class OpenQuestion:
    """Something that a call asks of its client. The operator also answers for the LLM."""

    def __init__(self, key: str, asked: Mapping[str, Any], data: Any = None):
        self.method, params = asked["method"], asked.get("params", {})
        self.message, self.url = params.get("message", ""), params.get("url", "")
        schema = params.get("requestedSchema", {})
        if self.method == "sampling/createMessage":
            said = [message["content"] for message in params["messages"]]
            self.message = "\n".join(c["text"] if "text" in c else json.dumps(c) for c in said)
            reply = {"type": "string", "title": _("The LLM's reply")}
            schema = {"properties": {"text": reply}, "required": ["text"]}
        elif self.method == "roots/list":
            self.message = _("Which folders may it use?")
            roots = {"type": "array", "items": {"type": "string"}, "title": _("File URIs")}
            schema = {"properties": {"roots": roots}}
        self.form = SchemaForm(schema, data, prefix=f"answer-{key}")

    def response(self, *, declined: bool) -> Reply | None:
        """Return the answer as the protocol spells it, or None if the form has errors."""
        if declined and self.method == "elicitation/create":
            return {"action": "decline"}
        if not self.form.is_valid():
            return None
        values = self.form.arguments
        if self.method == "sampling/createMessage":
            return {"role": "assistant", "content": {"type": "text", **values}, "model": "operator"}
        if self.method == "roots/list":
            return {"roots": [{"uri": uri} for uri in values.get("roots", ())]}
        return {"action": "accept"} | ({} if self.url else {"content": values})


class Operator(Client):
    def __init__(self, page: HttpRequest, server: Registry):
        super().__init__(page.user, server=server, capabilities=CAPABILITIES)
        self.page = page

    def exchange(self, method: str, params: dict[str, Any]) -> Reply:
        """Unlike a test's client, it makes no pretence of committing."""
        *self.notifications, reply = self.post(*self.spell(method, params))
        return result_of(reply)

    def open(self, message: Any, headers: dict[str, str]) -> SignedIn:
        exchange = super().open(message, headers)
        exchange.runs_in = mode.current()  # A job must go to a worker, as a client's does.
        local = exchange.request
        exchange.request = request_like(self.page, self.server, local.header_map, local.body)
        return exchange


class Trial:
    """One step of trying a component. Each returns the context of ``parts/trial.html``."""

    def __init__(self, request: HttpRequest, row: Row):
        self.request, self.row, self.component = request, row, row.shown
        self.data = request.POST
        self.client = Operator(request, row.server)
        self.signer = signing.Signer(salt=f"mcp_app.admin.trials.{row.pk}")
        is_starting = "run" in self.data
        self.form = SchemaForm(
            argument_schema(self.component),
            self.data if is_starting else None,
            prefix="argument",
            initial=request.GET.dict(),
        )

    def advance(self, task: str) -> dict[str, Any]:
        try:
            if "run" in self.data and self.form.is_valid():
                return self.send(params_for(self.component, self.form.arguments))
            if "asked" in self.data:
                return self.answer(self.signer.unsign_object(self.data["asked"]))
            if task and "cancel" in self.data:
                self.client.exchange("tasks/cancel", {"taskId": task})
            return self.follow(task) if task else {}
        except ProtocolError as error:
            # A client is told only that it is unknown. An operator may know why.
            return {"error": own_verdict(self.request, self.row).reason or str(error)}
        except signing.BadSignature:
            raise BadRequest("The questions were altered.") from None

    def send(self, params: dict[str, Any], **retry: Any) -> dict[str, Any]:
        started = monotonic()
        reply = self.client.exchange(METHODS[self.component.kind], params | retry)
        if reply["resultType"] == "task":
            return self.follow(reply["taskId"])
        if reply["resultType"] == "input_required":
            return self.ask(reply | {"params": params})
        notes = [n["params"] for n in self.client.notifications if n["method"].endswith("/message")]
        duration = (monotonic() - started) * 1000
        return {"result": readable(reply), "duration": duration, "log": notes, **self.link(reply)}

    def link(self, reply: Reply) -> dict[str, str]:
        """Return the chart or the export that one of our own tools has made."""
        tool = self.row.component
        url = reply.get("structuredContent", {}).get("url") if tool.builtin else None
        if not url:
            return {}
        # Only a page of the admin's own host can be framed, and PUBLIC_URL may name another.
        return {"chart" if "ui" in (tool.meta or {}) else "download": urlsplit(url).path}

    def follow(self, task: str) -> dict[str, Any]:
        reply = self.client.exchange("tasks/get", {"taskId": task})
        match reply["status"]:
            case "completed":
                return {"result": readable(reply["result"])}
            case "failed":
                return {"error": reply["error"]["message"]}
            case "cancelled":
                return {"error": _("The job was cancelled.")}
            case "input_required":
                return self.ask(reply)
        # The protocol has shown that it is the operator's, but has no numbers for a bar.
        job = jobs.get(task)
        return {"task": task, "progress": job and progress(job)}

    def ask(
        self, asked: Reply, questions: Mapping[str, OpenQuestion] | None = None
    ) -> dict[str, Any]:
        questions = questions or {k: OpenQuestion(k, q) for k, q in asked["inputRequests"].items()}
        return {
            "questions": list(questions.values()),
            "can_decline": all(q.method == "elicitation/create" for q in questions.values()),
            "asked": self.signer.sign_object(asked),
            "round": codec.digest(asked),
        }

    def answer(self, asked: Reply) -> dict[str, Any]:
        questions = {k: OpenQuestion(k, q, self.data) for k, q in asked["inputRequests"].items()}
        responses = {k: q.response(declined="decline" in self.data) for k, q in questions.items()}
        if None in responses.values():
            return self.ask(asked, questions)
        if task := asked.get("taskId"):
            self.client.exchange("tasks/update", {"taskId": task, "inputResponses": responses})
            return self.follow(task)
        state = asked["requestState"]
        return self.send(asked["params"], inputResponses=responses, requestState=state)
