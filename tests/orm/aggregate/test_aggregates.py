import random
from decimal import Decimal

import pytest
from django.db import connection
from django.utils import timezone

from tests.orm.trade import models as m


@pytest.mark.parametrize(
    ("model", "metric", "expected"),
    [
        ("order", "count()", 4),
        ("order", "COUNT(*)", 4),
        ("order", "count(priority)", 2),
        ("order", "count(distinct customer)", 2),
        ("order", "count(referrer__name)", 1),
        ("order", "count(lines)", 5),
        ("order", "sum(total)", "129.70"),
        ("order", "avg(total)", "32.425"),
        ("order", "sum(total) / 3", "43.2333333333333"),
        ("order", "round(sum(total) / 3, 2)", "43.23"),
        ("order", "round(avg(total), 2)", "32.43"),
        ("order", "sum(round(total * 0.125, 2))", "16.21"),
        ("order", "sum(total * (1 - coalesce(priority, 0) / 100))", "127.5120"),
        ("order", "avg(priority)", 1.5),
        ("order", "count(priority) / count()", 0.5),
        ("order", "sum(total) / (count() - 4)", None),
        ("order", "abs(min(total) - max(total))", "99.20"),
        ("order", "-sum(float(total))", -129.7),
        ("order", "max(placed_at)", "2026-04-15T12:00:00Z"),
        ("order", "min(customer__name)", "Acme"),
        ("order", "avg(shipped_at - placed_at)", "P1DT12H00M00S"),
        ("order", "sum(shipped_at - placed_at) / count()", "P0DT18H00M00S"),
        ("order", "sum(shipped_at - placed_at) / 1.5", "P2DT00H00M00S"),
        ("order", "max(placed_at) - max(shipped_at)", "-P2DT00H00M00S"),
        ("order", "sum(total) - sum(payments__amount)", "59.3000"),
        ("line", "sum(quantity * unit_price)", "129.70"),
        ("line", "min(quantity - 5)", -4),
        ("line", "sum(quantity * product__price)", "30.70"),
        ("line", "sum(all product__price)", "20.60"),
        ("tag", "sum(products__price)", "10.30"),
        ("tag", "sum(all products__price)", "20.40"),
        ("product", "count(tags)", 2),
        ("product", "count(stock)", 1),
        ("customer", "sum(profile__staff)", 12),
        ("customer", "sum(orders__lines__quantity)", 6),
    ],
)
def test_metrics(trade, model, metric, expected):
    assert trade.totals(model, metrics={"value": metric}) == [(expected,)]


def test_grouping_having_order_and_top_n(trade):
    assert trade.data(
        "aggregate_records",
        "line",
        group_by=["order__customer__country", "month(order__placed_at)"],
        metrics={"revenue": "sum(quantity * unit_price)", "lines": "count()"},
        having={"revenue__gte": "30.50", "or": [{"lines": 3}, {"revenue": 99.2}]},
        order_by=["lines desc"],
        limit=1,
    ) == {
        "rows": [
            {
                "order__customer__country": "DE",
                "month(order__placed_at)": "2026-03-01",
                "revenue": "30.50",
                "lines": 3,
            }
        ],
        "groups": 2,
    }


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ("day(placed_at)", "2025-12-31"),
        ("week(placed_at)", "2025-12-29"),
        ("quarter(placed_at)", "2025-10-01"),
        ("year(placed_at)", "2025-01-01"),
        ("placed_at__year", 2025),
        ("total", "0.00"),
    ],
)
def test_groups(trade, group, expected):
    assert trade.totals("order", group_by=[group])[0] == (expected, 1)


def test_periods_are_in_the_active_time_zone(trade):
    arguments = {"group_by": ["month(placed_at)"]}
    with timezone.override("Europe/Berlin"):
        if not connection.features.has_zoneinfo_database:
            assert "time zone tables" in trade.error("aggregate_records", "order", **arguments)
            return
        found = trade.totals("order", **arguments)
    assert found == [("2026-01-01", 1), ("2026-03-01", 1), ("2026-04-01", 2)]


def test_several_to_many_relations_do_not_multiply_each_other(trade):
    metrics = {
        "customers": "count()",
        "spend": "sum(orders__total)",
        "units": "sum(orders__lines__quantity)",
        "paid": "sum(orders__payments__amount)",
        "last": "max(orders__shipped_at)",
    }
    assert trade.totals("customer", group_by=["name"], metrics=metrics, order_by=["-spend"]) == [
        ("Bolt", 1, "99.20", 2, "50.0000", "2026-04-17T12:00:00Z"),
        ("Acme", 1, "30.50", 4, "20.4000", "2026-03-02T00:30:00Z"),
        ("Cove", 1, None, None, None, None),
    ]


def test_a_row_counts_once_in_each_group_that_it_reaches(trade):
    metrics = {"orders": "count()", "total": "sum(total)", "units": "sum(lines__quantity)"}
    assert trade.totals("order", group_by=["lines__product__tags__name"], metrics=metrics) == [
        ("big", 2, "30.50", 3),
        ("red", 3, "129.70", 5),
        (None, 2, "99.20", 1),
    ]


def test_a_filter_narrows_the_related_rows_that_are_measured(trade):
    metrics = {"customers": "count()", "spend": "sum(orders__total)"}
    found = trade.totals("customer", filter={"orders__status": "paid"}, metrics=metrics)
    assert found == [(2, "119.60")]


def test_money_is_exact(trade):
    generator = random.Random(1)
    prices = [Decimal(generator.randrange(-(10**9), 10**10)) / 100 for _ in range(2000)]
    lines = [m.Line(200 + n, 104, 101, n % 999, price) for n, price in enumerate(prices)]
    m.Line.objects.bulk_create(lines)
    metrics = {"a": "sum(unit_price)", "b": "sum(quantity * unit_price * 1.19)"}
    gross = sum(line.quantity * line.unit_price * Decimal("1.19") for line in lines)
    found = trade.totals("line", filter={"order": 104}, metrics=metrics)
    assert found == [(f"{sum(prices):.2f}", f"{gross:.4f}")]


def test_a_sum_too_large_to_be_exact_is_never_rounded(trade):
    metrics = {"a": "sum(total * 99999999999999 * 99999999999999)"}
    result = trade.call("aggregate_records", model="trade.order", metrics=metrics)
    exact = 12970 * 99999999999999**2
    assert "too large" in result.text or f"{exact // 100}.{exact % 100}" in result.text


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("line", {"metrics": ["sum(order__total)"]}, "aggregate sum(total) on trade.order"),
        ("order", {"metrics": ["sum(lines__quantity * payments__amount)"]}, "multiply each other"),
        (
            "order",
            {"metrics": ["sum(lines__quantity)"], "filter": {"not": {"lines__product": 101}}},
            "Aggregate trade.line itself",
        ),
        ("order", {"metrics": ["total"]}, "must be inside"),
        ("order", {"metrics": ["sum(max(total))"]}, "cannot hold another"),
        ("order", {"metrics": ["summ(total)"]}, "Did you mean 'sum'?"),
        ("order", {"metrics": ["sum(total); DROP TABLE x"]}, "';' is out of place"),
        ("order", {"metrics": ["sum(status)"]}, "type string"),
        ("order", {"metrics": ["sum(margin)"]}, "no field 'margin'"),
        ("order", {"metrics": ["sum(lines)"]}, "is a relation"),
        ("order", {"group_by": ["month(total)"]}, "takes a date"),
        ("order", {"having": {"cuont__gt": 1}}, "Did you mean 'count'"),
    ],
)
def test_what_would_be_wrong_is_refused_with_the_way_to_ask(trade, model, arguments, message):
    assert message in trade.error("aggregate_records", model, **arguments)


def test_too_many_groups_are_cut_with_the_way_to_go_on(trade, configure):
    configure(MAX_ROWS=3)
    assert "having" in trade.data("aggregate_records", "order", group_by=["id"])["note"]
    assert trade.totals("order", group_by=["id"], having={"id__gt": 103}) == [(104, 1)]


def test_a_metrics_name_is_only_text(trade):
    name = 'x" FROM {0} %s --'
    assert trade.data("aggregate_records", "order", metrics={name: "count()"})["rows"] == [
        {name: 4}
    ]


def test_a_row_with_no_related_rows_adds_no_default_to_their_metric(trade):
    amount = "coalesce(lines__quantity, 0)"
    metrics = [
        f"avg({amount})",
        f"min({amount})",
        f"count({amount})",
        "sum(coalesce(lines__id, 1))",
    ]
    assert trade.totals("order", metrics=metrics) == [(1.2, 1, 5, 515)]
