"""Hidden data changes no preview, result or error of a write.

Hidden rows that a write would itself reach are the exception: they are refused, or counted.
"""

import random
import re

from django.db import transaction

from tests.orm.policy.test_non_interference import Questions, change_what_is_hidden
from tests.orm.trade import models as m
from tests.orm.write.conftest import create, delete, update

KEYS = [99, 101, 101, 102, 102, 103, 104, 105]
VALUES = {
    "customer": {"name": ["Hidden", "Acme"], "score": [1], "api_token": ["a"]},
    "order": {
        "customer": KEYS,
        "referrer": [*KEYS, None],
        "total": [0, 5],
        "priority": [-1, 1],
        "placed_at": ["2026-01-01"],
    },
    "product": {"name": ["Secret"], "price": [99], "tags": [[], [101], [103], [99, 102]]},
}


def random_change(chance):
    model = chance.choice(list(VALUES))
    names = chance.sample(list(VALUES[model]), chance.choice([1, 1, 2]))
    values = {name: chance.choice(VALUES[model][name]) for name in names}
    which = chance.condition(model) if chance.random() < 0.4 else chance.choice(KEYS)
    match chance.randrange(8):
        case 0:
            return create(model, **values)
        case 1:  # Nothing hidden depends on a stock's row.
            return delete("stock", [chance.choice(KEYS), "EU"])
        case 2:
            return delete("stock", {"product__name__icontains": chance.choice("aes")})
        case 3:
            expect = chance.choice([{"id": 101}, {"margin": 0}, {"score": 1}, {"name": "Hidden"}])
            return update(model, which, **values) | {"expect": expect}
    return update(model, which, **values)


def replies(client, seed):
    chance = Questions(seed)
    for _ in range(50):
        changes = [random_change(chance) for _ in range(chance.choice([1, 1, 2]))]
        with transaction.atomic():
            results = [client.send(*changes, preview=True)]
            confirm = results[0].data["confirm"] if results[0].structured else ""
            results.append(client.send(*changes, confirm=confirm))
            if not results[1].is_error:
                results.append(client.undo(results[1].data))
            transaction.set_rollback(True)
        # A new row's key is the database's next, and a change's id is random.
        is_new = any(change["op"] == "create" for change in changes)
        yield from (
            re.sub(r'"change":"[^"]+"' + r'|"(id|pk)":\d+' * is_new, "", r.text) for r in results
        )


def test_hidden_data_changes_no_reply_and_visible_data_does(seller, rows):
    before = list(replies(seller, 0))
    assert not [reply for reply in before if "failed on the server" in reply]
    assert sum('"before":{"' in reply for reply in before) > 20
    change_what_is_hidden(random.Random(0), rows.rival)
    m.Stock.objects.create(product_id=103, region_id="EU", units=1)
    assert list(replies(seller, 0)) == before
    m.Order.objects.update(total=77)
    assert any(new != old for new, old in zip(replies(seller, 0), before, strict=False))


def test_a_refused_delete_does_not_tell_how_much_is_hidden(seller):
    before = seller.refusal(delete("order", 103))
    m.Payment.objects.bulk_create(m.Payment(order_id=103, amount=-n) for n in range(5))
    assert seller.refusal(delete("order", 103)) == before
