"""Arguments and results that pydantic, left to itself, would get wrong."""

import dataclasses
import datetime as dt
import functools
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from django.contrib.auth.models import Group
from django.core.files.base import ContentFile
from django.utils.translation import gettext_lazy
from typing_extensions import TypedDict

from mcp_app import Image, Message, ProtocolError
from mcp_app.inputs import codec


class Line(pydantic.BaseModel):
    kind: Literal["line"]
    price: float = 0
    at: dt.datetime | None = None


class Note(pydantic.BaseModel):
    kind: Literal["note"]


class Public(pydantic.BaseModel):
    name: str


class Private(Public):
    salary: int


@pydantic.dataclasses.dataclass
class Account:
    name: str
    key: str = pydantic.Field(exclude=True)


class Total(TypedDict):
    net_sum: Annotated[int, pydantic.Field(serialization_alias="netSum")]


@dataclasses.dataclass
class Report:
    count: int
    rows: list[dict]


@pytest.fixture
def take(server, mcp_client):
    def take(hint, given):
        seen = []

        @server.add_tool
        def take(value: hint):
            seen.append(value)

        result = mcp_client.call("take", value=given)
        return result.text if result.is_error else seen[0]

    return take


@pytest.fixture
def give(server, mcp_client):
    def give(hint, value):
        @server.add_tool
        def give() -> hint:
            return value

        schema, result = mcp_client.tools()["give"].get("outputSchema"), mcp_client.call("give")
        if not result.is_error:
            jsonschema.validate(result.data, schema or {})
        return None if result.is_error else result.data

    return give


NOON = dt.datetime(2026, 3, 4, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Decimal, "1,234.50", Decimal("1234.50")),
        (Decimal | None, "-1.234,50", Decimal("-1234.50")),
        (int, "1,234,567", 1234567),
        (float | str, "1,234.50", "1,234.50"),
        (dt.date, 20260304, dt.date(2026, 3, 4)),
        (tuple[dt.datetime, int], ["2026-03-04 12:00", 1], (NOON, 1)),
        (dt.datetime | dt.date, "4 March 2026 12:00", NOON),
        (Line | Note, {"kind": "line", "at": "2026-03-04 12:00"}, Line(kind="line", at=NOON)),
    ],
)
def test_a_value_that_has_one_reading_gets_it(take, hint, given, expected):
    assert take(hint, given) == expected


@pytest.mark.parametrize(
    ("hint", "given", "cause"),
    [
        (int, True, "number"),
        (list[float], ["true"], "number"),
        (Group, True, "number"),
        (Decimal, "1,234", "comma"),
        (Decimal, "1e999999999", "too large"),
        (Line, {"kind": "line", "price": "NaN"}, "finite"),
        (Line | Note, {"kind": "line", "prise": 5}, "Did you mean 'price'?"),
        (dt.datetime, 2026, "YYYY-MM-DD"),
        (dt.time, 930, "HH:MM"),
    ],
)
def test_a_value_is_not_guessed_at(take, hint, given, cause):
    assert cause in str(take(hint, given))


def test_a_huge_exponent_is_refused_before_anything_expands_it():
    with pytest.raises(ValueError, match="too large"):
        codec.decode("[1e999999999]")


@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (Public, Private(name="a", salary=1), {"name": "a"}),
        (list[Account], [Account("a", "hunter2")], {"result": [{"name": "a"}]}),
        (Total, {"net_sum": 1}, {"netSum": 1}),
        (Report, Report("3", []), {"count": 3, "rows": []}),
        (list[str], iter(["a", gettext_lazy("Yes"), "b"]), {"result": ["a", "Yes", "b"]}),
        (dict, {"file": ContentFile(b"secret", "a.pdf")}, {"file": "a.pdf"}),
        (float, float("nan"), None),
    ],
)
def test_a_result_holds_what_its_annotation_says(give, hint, value, data):
    assert give(hint, value) == data


def test_an_annotation_without_a_schema_does_not_spoil_the_list(give):
    class Holder(pydantic.BaseModel, arbitrary_types_allowed=True):
        span: range

    assert give(Holder, Holder(span=range(2))) == {"span": [0, 1]}


def test_an_annotation_does_not_get_rows_past_the_policy(server, give):
    server.model(
        Group,
        fields=["name"],
        permission=lambda request: True,
        get_queryset=lambda request: Group.objects.filter(name="mine"),
    )
    Group.objects.bulk_create([Group(name="mine"), Group(name="theirs")])
    rows, shown = Group.objects.values(), [{"name": "mine"}]
    assert give(list[dict], rows) == {"result": shown}
    assert give(dict[str, list[dict]], {"rows": rows}) == {"rows": shown}
    assert give(Report, Report(1, rows)) == {"count": 1, "rows": shown}
    assert give(list[str], rows.values_list("name", flat=True)) == {"result": ["mine"]}


def test_a_generator_is_a_list(server, mcp_client):
    @server.tool
    @server.prompt
    def pages(as_prompt: bool = False):
        yield "One."
        yield Message("Two.", role="assistant") if as_prompt else Image(b"png")

    assert [block["type"] for block in mcp_client.call("pages").content] == ["text", "image"]
    assert [turn["role"] for turn in mcp_client.prompt("pages", as_prompt="true")] == [
        "user",
        "assistant",
    ]


def orders(tenant: str, limit: int = 1):
    """List orders."""
    return [tenant, limit]


def test_what_a_partial_binds_is_not_for_clients_to_change(server, mcp_client):
    server.tool(functools.partial(orders, tenant="ours"))
    assert mcp_client.tools()["orders"]["description"] == "List orders."
    assert mcp_client.call("orders", limit="2").data == {"result": ["ours", 2]}
    assert mcp_client.call("orders", tenant="theirs").is_error


def test_a_decorator_that_is_a_class_keeps_the_hints(server, mcp_client):
    class Counted:
        def __init__(self, function):
            functools.update_wrapper(self, function)

        def __call__(self, **arguments):
            return self.__wrapped__(**arguments)

    server.tool(Counted(orders))
    assert mcp_client.call("orders", tenant=1, limit="2").data == {"result": ["1", 2]}


def test_a_parameter_may_have_an_alias(server, mcp_client):
    @server.tool
    def send(from_: Annotated[str, pydantic.Field(alias="from")]):
        return from_

    assert mcp_client.call("send", {"from": "sales"}).text == "sales"


@pytest.mark.parametrize("uri", ["docs:///etc/passwd", "docs://C:/boot.ini", "file://a/%2Fetc"])
def test_a_path_cannot_be_absolute(server, mcp_client, uri):
    server.resource("docs://{+path}", name="docs")(lambda path: path)
    server.resource("file://a/{path}", name="files")(lambda path: path)
    with pytest.raises(ProtocolError, match="Unknown resource"):
        mcp_client.read(uri)
