"""The tools that write, and the one that reads a file."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from django.db.models import FileField

from mcp_app.conf import conf
from mcp_app.core.components import Tool
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.index import Index
from mcp_app.exceptions import ToolError
from mcp_app.inputs.form_data import read_boolean
from mcp_app.orm.base import KEY, OBJECT, TEXT, DataTool
from mcp_app.orm.fields.output import as_json, encode
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import expand
from mcp_app.orm.policy.scopes import ModelComponent
from mcp_app.orm.read import queries
from mcp_app.orm.resources import ModelResource, overrides
from mcp_app.orm.write import batches, effects, files, undo
from mcp_app.orm.write.consent import Unconfirmed
from mcp_app.orm.write.edits import EXAMPLE
from mcp_app.orm.write.reports import Report
from mcp_app.runtime.request import MCPRequest

CHANGE = """\
Up to 1000 changes, saved all or nothing. Each is {"op": create|update|delete, "model", "pk" or \
"filter", "values", "expect"}.
values: relations by key; children nest, as "lines": [{...}]; a file is {"name", "text" or \
"base64"}.
expect: the values that you read. Give it whenever a new value rests on an old one (count + 1), \
or you may overwrite another's change.
preview saves nothing. Nor does any reply with "confirm": show it to the user, then repeat the \
call with that confirm.
key: any unique text; makes a retry safe."""
CREATE = "Create a record; describe_models marks what to write."
UPDATE = "Change the given fields of a record. A list of keys replaces the present one."
DELETE = "Delete a record, and those that depend on it."
UNDO = "Reverse one of your writes, by the 'change' that it returned."
READ_FILE = "Read the file in a record's field."

SAFETY = {"preview": {"type": "boolean"}, "confirm": TEXT, "key": TEXT}
PK = {"anyOf": KEY["anyOf"]}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WriteTool(DataTool):
    previews = True

    function: Any
    operation: str = ""  # By default any.
    read_only: bool = False
    destructive: bool | None = True

    @property
    def serves(self) -> tuple[str, str]:
        return super().serves if self.operation else ("operation", "")

    def run(self, call: Call) -> Result:
        try:
            return Result.from_json(encode(self.function(call, **self.tidy(call.arguments))))
        except Unconfirmed as preview:
            result = Result.from_json(encode(preview.data))
            # A program that writes one record takes success to mean that it is saved. And only
            # an error undoes what the project's code has done in other databases.
            is_unasked = self.operation and not options_of(self.tidy(call.arguments)).preview
            result.is_error = bool(preview.has_run or is_unasked)
            return result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FileTool(DataTool):
    function: Any

    def condition(self, index: Index) -> Hashable:
        return tuple(models_with_files(index))

    def is_available(self, request: MCPRequest) -> bool:
        return any(map(request.gate.allows, models_with_files(request.gate.index)))

    def run(self, call: Call) -> Result:
        return files.read_file(call, **self.tidy(call.arguments))


@lru_cache(maxsize=64)
def models_with_files(index: Index) -> list[ModelComponent]:
    def has_files(resource: ModelResource) -> bool:
        names = expand(resource.model, resource.fields, resource.exclude)
        return any(
            isinstance(field, FileField)
            and (field.name in names or overrides(resource, "get_fields"))
            for field in resource.model._meta.concrete_fields
        )

    return [c for c in index if isinstance(c, ModelComponent) and has_files(c.resource)]


def options_of(arguments: dict[str, Any]) -> batches.WriteOptions:
    """Take the options out of the arguments."""
    try:
        preview = read_boolean(arguments.pop("preview", False))
    except ValueError as error:
        raise ToolError("Invalid arguments.", fields={"preview": [str(error)]}) from None
    confirm, key = (str(arguments.pop(name, "")) for name in ("confirm", "key"))
    return batches.WriteOptions(preview=preview, confirm=confirm, key=key)


def change_records(call: Call, changes: Any, **options: Any) -> dict[str, Any]:
    changes = [changes] if isinstance(changes, dict) else changes
    if not isinstance(changes, list) or not changes:
        raise ToolError(f"'changes' is a list such as [{EXAMPLE}].")
    places = {f"changes[{index}]": change for index, change in enumerate(changes)}
    return batches.ChangeBatch(call, places, options_of(options)).run(
        lambda _, report: report.as_data()
    )


def change_one(op: str, call: Call, **arguments: Any) -> dict[str, Any]:
    options = options_of(arguments)
    batch = batches.ChangeBatch(call, {"": {"op": op, **arguments}}, options)
    return batch.run(partial(reply_for_one, op))


def reply_for_one(op: str, access: Access, report: Report) -> dict[str, Any]:
    """The record itself, and only if there are any, the others."""
    own = report.effects[0]
    assert own.scope is not None
    room = conf.MAX_RESULT_CHARS // 2
    if op == "delete":
        head = {"model": own.scope.name, "pk": as_json(own.pk)}
    else:
        access = effects.afresh(access)
        (record,) = queries.read_records(access, access.require(own.model), [own.pk]).values()
        head = {"record": shortened(queries.as_dict(record), room)}
    data = report.as_data(but=own if op == "create" else None, room=room)
    return head | {
        name: value
        for name, value in data.items()
        if value or (name == "deleted" and op == "delete")
    }


def shortened(record: dict[str, Any], room: int) -> dict[str, Any]:
    short, length = record, room
    while length and len(encode(short).decode()) > room:
        length //= 2
        short = {name: effects.cut(value, length) for name, value in record.items()}
    return short


def write_tools() -> list[Tool]:
    def tool(name: str, function: Any, description: str, properties: Any, **options: Any) -> Tool:
        required = tuple(name for name in properties if name not in (*SAFETY, "expect"))
        kind = FileTool if function is files.read_file else WriteTool
        options |= {"function": function, "source": getattr(function, "func", function)}
        options |= {"description": description, "properties": properties, "required": required}
        return kind(name=name, **options)

    def one(op: str, description: str, properties: Any, **options: Any) -> Tool:
        text = f"{description} As in change_records."
        properties = {"model": TEXT} | properties | SAFETY
        return tool(
            f"{op}_record", partial(change_one, op), text, properties, operation=op, **options
        )

    changes = {"changes": {"type": "array", "items": OBJECT}} | SAFETY
    file = {"model": TEXT, "pk": PK, "field": TEXT}
    return [
        one("create", CREATE, {"values": OBJECT}, destructive=False),
        one("update", UPDATE, {"pk": PK, "values": OBJECT, "expect": OBJECT}, idempotent=True),
        one("delete", DELETE, {"pk": PK}),
        tool("change_records", change_records, CHANGE, changes),
        tool("undo_change", undo.undo_change, UNDO, {"change": TEXT}),
        tool("read_file", files.read_file, READ_FILE, file, read_only=True),
    ]
