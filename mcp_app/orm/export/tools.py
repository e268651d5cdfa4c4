"""The ``export`` argument of the tools that query."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import Any

from django.utils import timezone
from django.utils.text import slugify

from mcp_app.conf import conf
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.downloads import Attachment, LinkOpener, offer
from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs import codec
from mcp_app.inputs.schema import Schema
from mcp_app.orm.base import DataTool
from mcp_app.orm.export.spreadsheets import FORMATS, Rows
from mcp_app.orm.read.pages import ON_ROWS, ON_VALUES

Table = tuple[Sequence[str], Rows]

EXPORT = {"type": "string", "enum": list(FORMATS), "description": "Get a link to all rows"}
NOT_FOR_FILES = ("export", "format", "cursor")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class QueryTool(DataTool):
    # Takes what ``function`` does, and gives the columns and all rows, as Python's values.
    every: Callable[..., Table]

    def run(self, call: Call) -> Result:
        if isinstance(call.peer, LinkOpener):
            return call.peer.deliver(self, call)
        arguments = call.arguments if self.is_tidy(call.arguments) else self.tidy(call.arguments)
        query = {name: each for name, each in arguments.items() if name != "export"}
        if not arguments.get("export"):
            return Result.from_json(self.function(call, **query))
        if query.get("cursor"):
            raise ToolError("An export holds all matching rows. Leave out 'cursor'.")
        return offer_export(call, arguments["export"], partial(self.function, call, **query))

    def download(self, call: Call, form: str) -> Attachment:
        arguments = self.tidy(call.arguments)
        return self.export(call, arguments, form or arguments["export"])

    def export(self, call: Call, arguments: dict[str, Any], form: str) -> Attachment:
        query = {name: each for name, each in arguments.items() if name not in NOT_FOR_FILES}
        return make_file(call, str(query.get("model", "query")), form, self.every(call, **query))


def offer_export(call: Call, form: Any, first_page: Callable[[], bytes]) -> Result:
    format_named(form)
    # So that a query that will fail or mislead says so now, where the model can correct it.
    doubts = ON_VALUES.sub("", ON_ROWS.sub("", codec.decode(first_page()).get("note", "")))
    note = f"Give the user this link. It refuses more than {conf.MAX_EXPORT_ROWS:,} rows."
    return Result.from_data(offer(call) | {"note": f"{doubts.strip()} {note}".lstrip()})


def make_file(call: Call, name: str, form: Any, table: Table) -> Attachment:
    """The file is made whole before it is sent, so that an error cannot pass for its end."""
    (columns, rows), form = table, format_named(form)
    write, content_type = FORMATS[form]
    with ExitStack() as stack:
        write(file := stack.enter_context(TemporaryFile()), columns, within_limits(call, rows))
        file.seek(0)
        stack.pop_all()
    name = f"{slugify(name.replace('.', ' '))}-{timezone.now().astimezone():%Y-%m-%d}.{form}"
    return Attachment(file, name, content_type)


def query_tool(function: Any, every: Any, description: str, properties: Schema) -> QueryTool:
    """As ``tool()``. The first of the properties is required."""
    return QueryTool(
        name=function.__name__,
        function=function,
        source=function,
        every=every,
        description=description,
        properties=properties | {"export": EXPORT},
        required=(next(iter(properties)),),
        read_only=True,
    )


def format_named(text: Any) -> str:
    name = str(text).strip().lower().lstrip(".").replace("excel", "xlsx")
    if name not in FORMATS:
        raise ToolError(f'\'export\' is "csv" or "xlsx", not {quote(text)}.')
    return name


def within_limits(call: Call, rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    for number, row in enumerate(rows):
        if number == conf.MAX_EXPORT_ROWS:
            raise ToolError(f"More than {number:,} rows match. Export them in parts, by a filter.")
        if number % 1000 == 0:
            call.check_cancelled()
        yield row
