"""One call of a view: the requests that a browser would make, and the verdict on the answer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any
from urllib.parse import quote, urlencode

from django.http import HttpResponseBase
from django.urls import ResolverMatch

from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import is_secret_name
from mcp_app.views import failures, pages
from mcp_app.views.arguments import FieldArgument, Submission
from mcp_app.views.bodies import Body
from mcp_app.views.endpoints import Endpoint
from mcp_app.views.forms import FormWatcher
from mcp_app.views.omissions import OverwriteGuard
from mcp_app.views.parameters import path_arguments
from mcp_app.views.requests import ViewRequest
from mcp_app.views.responses import to_result
from mcp_app.views.routes import Route, locate


class Visit:
    response: HttpResponseBase  # The view's answer, once the visit has been made.

    def __init__(self, call: Call, endpoint: Endpoint, submission: Submission):
        self.call, self.endpoint, self.submission = call, endpoint, submission
        self.urlconf = getattr(call.request, "urlconf", None)
        self.path, self.match = self.locate()
        headers = endpoint.options.get("headers", {})
        self.headers = headers if isinstance(headers, Mapping) else headers(call.request)
        self.watcher = FormWatcher(endpoint.form_class, submission)
        # What the caller left out, and may now have a value other than the stored one.
        self.unsure: set[str] = set()

    def locate(self) -> tuple[str, ResolverMatch]:
        values, name = self.submission.path, self.call.component.name
        if self.endpoint.routes:
            return locate(self.endpoint.targets, values, self.urlconf)
        # Caches know a page by its path, so a view without one gets a path for each call.
        parts = [self.call.request.path_info.rstrip("/"), name, quote(urlencode(values), "=&")]
        return "/".join(parts), ResolverMatch(self.endpoint.view, (), values, name)

    def make(self) -> Result:
        endpoint = self.endpoint
        endpoint.fill_in(self)
        body = endpoint.encode(self.submission.body) if endpoint.has_body else Body()
        request = self.make_request(endpoint.method, self.path, self.match, body)
        is_guarded = endpoint.has_body and endpoint.options.get("partial") is not False
        guard = OverwriteGuard(self.get_omitted)
        with (
            guard.watching() if is_guarded else nullcontext(),
            self.watcher.watching(request),
            request.exchange() as self.response,
        ):
            guard.check()
            self.check(request, self.response)
            return to_result(request, self.response, self.call)

    def make_request(self, method: str, path: str, match: ResolverMatch, body: Body) -> ViewRequest:
        query = self.submission.query
        request = ViewRequest(self.call.request, method, path, match, query, body, self.headers)
        has_credential = any(map(is_secret_name, self.headers))
        request.is_trusted = self.endpoint.takes_caller_on_trust and not has_credential
        return request

    def check(self, request: ViewRequest, response: HttpResponseBase) -> None:
        status = response.status_code
        redirected = 300 <= status < 400
        failures.check_exception(request)
        if status < 400 or status in (400, 422):
            self.watcher.check(redirected=redirected)
        failures.check_status(request, response, self.call)
        failures.check_serializer(response)
        if redirected:
            failures.check_redirect(request, response, accepted=self.watcher.accepted)
        if redirected or request.method != "GET":
            failures.check_messages(request)

    def get_omitted(self, missed: set[str]) -> dict[str, str]:
        """Map the model fields that an omission may overwrite to the inputs that were left out."""
        sent = self.submission.body.keys() - self.unsure
        names = (missed - self.watcher.seen - sent) | self.watcher.unfilled | self.unsure
        by_hand = {field: name for name, field in self.endpoint.read_by_hand if name not in sent}
        return by_hand | {name: name for name in names}

    @contextmanager
    def fetch(self, path: str, match: ResolverMatch) -> Iterator[tuple[ViewRequest, Any]]:
        request = self.make_request("GET", path, match, Body())
        with self.watcher.watching(request), request.exchange() as response:
            yield request, response

    def fill_in_from_page(self, routes: list[Route]) -> None:
        """Complete the body from the form's page, which is the view's own or at ``routes``."""
        submission, page = self.submission, (self.path, self.match)
        if routes:
            groups = {each.name for each in path_arguments(routes, self.endpoint.handler).values()}
            values = {name: value for name, value in submission.path.items() if name in groups}
            page = locate(routes, values, self.urlconf)
        prefix, found = self.call.request.script_name.rstrip("/"), []
        with self.fetch(*page) as (request, response):
            if response.status_code == 200 and not (response.streaming or self.endpoint.is_json):
                html = response.content.decode(response.charset, "replace")
                found = pages.forms_in(html, prefix + page[0], prefix + self.path)
            if routes and not found:
                self.check(request, response)  # The page may say why.
                raise ToolError(
                    "The page with this form does not offer it to you. Check the arguments."
                )
            form = pages.choose(found, submission.inputs | submission.body)
            untouched = self.watcher.remember_page(form.hidden | form.visible)
        # A form's field has spelt its own value. Only the page knows how any other is sent.
        plain = {
            each.name for each in submission.given.values() if not isinstance(each, FieldArgument)
        }
        shown = {
            name: submission.body[name]
            for name in plain & form.visible.keys() & submission.body.keys()
        }
        given = form.read(submission.inputs) | submission.body | form.read(shown)
        self.unsure |= form.unknown - given.keys() - self.watcher.shown.keys()
        submission.body = untouched | given

    def fill_in_from_record(self, names: list[str]) -> None:
        """Complete a PUT, which replaces a whole record, with what a GET says the record holds."""
        if not names or self.endpoint.options.get("partial") is False:
            return
        stored, status = {}, 405
        if self.endpoint.can_get:
            with self.fetch(self.path, self.match) as (_, response):
                status = response.status_code
                if status == 200 and "json" in response.get("Content-Type", ""):
                    stored = codec.decode(response.getvalue())
        unknown = [name for name in names if name not in stored]
        if unknown and status != 404:
            hint = ["Give this too, since its present value cannot be read."]
            message = "This replaces the whole record" + (
                "." if status in (200, 405) else f", and reading it gave HTTP {status}."
            )
            raise ToolError(message, fields=dict.fromkeys(unknown, hint))
        self.submission.body |= {name: stored[name] for name in names if name in stored}
