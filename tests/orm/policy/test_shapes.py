"""SQL that is kept by its shape is what Django compiles."""

import random

import pytest
from django.db import connections
from django.db.models import F, Q

from mcp_app.orm.policy import sources
from mcp_app.orm.policy.shapes import shape_of
from tests.orm.conftest import at
from tests.orm.trade import models as m


def condition(chance):
    number = chance.choice([1, 2, 3, 2**40, 2**70, -1])
    customers = m.Customer.objects.filter(chance.choice([Q(rep=number), ~Q(score__gt=number)]))
    lookups = [
        {"priority": number},
        {"priority__lte": number},
        {"margin__in": chance.sample([1, 1, 2, None, 3], chance.randrange(4))},
        {"status": chance.choice(["new", "paid", ""])},
        {"placed_at__gt": at(f"202{chance.randrange(9)}-01-01")},
        {"referrer__isnull": chance.random() < 0.5},
        {"referrer__rep": number},
        {"lines__product__is_secret": chance.random() < 0.5},
        {"customer__in": customers},
        {"customer__in": customers.values(chance.choice(["pk", "score"]))},
        {"customer__in": customers.distinct()},
        {"priority": F("margin")},
    ]
    return Q(**chance.choice(lookups), _negated=chance.random() < 0.2)


@pytest.mark.django_db
def test_a_known_table_is_the_compiled_one(monkeypatch):
    monkeypatch.setattr(sources, "tables", {})
    chance, connection, shaped = random.Random(5), connections["default"], 0
    for _ in range(1000):
        first, second = condition(chance), condition(chance)
        rows = m.Order.objects.filter(chance.choice([first, first, first | second, first & second]))
        arguments = (rows.query, connection, chance.random() < 0.5)
        (text, params), expected = sources.known_table(*arguments), sources.plain_table(*arguments)
        assert (text, list(params)) == (expected[0], list(expected[1]))
        shaped += shape_of(rows.query, connection) is not None
    assert shaped > 1.5 * len(sources.tables) > 100


def test_a_projects_own_field_has_no_shape():
    assert shape_of(m.Coupon.objects.filter(memo="x").query, connections["default"]) is None
