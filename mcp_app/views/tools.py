"""The tool that calls a view."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

import docstring_parser
from django.core import checks
from django.http import HttpResponseBase
from django.urls import ResolverMatch

from mcp_app.components import Schema, Tool
from mcp_app.content import Result
from mcp_app.context import Call
from mcp_app.exceptions import log_failure
from mcp_app.request import MCPRequest
from mcp_app.schema import tidy_arguments
from mcp_app.views import failures, guards, omissions
from mcp_app.views.arguments import (
    Argument,
    Submission,
    TypedArgument,
    by_name,
    object_schema,
    path_arguments,
)
from mcp_app.views.endpoints import Endpoint
from mcp_app.views.forms import FormWatcher
from mcp_app.views.requests import Body, ViewRequest
from mcp_app.views.responses import to_result
from mcp_app.views.routes import locate

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ViewTool(Tool):
    endpoint: Endpoint

    @cached_property
    def docstring(self) -> Any:
        return docstring_parser.parse(self.endpoint.docstring)

    def get_description(self) -> str:
        if self.description:
            return str(self.description)
        routes = self.endpoint.routes
        where = routes[0].display if routes else self.name
        return str(self.docstring.description or f"{self.endpoint.method} {where}").strip()

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        endpoint = self.endpoint
        others = [*endpoint.get_declared_arguments(), *endpoint.get_own_arguments()]
        arguments = by_name(endpoint.get_path_arguments(), others)
        for parameter in self.docstring.params:
            if (argument := arguments.get(parameter.arg_name)) and parameter.description:
                schema = argument.schema | {"description": parameter.description}
                arguments[parameter.arg_name] = replace(argument, schema=schema)
        return arguments

    def get_input_schema(self) -> Schema:
        return object_schema(self.arguments)

    @cached_property
    def accepted_schema(self) -> Schema:
        """A view says best which of its fields are missing, along with all else that is wrong."""
        required = [
            name
            for name, each in self.arguments.items()
            if each.required and (each.place == "path" or isinstance(each, TypedArgument))
        ]
        return self.input_schema | {"required": required}

    @cached_property
    def user_tests(self) -> list[guards.UserTest]:
        # Routes to one view can differ in their guards.
        if len({id(route.view) for route in self.endpoint.routes}) > 1:
            return []
        return guards.user_tests(self.endpoint.view, self.endpoint.instance)

    @cached_property
    def is_understood(self) -> bool:
        """A view whose code we cannot read is left out, since it would fail the whole list."""
        try:
            self.get_input_schema()
        except Exception as error:
            log_failure(logger, f"Reading the arguments of the view {self.name!r}", error)
            return False
        return True

    def is_available(self, request: MCPRequest) -> bool:
        if not self.is_understood:
            return False
        if not self.user_tests:
            return True
        memo = request.caller.memo
        if self not in memo:
            memo[self] = guards.passes(self.user_tests, request.user)
        return bool(memo[self])

    def check(self) -> Iterable[checks.CheckMessage]:
        yield from super().check()
        for message, hint in self.endpoint.get_warnings():
            yield checks.Warning(message, hint=hint, obj=self, id="mcp_app.W301")

    def run(self, call: Call) -> Result:
        endpoint = self.endpoint
        submission = self.read_arguments(call)
        if not self.read_only:
            call.request.refresh_user()
        path, match = self.locate(call.request, submission)
        submission.url = call.request.script_name.rstrip("/") + path
        watcher = FormWatcher(endpoint.form_class, submission)

        @contextmanager
        def fetch() -> Iterator[HttpResponseBase]:
            page = self.locate_page(call.request, submission) or (path, match)
            request = ViewRequest(call.request, "GET", *page, submission.query, Body())
            with watcher.watching(request), request.exchange() as response:
                yield response

        endpoint.fill_in(submission, watcher, fetch)
        body = endpoint.encode(submission.body) if endpoint.has_body else Body()
        request = ViewRequest(call.request, endpoint.method, path, match, submission.query, body)
        omitted = endpoint.read_by_hand - submission.body.keys() if endpoint.has_body else set()
        with omissions.guarding(omitted), watcher.watching(request), request.exchange() as response:
            redirected = 300 <= response.status_code < 400
            failures.check_exception(request)
            if response.status_code < 400 or response.status_code in (400, 422):
                watcher.check(redirected=redirected)
            failures.check_status(request, response, call)
            if redirected:
                failures.check_redirect(request, response, accepted=watcher.accepted)
            if redirected or endpoint.method != "GET":
                failures.check_messages(request)
            return self.to_result(request, response, call)

    def read_arguments(self, call: Call) -> Submission:
        values = tidy_arguments(self.accepted_schema, call.arguments)
        submission = Submission.of(self.arguments, values)
        options = self.endpoint.options
        if not self.endpoint.has_body:
            submission.query |= options.get("data", {})
            return submission
        # Nothing shows whether a view reads its params from request.GET or request.POST.
        params = options.get("params", {})
        submission.query |= {name: v for name, v in submission.body.items() if name in params}
        submission.body |= options.get("data", {})
        return submission

    def locate(self, request: MCPRequest, submission: Submission) -> tuple[str, ResolverMatch]:
        if self.endpoint.routes:
            return locate(self.endpoint.targets, submission.path, getattr(request, "urlconf", None))
        # Caches know a page by its path, so a view without one gets a path for each call.
        parts = [request.path_info.rstrip("/"), self.name, quote(urlencode(submission.path), "=&")]
        return "/".join(parts), ResolverMatch(self.endpoint.view, (), submission.path, self.name)

    def locate_page(
        self, request: MCPRequest, submission: Submission
    ) -> tuple[str, ResolverMatch] | None:
        if not (routes := self.endpoint.page_routes):
            return None
        groups = {
            argument.name for argument in path_arguments(routes, self.endpoint.handler).values()
        }
        values = {name: value for name, value in submission.path.items() if name in groups}
        return locate(routes, values, getattr(request, "urlconf", None))

    def to_result(self, request: ViewRequest, response: HttpResponseBase, call: Call) -> Result:
        return to_result(request, response, call)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Misdeclared(Tool):
    """Stands in for a wrong declaration, which the system checks report and nobody can call."""

    problem: "DeclarationError"

    def is_available(self, request: MCPRequest) -> bool:
        return False

    def check(self) -> Iterable[checks.CheckMessage]:
        problem = self.problem
        yield checks.Error(str(problem), hint=problem.hint, obj=self, id=f"mcp_app.{problem.id}")


class DeclarationError(Exception):
    def __init__(self, id: str, message: str, hint: str):
        super().__init__(message)
        self.id, self.hint = id, hint
