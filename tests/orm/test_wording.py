"""Questions as a model words them at the first try."""

from itertools import permutations

import pytest
from django.db import connection, models
from django.test.utils import CaptureQueriesContext

from mcp_app.orm.fields.values import read_value
from mcp_app.orm.policy.access import unknown_field
from tests.orm.trade import models as m


@pytest.mark.parametrize(
    ("model", "filter", "keys"),
    [
        ("order", {"shipped_at__gt": {"field": "placed_at"}}, [101, 103]),
        ("order", {"not": {"shipped_at__gt": {"field": "placed_at"}}}, [102, 104]),
        ("order", {"placed_at__day": {"field": "priority"}}, [101]),
        ("order", {"lines__unit_price": {"field": "total"}}, [102]),
        ("order", {"lines__quantity__gt": {"field": "lines__unit_price"}}, [101, 103]),
        ("order", {"lines__product__name__lt": {"field": "customer__name"}}, [103]),
        # The product of line 104 is hidden, so its price is not there to compare with.
        ("line", {"unit_price": {"field": "product__price"}}, [101, 102, 103, 105]),
    ],
)
def test_a_field_is_compared_with_another(trade, model, filter, keys):
    assert trade.keys(model, filter, order_by=["id"]) == keys
    assert trade.totals(model, filter=filter) == [(len(keys),)]


def test_a_metric_is_compared_with_another(trade):
    metrics = {"units": "sum(quantity)", "price": "sum(unit_price)"}
    having = {"units__gt": {"field": "price"}}
    found = trade.totals("line", group_by=["product"], metrics=metrics, having=having)
    assert found == [(102, 2, "0.40")]


@pytest.mark.parametrize(
    ("filter", "words"),
    [
        ({"total__gt": {"field": "margin"}}, "has no field 'margin'"),
        ({"total__gt": {"field": 5}}, "has no field '5'"),
        ({"total__gt": {"field": "placed_at"}}, "must be of one type"),
        ({"total__in": {"field": "priority"}}, "lookup one of exact"),
        ({"total": {"field": "lines__unit_price"}}, "Swap the two sides"),
        ({"shipped_at__gt": "placed_at"}, 'give {"field"'),
        ({"total__gt": {"F": "priority"}}, 'give {"field"'),
        ({"customer": "Acme"}, "'customer__<field>'"),
    ],
)
def test_a_wrong_comparison_says_how_to_ask(trade, filter, words):
    assert words in trade.error("query_records", "order", filter=filter)


def test_a_name_written_for_a_key_says_where_keys_are_found(trade):
    error = trade.error("update_record", "order", pk=101, values={"customer": "Bolt"})
    assert "key, which query_records finds" in error


def test_the_unit_of_a_duration_is_never_guessed():
    assert read_value(models.DurationField(), "90 minutes").total_seconds() == 5400
    with pytest.raises(ValueError, match="ambiguous"):
        read_value(models.DurationField(), "1:30")


def test_a_choice_is_found_without_its_number_or_else_the_choices_are_listed():
    field = models.IntegerField(choices={1: "1. Critical", 2: "2. High"})
    assert read_value(field, "high") == 2
    with pytest.raises(ValueError, match=r"1 \(1. Critical\), 2 \(2. High\)"):
        read_value(field, "urgent")


@pytest.mark.parametrize("declared", ["user", "user_set"])
@pytest.mark.parametrize("asked", ["user", "user_set"])
def test_a_reverse_relation_has_both_of_djangos_names(server, rep, user, declared, asked):
    group = user.groups.create(name="Sales")
    server.model(type(user), fields=["id"], permission=lambda request: True)
    server.model(type(group), fields=["name", declared], permission=lambda request: True)
    found = rep.call("query_records", model="auth.group", filter={asked: user.pk}, fields=["name"])
    assert found.data["rows"] == [{"name": "Sales"}]


def test_the_index_gives_a_whole_sentence(server, rep):
    server.model(m.Tag, fields=["id"], description="A word, e.g. red, that\nsorts goods. Any word.")
    (entry,) = rep.call("describe_models").data["models"]
    assert entry["description"] == "A word, e.g. red, that sorts goods."


@pytest.mark.parametrize(
    ("group_by", "totals"),
    [
        # The referrer of order 101 is hidden, so it counts under its customer.
        (["coalesce(referrer__name, customer__name)"], [("Acme", "20.40"), ("Bolt", "109.30")]),
        ("coalesce(referrer, customer)", [(102, "109.30"), (104, "20.40")]),
        (
            ["coalesce(lines__product__tags__name, status)"],
            [("big", "30.50"), ("paid", "99.20"), ("red", "129.70"), ("void", "0.00")],
        ),
    ],
)
def test_rows_are_grouped_by_the_first_field_that_is_not_null(trade, group_by, totals):
    assert trade.totals("order", group_by=group_by, metrics=["sum(total)"]) == totals


def test_fields_of_different_types_are_not_one_group(trade):
    error = trade.error("aggregate_records", "order", group_by=["coalesce(priority, status)"])
    assert "fields of one type" in error


def test_the_groups_that_pass_are_counted_whatever_the_limit(trade):
    question = {"group_by": ["order"], "having": {"count__gte": 2}, "limit": 1}
    result = trade.data("aggregate_records", "line", **question)
    assert result == {"rows": [{"order": 101, "count": 2}], "groups": 2}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="The others keep statistics.")
def test_related_rows_are_reached_by_their_link_and_not_by_another_index(server, rep):
    server.model(m.Product, fields=["id", "lines"])
    server.model(m.Order, fields=["id", "lines"])
    server.model(m.Line, fields="__all__")
    for model, other in permutations(["product", "order"]):
        with CaptureQueriesContext(connection) as queries:
            rep.totals(model, filter={f"lines__{other}": 1})
        (sql,) = [query["sql"] for query in queries if "trade_line" in query["sql"]]
        plan = str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall())
        assert f"({model}_id=?)" in plan


def test_a_table_that_is_switched_is_not_read_from_before(server, rep, monkeypatch):
    server.model(m.Tag, fields=["id"])
    m.Tag.objects.create(name="red")
    assert rep.totals("tag") == [(1,)]
    monkeypatch.setattr(m.Tag._meta, "db_table", m.Region._meta.db_table)
    assert rep.totals("tag") == [(0,)]


def test_a_list_of_fields_in_an_error_is_cut():
    assert len(str(unknown_field("a.b", "q", [f"{n:060}" for n in range(500)]))) < 24_000
