import json
import re

import pytest
from django.contrib.auth.models import User

from mcp_app import Server, ToolError
from mcp_app.models import Switch
from mcp_app.orm.charts.drawing import plan_chart
from mcp_app.testing import Client
from tests.orm.trade.models import Sample

server = Server("charts")
server.model(User, fields=["id", "username", "is_staff"])

NAME = "</script><img src=x>$js"
BY_NAME = {"model": "auth.user", "group_by": ["username"], "order_by": ["username"]}
COLUMNS = ["year", "region", "sales", "orders"]
ROWS = [[2025, "North", "1.50", 2], [2025, "South", "-2.00", None], [2026, "North", "3.00", 1]]


@pytest.fixture
def caller(admin_user):
    User.objects.create(username=NAME)
    return Client(admin_user, server=server)


def test_the_app_and_the_link_are_one_page_and_data_stays_text(caller, client):
    data = caller.call("show_chart", BY_NAME, type="Pie").data
    (app,) = caller.read(caller.tools()["show_chart"]["_meta"]["ui"]["resourceUri"]).content
    response = client.get(data["url"])
    page = response.getvalue().decode()

    assert data["rows"] == [[NAME, 1], ["admin", 1]]
    assert data["chart"] == {"type": "pie", "title": "", "x": "username", "y": ["count"]}
    assert app["mimeType"] == "text/html;profile=mcp-app"
    embedded = re.search(r'application/json">(.*?)</script>', page)[1]
    assert json.loads(embedded)["rows"] == data["rows"]
    assert page.replace(embedded, "null") == app["text"]
    assert "default-src 'none'" in response["Content-Security-Policy"]
    assert NAME in client.get(data["url"], {"as": "csv"}).getvalue().decode()


@pytest.mark.parametrize(
    ("masked", "query", "labels"),
    [
        ([], {"group_by": ["level"]}, {"level": {"2": "High"}}),
        ([], {"fields": ["id", "level"], "type": "table"}, {"level": {"2": "High"}}),
        ([], {"fields": ["id", "level"]}, None),
        ([], {"metrics": {"level": "count() * 2"}, "type": "table"}, None),
        (["level"], {"group_by": ["level"]}, None),
    ],
)
def test_choices_are_drawn_by_their_labels(admin_user, masked, query, labels):
    (own := Server("labels")).model(Sample, fields=["id", "level"], masked_fields=masked)
    Sample.objects.create(level=2)
    data = Client(admin_user, server=own).call("show_chart", query, model="trade.sample").data
    assert data["chart"].get("labels") == labels


def test_a_chart_needs_the_tool_of_its_query(caller, client):
    url = caller.call("show_chart", BY_NAME).data["url"]
    Switch.objects.create(server="charts", key="tool:aggregate_records", enabled=False)

    assert "needs the tool aggregate_records" in caller.call("show_chart", BY_NAME).text
    assert client.get(url).status_code == client.get(url, {"as": "csv"}).status_code == 400
    assert not caller.call("show_chart", model="auth.user", type="table").is_error


def test_a_large_chart_fits_in_a_result_and_says_that_it_is_cut(caller):
    User.objects.bulk_create(User(username=f"{n:040}") for n in range(900))
    result = caller.call("show_chart", BY_NAME)
    assert 20_000 < len(result.text) <= 24_000
    assert len(result.data["rows"]) < 900 and result.data["note"]


@pytest.mark.parametrize(
    ("options", "planned"),
    [
        ({"y": ["Sales "]}, {"x": "year", "y": ["sales"], "series": "region"}),
        ({"x": "region", "y": ["orders"]}, {"x": "region", "y": ["orders"], "series": "year"}),
    ],
)
def test_a_second_column_of_labels_becomes_the_series(options, planned):
    assert plan_chart(COLUMNS, ROWS, **options) == {"type": "bar", "title": "", **planned}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give 'y' as one of sales, orders"),
        ({"y": ["sale"]}, "Did you mean 'sales'"),
        ({"y": ["region"]}, "This query has: sales, orders"),
        ({"type": "pie", "x": "region", "y": ["sales"]}, "negative"),
        ({"type": "line", "series": "year", "x": "year", "y": ["sales"]}, "hide another"),
        ({"type": "radar"}, "bar, line, pie, table"),
    ],
)
def test_a_chart_that_would_mislead_is_refused(options, message):
    with pytest.raises(ToolError, match=message):
        plan_chart(COLUMNS, ROWS, **options)


@pytest.mark.parametrize(
    "query",
    [
        BY_NAME,
        {"model": "auth.user", "fields": ["username", "id"]},
        {"model": "auth.user", "fields": ["username", "id"], "limit": 50},
        {"sql": "SELECT username, id FROM auth_user"},
    ],
)
def test_part_of_the_rows_never_passes_for_all(caller, settings, query):
    settings.MCP = settings.MCP | {"MAX_ROWS": 1}
    note = caller.call("show_chart", query).data["note"]
    assert note == "Only the first 1 rows are shown. The download has them all."
    assert "shares would be wrong" in caller.call("show_chart", query, type="pie").text
    assert "note" not in caller.call("show_chart", model="auth.user", limit=1, type="table").data
