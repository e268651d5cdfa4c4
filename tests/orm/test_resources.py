import json

import pytest
from django.db import transaction
from django.db.models.deletion import Collector

from mcp_app import ProtocolError
from tests.orm.trade import models as m

ORDERS = "django://trade/order"
PRODUCT = "django://trade/product/102"


def test_a_row_and_the_collection_can_be_read(trade):
    assert json.loads(trade.read(f"{ORDERS}/101").text) == trade.rows("order")[0]
    collection = json.loads(trade.read(ORDERS).text)
    assert collection["rows"] == trade.rows("order")
    assert collection["fields"]["total"]["type"] == "decimal"


@pytest.mark.parametrize("key", ["105", "999", "abc", "9" * 30, "%00"])
def test_hidden_missing_and_malformed_keys_are_not_found(trade, key):
    with pytest.raises(ProtocolError) as raised:
        trade.read(f"{ORDERS}/{key}")
    assert raised.value.code != -32603


def test_only_visible_keys_are_completed(trade):
    assert trade.complete(f"{ORDERS}/{{pk}}", "pk", "10") == ["101", "102", "103", "104"]
    assert trade.complete(f"{ORDERS}/{{pk}}", "pk", "105") == []
    assert trade.complete("django://trade/region/{pk}", "pk", "e") == ["EU"]


def test_a_key_that_is_no_field_is_neither_completed_nor_shown(server, rep, rows):
    server.model(m.Region, fields=["name"])
    assert rep.complete("django://trade/region/{pk}", "pk") == []
    assert "no field 'pk'" in rep.error("query_records", "region", fields=["pk"])


def change(pk, **values):
    order = m.Order.objects.get(pk=pk)
    vars(order).update(values)
    order.save()


def undone():
    with transaction.atomic():
        change(101, total=1)
        transaction.set_rollback(True)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda: change(101, total=1), {ORDERS, f"{ORDERS}/101"}),
        (lambda: change(102, total=1), {ORDERS}),
        (lambda: change(101, customer_id=104), {ORDERS, f"{ORDERS}/101", PRODUCT}),
        (lambda: m.Order.objects.get(pk=101).delete(), {ORDERS, f"{ORDERS}/101", PRODUCT}),
        (lambda: m.Order.objects.filter(pk=102).delete(), {ORDERS}),
        (lambda: m.Line.objects.filter(pk=101).delete(), {ORDERS, f"{ORDERS}/101"}),
        (lambda: m.Tag.objects.get(pk=102).products.add(102), {PRODUCT}),
        (lambda: change(105, total=1), set()),
        (lambda: m.Order.objects.get(pk=105).delete(), set()),
        (lambda: change(101, margin=7), set()),
        (undone, set()),
        (lambda: m.Order.objects.filter(pk=102).update(total=1), {ORDERS}),
    ],
)
def test_subscribers_hear_of_what_they_may_see_and_nothing_else(trade, action, expected):
    uris = [ORDERS, f"{ORDERS}/101", f"{ORDERS}/105", PRODUCT]
    with trade.listen(*uris) as heard:
        action()
    assert {message["params"]["uri"] for message in heard} == expected


def test_fast_deletes_stay_while_somebody_subscribes(trade):
    with trade.listen(ORDERS):
        assert Collector("default").can_fast_delete(m.Line.objects.all())


def test_a_row_hears_that_its_links_were_cleared_from_the_other_side(trade):
    with trade.listen(PRODUCT) as heard:
        m.Tag.objects.get(pk=101).products.clear()
    assert [message["params"]["uri"] for message in heard] == [PRODUCT]
