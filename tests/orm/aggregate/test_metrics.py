"""A project's own metrics, and the way to what an aggregate cannot do."""

from datetime import timedelta

import pytest

from mcp_app.orm.checks import check_metrics
from mcp_app.orm.resources import ModelResource
from tests.orm.conftest import at
from tests.orm.trade import models as m

METRICS = {
    "revenue": "sum(quantity * unit_price)",
    "quantity": "sum(quantity)",
    "price": "round(revenue / quantity, 2)",
    "listed": "sum(quantity * product__price)",
}


@pytest.fixture
def lines(server, rep, rows):
    server.model(m.Line, fields="__all__", metrics=METRICS)
    server.model(m.Product, fields=["id", "price"])
    return rep


def described(client):
    return client.call("describe_models", models=["line"]).data["models"][0]["metrics"]


def test_a_metric_is_used_by_name(lines):
    assert described(lines) == METRICS
    assert lines.totals("line", metrics=["Revenue", "price", "max(quantity)"]) == [
        ("629.70", "11.24", 50)
    ]
    result = lines.totals(
        "line",
        group_by=["order"],
        metrics={"revenue": "revenue", "each": "revenue / count()"},
        having={"revenue__gt": 50},
        order_by=["-revenue"],
    )
    assert result == [(105, "500.00", "500.00"), (103, "99.20", "49.60")]
    assert "revenue, quantity" in lines.error("aggregate_records", "line", metrics=["turnover"])


def test_a_metric_of_hidden_fields_is_unknown(lines, revoke):
    revoke("view_product")
    assert "listed" not in described(lines)
    assert "product" not in lines.error("aggregate_records", "line", metrics=["listed"])


@pytest.mark.parametrize(
    "metrics",
    [["sum(id)"], {"a b": "count()"}, {"a": "median(id)"}, {"a": "a"}, {"a": "sum(quantity)"}],
)
def test_a_wrong_metric_is_found_by_a_check(metrics):
    resource = ModelResource(m.Line)
    resource.fields, resource.metrics = ["id"], metrics
    assert [code for code, *_ in check_metrics(resource)] == ["E111"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"metrics": ["median(total)"]},
        {"metrics": ["sum(case when status = 'paid' then total end)"]},
        {"metrics": ["sum(total) over (order by placed_at)"]},
        {"metrics": ["sum(total) / sum(sum(total))"]},
        {"group_by": ["case when total > 5 then 1 end"]},
        {"group_by": ["ntile(4)"]},
    ],
)
def test_a_refusal_points_at_sql(trade, arguments):
    assert "query_sql" in trade.error("aggregate_records", "order", **arguments)


def test_a_week_is_one_group_whatever_the_time_of_day(trade):
    monday = at("2025-03-03T09:00")
    m.Order.objects.bulk_create(
        m.Order(200 + n, 101, placed_at=monday + timedelta(days=2 * n, hours=n)) for n in range(5)
    )
    weeks = trade.totals("order", group_by=["week(placed_at)"], filter={"id__gte": 200})
    assert weeks == [("2025-03-03", 4), ("2025-03-10", 1)]
