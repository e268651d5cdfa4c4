"""The tool that calls a view."""

import logging
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.core import checks

from mcp_app.conf import conf
from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.functions.docstrings import parse_docstring
from mcp_app.inputs.schema import Schema, tidy_arguments
from mcp_app.inputs.secrets import encrypted_names
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.guards import refusing_writes
from mcp_app.runtime.request import MCPRequest
from mcp_app.views.adapters.base import Adapter
from mcp_app.views.arguments import Argument, Submission, by_name, object_schema, with_blanks

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ViewTool(Tool):
    decides_when_called = True

    adapter: Adapter
    refuses_writes: bool = False  # Even for a caller who may write.

    @property
    def read_only_hint(self) -> bool:
        """Some GETs write. A read-only caller may try any, and is refused at the write."""
        return self.refuses_writes

    @cached_property
    def docstring(self) -> Any:
        return parse_docstring(self.adapter.docstring)

    def get_description(self) -> str:
        if self.description:
            return str(self.description)
        routes = self.adapter.routes
        where = routes[-1].outline if routes else self.name
        return str(self.docstring.description or f"{self.adapter.method} {where}").strip()

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        adapter = self.adapter
        fixed = adapter.options.get("data", {})
        others = [argument for argument in adapter.get_arguments() if argument.name not in fixed]
        arguments = by_name(adapter.get_path_arguments(), others)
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
    def is_misdeclared(self) -> bool:
        """A view whose code we cannot read is left out, since it would fail the whole list."""
        try:
            self.get_input_schema()
        except Exception as error:
            log_failure(logger, f"Reading the arguments of the view {self.name!r}", error)
            return True
        return False

    def is_available(self, request: MCPRequest) -> bool:
        return self.refusal(request) is None

    def refusal(self, request: MCPRequest) -> str | None:
        """Return why a user is not offered the tool, for operators. The view may yet refuse."""
        return "cannot use a broken view" if self.is_misdeclared else self.adapter.refusal(request)

    def check(self) -> Iterable[checks.CheckMessage]:
        yield from super().check()
        if "headers" not in self.adapter.options and (otherwise := self.adapter.credential_hint):
            yield checks.Warning(
                "This view asks for a credential of its own, which no tool call has.",
                hint=f'Pass headers=lambda request: {{"Authorization": ...}}. Or {otherwise}',
                obj=self,
                id="mcp_app.W301",
            )

    def run(self, call: Call) -> Result:
        refusing = refusing_writes("This tool is declared read-only, and its view changes data.")
        try:
            with refusing if self.refuses_writes else nullcontext():
                return self.adapter.run(call, self.read_arguments(call))
        except ToolError as error:
            if len(str(error)) > conf.MAX_RESULT_CHARS:  # As for a formset with many wrong rows.
                text = f"{str(error)[: conf.MAX_RESULT_CHARS - 100]}… Mend these to see the rest."
                raise type(error)(text) from None
            raise

    def read_arguments(self, call: Call) -> Submission:
        adapter, options = self.adapter, self.adapter.options
        # A view says best which of its fields are missing, along with all else that is wrong.
        ours = [
            name
            for name, each in self.arguments.items()
            if each.required and (each.place == "path" or each.name in options.get("params", ()))
        ]
        values = tidy_arguments(self.input_schema | {"required": ours}, call.arguments)
        by_hand = {key for key, _ in adapter.saved_as}
        body = {
            name: each
            for name, each in self.arguments.items()
            if each.place in ("body", "inputs") and (adapter.edits or each.name in by_hand)
        }
        edits = adapter.edits and not adapter.only_adds
        values = with_blanks(values, call.arguments, object_schema(body), edits=edits)
        submission = Submission.of(self.arguments, values)
        for each in submission.given.values():
            # URLs find their way into logs.
            if each.place == "body" and each.name in adapter.query_params and not each.is_secret:
                submission.query[each.name] = submission.body[each.name]
        (submission.body if adapter.has_body else submission.query).update(options.get("data", {}))
        return submission
