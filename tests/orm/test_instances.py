"""Models as the arguments and results of a project's own tools."""

import pytest
from django.contrib.auth.models import User
from django.db.models import Count, F, Sum

from tests.orm.trade import models as m

ORDERS = m.Order.objects.order_by("-pk")


@pytest.fixture
def returning(server, trade):
    def call(make):
        server.add_tool(lambda: make(), name="make")
        return trade.call("make")

    return call


def test_an_argument_is_a_key_within_the_scope(server, trade):
    @server.tool
    def margin(order: m.Order, stock: m.Stock | None = None) -> int:
        return order.margin + (stock.units if stock else 0)

    assert trade.call("margin", order="101", stock=[101, "EU"]).data == {"result": 5}
    assert "no trade.order with the key 105" in trade.call("margin", order=105).text


def test_an_instance_shows_as_its_record(trade, returning):
    assert returning(lambda: ORDERS.get(pk=101)).data == trade.rows("order")[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ORDERS.get(pk=105), "not among those that you may see"),
        (lambda: User.objects.first(), "mcp.model(User"),
        (lambda: m.Order(), "not saved"),
        (lambda: ORDERS.values("margin"), "None of the fields"),
    ],
)
def test_what_is_not_exposed_is_not_returned(returning, make, message):
    result = returning(make)
    assert result.is_error
    assert message in result.text


def test_a_queryset_keeps_its_order_and_loses_its_hidden_rows(trade, returning):
    assert returning(lambda: ORDERS[:2]).data["result"] == trade.rows("order")[:1:-1]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: ORDERS.values_list("id", flat=True), [104, 103, 102, 101]),
        (lambda: ORDERS.values("id", "margin", n=F("priority") + 1)[1:2], [{"id": 103, "n": 3}]),
        (lambda: ORDERS.values_list("id", "referrer__name")[2:], [[102, "Bolt"], [101, None]]),
        (
            lambda: ORDERS.values("placed_at__year").annotate(n=Count("pk")).order_by("n"),
            [{"placed_at__year": 2025, "n": 1}, {"placed_at__year": 2026, "n": 3}],
        ),
        (lambda: ORDERS.values_list("id", "placed_at__month")[:2], [[104, 12], [103, 4]]),
        (
            lambda: (
                m.Line.objects.values("product__name").annotate(n=Sum("quantity")).order_by("n")
            ),
            [{"product__name": "Bell", "n": 2}, {"product__name": "Anvil", "n": 3}],
        ),
    ],
)
def test_values_follow_the_same_policy(returning, make, expected):
    assert returning(make).data["result"] == expected


def test_too_many_rows_are_refused_rather_than_cut(returning, configure):
    configure(MAX_ROWS=3)
    assert "more than 3 rows" in returning(ORDERS.all).text


def test_a_hidden_field_cannot_pass_for_a_part_of_a_date(server, rep, rows):
    server.model(m.Remark, fields=["id", "sample"])
    server.model(m.Sample, fields=["id"])
    server.add_tool(lambda: m.Remark.objects.values("sample__day"), name="days")
    assert "None of the fields" in rep.call("days").text
