"""Saved queries as tools."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from django.db import models
from django.utils.translation import gettext as _

from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.downloads import Attachment, LinkOpener
from mcp_app.inputs.schema import Schema, invalid_arguments, tidy_arguments
from mcp_app.models.queries import SavedQuery
from mcp_app.orm.export.tools import EXPORT, make_file, offer_export
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import read_value
from mcp_app.orm.sql import tools
from mcp_app.runtime import tenants
from mcp_app.runtime.request import MCPRequest

LINE = re.compile(r"([A-Za-z_]\w*) *: *(\w+) *(?:= *(.*?))? *(?: # *(.*))?", re.ASCII)
TYPES: dict[str, tuple[Any, Schema]] = {
    "string": (models.TextField(), {"type": "string"}),
    "integer": (models.BigIntegerField(), {"type": "integer"}),
    "decimal": (models.DecimalField(), {"anyOf": [{"type": "number"}, {"type": "string"}]}),
    "boolean": (models.BooleanField(), {"type": "boolean"}),
    "date": (models.DateField(), {"type": "string", "format": "date"}),
    "datetime": (models.DateTimeField(), {"type": "string", "format": "date-time"}),
}


@dataclass(frozen=True)
class QueryParameter:
    kind: str
    default: str | None  # As it was written.
    description: str

    def read(self, given: Any) -> Any:
        if given is None and self.default not in (None, "null"):
            given = str(self.default).strip("'\"")
        return read_value(TYPES[self.kind][0], given)

    @property
    def schema(self) -> Schema:
        details = {"description": self.description, "default": as_json(self.read(None))}
        return TYPES[self.kind][1] | {k: v for k, v in details.items() if v not in (None, "")}


def read_parameters(text: str) -> dict[str, QueryParameter]:
    """Raise ``ValueError`` for a line that is wrong."""
    parameters = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        found = LINE.fullmatch(line[:1000])
        if not found or found[2].lower() not in TYPES or found[1] in parameters:
            message = _("“%(line)s” must be a new name, a colon and one of: %(types)s.")
            raise ValueError(message % {"line": line, "types": ", ".join(TYPES)})
        parameters[found[1]] = QueryParameter(found[2].lower(), found[3], found[4] or "")
        parameters[found[1]].read(None)
    return parameters


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SavedTool(Tool):
    sql: str
    parameters: Mapping[str, QueryParameter]
    reads: Sequence[str]
    read_only: bool = True
    open_world: bool | None = False

    def get_input_schema(self) -> Schema:
        properties = {name: parameter.schema for name, parameter in self.parameters.items()}
        required = [name for name, each in self.parameters.items() if each.default is None]
        properties.setdefault("export", EXPORT)
        return {"type": "object", "properties": properties, "required": required}

    def is_available(self, request: MCPRequest) -> bool:
        return all(request.gate.get("model", label) for label in self.reads)

    def run(self, call: Call) -> Result:
        if isinstance(call.peer, LinkOpener):
            return call.peer.deliver(self, call)
        values, export = self.read(call)
        page = partial(tools.run, call, self.sql, values)
        return offer_export(call, export, page) if export else Result.from_json(page())

    def download(self, call: Call, form: str) -> Attachment:
        values, export = self.read(call)
        return make_file(call, self.name, form or export, tools.every_row(call, self.sql, values))

    def read(self, call: Call) -> tuple[dict[str, Any], Any]:
        """Return the parameters' values, and ``export`` unless that is one of them."""
        given, values = tidy_arguments(self.input_schema, call.arguments), {}
        for name, parameter in self.parameters.items():
            try:
                values[name] = parameter.read(given.pop(name, None))
            except ValueError as error:
                raise invalid_arguments({name: [str(error)]}) from None
        return values, given.get("export")


@lru_cache(maxsize=256)
def load(server: str, tenant: str, version: str) -> Sequence[Tool]:
    return [
        SavedTool(
            name=query.name,
            description=query.description,
            sql=query.sql,
            parameters=read_parameters(query.parameters),
            reads=query.reads,
        )
        for query in SavedQuery.objects.filter(server=server).order_by("name")
    ]


def saved_queries(server: str, request: MCPRequest) -> Iterable[Tool]:
    version = request.gate.switches.get(server, SavedQuery.VERSION).description
    return load(server, tenants.current().name, version) if version else ()
