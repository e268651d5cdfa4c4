"""Text in a filter that is not spelled as it is stored."""

import pytest
from django.db import connection

from mcp_app.orm.read import doubts
from tests.orm.trade import models as m

ignores_case = pytest.mark.skipif(connection.vendor == "mysql", reason="Its collation decides.")


@ignores_case
@pytest.mark.parametrize("tool", ["query_records", "aggregate_records"])
@pytest.mark.parametrize(
    ("model", "filter"),
    [
        ("customer", {"country": "fr"}),
        ("customer", {"not": {"country": "fr"}}),
        ("customer", {"country__in": ["DE", "fr"]}),
        ("customer", {"or": [{"country": "DE"}, {"country": "fr"}]}),
        ("line", {"not": {"order__customer__country__in": ["fr"]}}),
    ],
)
def test_another_letter_case_never_passes_for_an_answer(trade, tool, model, filter):
    assert "is never 'fr', but it can be 'FR'" in trade.error(tool, model, filter=filter)


@ignores_case
def test_a_spelling_that_is_stored_beyond_the_sample_is_not_refused(trade, monkeypatch):
    monkeypatch.setattr(doubts, "SAMPLE_ROWS", 1)
    m.Customer.objects.update(country="FR")
    m.Customer.objects.filter(pk=103).update(country="fr")
    assert trade.keys("customer", {"not": {"country": "fr"}}) == [101, 102]


@pytest.mark.parametrize("tool", ["query_records", "aggregate_records"])
@pytest.mark.parametrize("filter", [{"country": "France"}, {"not": {"country": "us"}}])
def test_an_unknown_value_gets_those_that_the_caller_may_see(trade, tool, filter):
    note = trade.data(tool, "customer", filter=filter)["note"]
    assert note == "'country' is matched exactly. Its values include: 'DE', 'FR'."


def test_many_values_are_not_listed(trade):
    m.Tag.objects.bulk_create(m.Tag(id=200 + number, name=f"t{number}") for number in range(40))
    assert "try 'icontains'" in trade.data("query_records", "tag", filter={"name": "x"})["note"]
    assert "note" not in trade.data("query_records", "tag", filter={"not": {"name": "x"}})


@pytest.mark.parametrize(
    "filter", [{"country": "FR"}, {"not": {"country": "FR"}}, {"country": "DE", "name": "Bolt"}]
)
def test_stored_values_get_no_note_even_if_nothing_matches(trade, filter):
    assert "note" not in trade.data("aggregate_records", "customer", filter=filter)


@pytest.mark.parametrize(
    ("filter", "is_found"),
    [
        ({"name__icontains": "CAFÉ [1"}, True),
        ({"name__istartswith": "éCOLE"}, True),
        ({"name__iendswith": "É [1*]"}, True),
        ({"name__iexact": "école café [1*]"}, True),
        ({"name__iexact": "école"}, False),
        ({"name__istartswith": "CAFÉ"}, False),
        ({"name__icontains": "é*é"}, False),
        ({"name__icontains": "é?ole"}, False),
    ],
)
def test_the_case_of_any_letter_is_ignored(trade, filter, is_found):
    m.Customer.objects.filter(pk=101).update(name="École Café [1*]")
    assert trade.keys("customer", filter) == [101] * is_found


@pytest.mark.parametrize("tool", ["query_records", "aggregate_records"])
def test_conditions_that_no_one_related_row_meets_are_noted(trade, tool):
    both = [{"tags__name": "red"}, {"tags__name": "big"}]
    for filter in {"and": both}, {"not": {"and": both}}, {"or": [{"and": both}, {"id": 102}]}:
        assert '"each"' in trade.data(tool, "product", filter=filter)["note"]
    for filter in {"each": both}, {"not": {"tags__name": "red", "tags__id": 101}}:
        assert "note" not in trade.data(tool, "product", filter=filter)
