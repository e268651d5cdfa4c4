import asyncio
import dataclasses
import datetime as dt
import enum
import logging
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import mcp_types
import pydantic
import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.base import ContentFile
from django.http import Http404, HttpRequest
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy

from mcp_app import Audio, Context, File, Image, Link, Message, ProtocolError, ToolError
from mcp_app.core.aliases import alias
from mcp_app.functions import make_resource
from mcp_app.testing import Client


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Address(pydantic.BaseModel):
    city: str
    since: dt.date | None = None


@dataclasses.dataclass
class Quote:
    price: Decimal
    label: str


def test_decorators_return_the_function(server):
    def function():
        pass

    for decorator in (
        server.tool,
        server.tool(name="other"),
        server.prompt,
        server.resource("a:b"),
    ):
        assert decorator(function) is function


def test_schema_and_description_come_from_hints_and_docstring(server, mcp_client):
    @server.tool(read_only=True, title="Ship")
    def ship(to: Address, ctx: Context, request: HttpRequest, price: Decimal, json: int = 2) -> int:
        """Ship a parcel.

        Args:
            price: What it is worth.
        """

    tool = mcp_client.tools()["ship"]
    schema = tool["inputSchema"]
    assert tool["description"] == "Ship a parcel."
    assert tool["annotations"] == {"readOnlyHint": True}
    assert list(schema["properties"]) == ["to", "price", "json"]
    assert schema["required"] == ["to", "price"]
    assert schema["properties"]["price"]["description"] == "What it is worth."
    assert schema["properties"]["to"]["properties"]["city"] == {"type": "string"}
    assert "$ref" not in str(tool) and "(?" not in str(tool)
    assert tool["outputSchema"]["properties"] == {"result": {"type": "integer"}}


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (int, "5", 5),
        (list[int], "[1,2]", [1, 2]),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (str, "1e3", "1e3"),
        (str, "[1]", "[1]"),
        (str, 12345, "12345"),
        (str, "", ""),
        (bool, "True", True),
        (Size, " LARGE", Size.LARGE),
        (Literal["a", "B"], "b", "B"),
        (Literal[1, 2], "2", 2),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
        (dt.date, "4 March 2026", dt.date(2026, 3, 4)),
        (dt.date | None, "25/12/2026", dt.date(2026, 12, 25)),
        (dt.datetime, "2026-03-04 10:00", dt.datetime(2026, 3, 4, 10, tzinfo=dt.UTC)),
        (Address, '{"City": "Bern", "since": ""}', Address(city="Bern")),
        (int | None, None, None),
        (int | None, "null", None),
        (int, None, "default"),
        (int, "", "default"),
        (Size, "", "default"),
        (dt.date, "", "default"),
    ],
)
def test_arguments_are_read_as_they_were_meant(server, mcp_client, hint, given, expected):
    seen = []

    @server.tool
    def take(value: hint = "default"):
        seen.append(value)

    assert not mcp_client.call("take", value=given).is_error
    assert seen == [expected] and type(seen[0]) is type(expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, ["count", "required"]),
        ({"count": "many"}, ["count", "integer", "'many'"]),
        ({"count": 0}, ["count", "greater than 0"]),
        ({"count": 1, "dya": "2026-01-01"}, ["dya", "Did you mean 'day'?"]),
        ({"count": 1, "day": "03/04/2026"}, ["day", "ambiguous", "YYYY-MM-DD"]),
    ],
)
def test_bad_arguments_name_the_cause(server, mcp_client, arguments, words):
    @server.tool
    def take(count: Annotated[int, pydantic.Field(gt=0)], day: dt.date | None = None):
        raise AssertionError

    result = mcp_client.call("take", arguments)
    assert result.is_error
    assert all(word in result.text for word in words), result.text


def test_a_field_may_be_the_default(server, mcp_client):
    @server.tool
    def take(count: int = pydantic.Field(3, le=5, description="How many.")) -> int:
        return count

    assert mcp_client.call("take").data == {"result": 3}
    assert mcp_client.call("take", count=6).is_error


def test_a_raw_schema_is_served_untouched_and_enforced(server, mcp_client):
    schema = {
        "type": "object",
        "$defs": {"n": {"type": "integer", "title": "N"}},
        "properties": {"n": {"$ref": "#/$defs/n"}},
    }
    server.tool(lambda **given: given, name="raw", input_schema=schema)
    assert mcp_client.tools()["raw"]["inputSchema"] == schema
    assert mcp_client.call("raw", n=1).data == {"n": 1}
    assert "integer" in mcp_client.call("raw", n="x").text


@pytest.mark.parametrize(
    ("hint", "value", "data", "text"),
    [
        (Decimal, Decimal("12.50"), {"result": "12.50"}, "12.50"),
        (float, Decimal("12.5"), {"result": 12.5}, "12.5"),
        (str, gettext_lazy("Yes"), {"result": "Yes"}, "Yes"),
        (str, mark_safe('a "b"'), {"result": 'a "b"'}, 'a "b"'),
        (list[dt.date], [dt.date(2026, 1, 2)], {"result": ["2026-01-02"]}, '["2026-01-02"]'),
        (uuid.UUID, uuid.UUID(int=1), {"result": str(uuid.UUID(int=1))}, str(uuid.UUID(int=1))),
        (Quote, Quote(Decimal("1.0"), gettext_lazy("No")), {"price": "1.0", "label": "No"}, None),
        (Address, Address(city="Bern"), {"city": "Bern", "since": None}, None),
        (dict | None, {"a": 1}, {"result": {"a": 1}}, '{"a":1}'),
        (int | None, None, {"result": None}, "null"),
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_results_fit_their_output_schema(server, mcp_client, hint, value, data, text, is_async):
    def give() -> hint:
        return value

    async def give_later() -> hint:
        await asyncio.sleep(0)
        return value

    server.tool(give_later if is_async else give, name="give")
    result = mcp_client.call("give")
    assert result.data == data
    assert text in (None, result.text)
    jsonschema.validate(result.data, mcp_client.tools()["give"]["outputSchema"])


def test_every_kind_of_content_reaches_new_and_old_clients(server, user):
    @server.tool
    def everything():
        return [
            "text",
            Image(b"png"),
            Audio(b"wav"),
            File("a,b", "rows.csv"),
            ContentFile(b"%PDF", "invoice.pdf"),
            Link("notes://1"),
            mcp_types.TextContent(type="text", text="typed"),
        ]

    new = Client(user, server=server).call("everything").content
    old = Client(user, server=server, revision="2024-11-05").call("everything").content
    assert (
        " ".join(b["type"] for b in new) == "text image audio resource resource resource_link text"
    )
    assert " ".join(b["type"] for b in old) == "text image resource resource resource text text"
    assert new[1] == {"type": "image", "data": "cG5n", "mimeType": "image/png"}
    assert new[3]["resource"] == {"uri": "file:///rows.csv", "mimeType": "text/csv", "text": "a,b"}
    assert new[4]["resource"]["mimeType"] == "application/pdf"


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ToolError("Out of stock."), "Out of stock."),
        (ValidationError({"qty": ["Too many."]}), "Not valid.\n- qty: Too many."),
        (ValidationError("Too late."), "Too late."),
        (PermissionDenied("Managers only."), "Permission denied. Managers only."),
        (Http404("No such order."), "Not found. No such order."),
    ],
)
def test_expected_errors_are_useful(server, mcp_client, error, text):
    @server.tool
    def fail():
        raise error

    result = mcp_client.call("fail")
    assert (result.is_error, result.text) == (True, text)


def test_other_exceptions_reach_the_log_and_not_the_client(server, mcp_client, caplog):
    @server.tool
    def crash():
        raise RuntimeError("=".join(["password", "hunter2"])) from KeyError("hunter3")

    with caplog.at_level(logging.DEBUG):
        result = mcp_client.call("crash")
    assert result.is_error and "hunter" not in result.text
    assert "hunter3" in caplog.text and "password=[redacted]" in caplog.text
    assert result.text.rpartition("reference ")[2][:8] in caplog.text
    assert "RuntimeError" in caplog.text and "test_functions.py" in caplog.text


def test_a_result_over_the_limit_is_refused(server, mcp_client, configure):
    configure(MAX_RESULT_BYTES=100)
    server.tool(lambda: "x" * 101, name="big")
    assert "over the limit of 100" in mcp_client.call("big").text


def test_resources_fixed_and_templated(server, mcp_client):
    server.resource("notes://{name}/{+path}{?page}", name="note")(
        lambda name, path, page="1": {"name": name, "path": path, "page": page}
    )
    server.resource("notes://a/b", name="fixed", mime_type="text/markdown")(lambda: "# Fixed")
    assert list(mcp_client.resources()) == ["notes://a/b", "notes://{name}/{+path}{?page}"]
    assert mcp_client.read("notes://a/b").content == [
        {"uri": "notes://a/b", "mimeType": "text/markdown", "text": "# Fixed"}
    ]
    assert (
        mcp_client.read("notes://a%20b/c/d?page=2").text == '{"name":"a b","path":"c/d","page":"2"}'
    )
    with pytest.raises(ProtocolError, match="Unknown resource"):
        mcp_client.read("notes://a")


def test_prompts_take_typed_arguments_and_complete_them(server, mcp_client):
    @server.prompt(completions={"topic": ["Sales", "Stock"]})
    async def review(size: Size, count: int = 1, topic: str = ""):
        """Review things."""
        return [f"{count + 1} {size.value}", Message("Gladly.", role="assistant")]

    assert mcp_client.prompts()["review"]["arguments"][0] == {"name": "size", "required": True}
    assert mcp_client.prompt("review", size="small", count="2") == [
        {"role": "user", "content": {"type": "text", "text": "3 small"}},
        {"role": "assistant", "content": {"type": "text", "text": "Gladly."}},
    ]
    assert mcp_client.complete("review", "size", "L") == ["large"]
    assert mcp_client.complete("review", "topic", "st") == ["Stock"]
    with pytest.raises(ProtocolError, match="size"):
        mcp_client.prompt("review")


def test_a_declaration_that_cannot_work_is_refused_at_once(server):
    with pytest.raises(TypeError, match="for tools and prompts"):
        alias(make_resource("notes://all", lambda: ""), description="Reworded.")
    with pytest.raises(TypeError, match='"resource"'):
        server.offer_as_tools("resources")


def test_a_sphinx_role_does_not_end_a_description(server, mcp_client):
    @server.tool
    def total():
        """Add up each
        :class:`Order` of the day.
        """

    assert "`Order` of the day." in mcp_client.tools()["total"]["description"]
