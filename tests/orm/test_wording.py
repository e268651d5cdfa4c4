"""Questions as a model words them at the first try."""

import pytest
from django.db import models

from mcp_app.orm.values import read_value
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


def test_a_choice_is_found_without_its_number_or_else_the_choices_are_listed():
    field = models.IntegerField(choices={1: "1. Critical", 2: "2. High"})
    assert read_value(field, "high") == 2
    with pytest.raises(ValueError, match=r"1 \(1. Critical\), 2 \(2. High\)"):
        read_value(field, "urgent")


def test_a_zero_that_may_come_from_spelling_says_so(trade):
    def count(**filter):
        return trade.data("aggregate_records", "customer", filter=filter)

    assert "'name' is matched exactly" in count(name="Acme Ltd")["note"]
    assert "note" not in count(name="Acme")
    assert "note" not in count(id=1)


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


def test_an_empty_page_that_may_come_from_spelling_says_so(trade):
    page = trade.data("query_records", "customer", filter={"name": "Acme Ltd"})
    assert "'name' is matched exactly" in page["note"]
