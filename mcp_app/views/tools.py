"""The tool that calls a view."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.core import checks

from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import log_failure
from mcp_app.functions.docstrings import parse_docstring
from mcp_app.inputs.schema import Schema, tidy_arguments
from mcp_app.inputs.secrets import encrypted_names
from mcp_app.lazy import LazyModule
from mcp_app.runtime.request import MCPRequest
from mcp_app.views import guards
from mcp_app.views.arguments import Argument, Submission, TypedArgument, by_name, object_schema
from mcp_app.views.endpoints import Endpoint

if TYPE_CHECKING:
    from mcp_app.views import visits
else:
    visits = LazyModule("mcp_app.views.visits")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ViewTool(Tool):
    varies = False

    endpoint: Endpoint

    @cached_property
    def docstring(self) -> Any:
        return parse_docstring(self.endpoint.docstring)

    def get_description(self) -> str:
        if self.description:
            return str(self.description)
        routes = self.endpoint.routes
        where = routes[-1].outline if routes else self.name
        return str(self.docstring.description or f"{self.endpoint.method} {where}").strip()

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        endpoint = self.endpoint
        others = [*endpoint.get_declared_arguments(), *endpoint.get_own_arguments()]
        if all(argument.place == "query" for argument in others):
            others += endpoint.get_looked_up_arguments()
        fixed = endpoint.options.get("data", {})
        others = [argument for argument in others if argument.name not in fixed]
        arguments = by_name(endpoint.get_path_arguments(), others)
        for parameter in self.docstring.params:
            if (argument := arguments.get(parameter.arg_name)) and parameter.description:
                schema = argument.schema | {"description": parameter.description}
                arguments[parameter.arg_name] = replace(argument, schema=schema)
        return arguments

    def get_input_schema(self) -> Schema:
        return object_schema(self.arguments)

    @cached_property
    def secret_arguments(self) -> Collection[str]:
        own = {name.casefold() for name, each in self.arguments.items() if each.is_secret}
        return own | encrypted_names()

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
        return self.is_understood and self.admits(request)

    def admits(self, request: MCPRequest) -> bool:
        return all(test(request.user) for test in self.user_tests)

    def check(self) -> Iterable[checks.CheckMessage]:
        yield from super().check()
        if self.endpoint.needs_credential and "headers" not in self.endpoint.options:
            yield checks.Warning(
                "This view asks for a credential of its own, which no tool call has.",
                hint='Pass headers=lambda request: {"Authorization": ...}, '
                "or let the view accept Django's session authentication too.",
                obj=self,
                id="mcp_app.W301",
            )

    def run(self, call: Call) -> Result:
        return self.plan_visit(call).make()

    def plan_visit(self, call: Call) -> "visits.Visit":
        submission = self.read_arguments(call)
        if not self.read_only or ".save(" in self.endpoint.code:  # Some GETs write.
            call.request.refresh_user()
        return visits.Visit(call, self.endpoint, submission)

    def read_arguments(self, call: Call) -> Submission:
        values = tidy_arguments(self.accepted_schema, call.arguments)
        submission = Submission.of(self.arguments, values)
        fixed = self.endpoint.options.get("data", {})
        if not self.endpoint.has_body:
            submission.query |= fixed
            return submission
        for argument in submission.given.values():
            # URLs find their way into logs.
            is_shown = argument.name in self.endpoint.query_params and not argument.is_secret
            if is_shown and isinstance(argument, TypedArgument) and argument.place == "body":
                submission.query[argument.name] = submission.body[argument.name]
        submission.body |= fixed
        return submission
