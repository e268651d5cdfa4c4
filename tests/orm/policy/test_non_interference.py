"""Two databases that differ only in what a user may not see give that user the same replies."""

import random
from datetime import timedelta

import pytest
from django.db import transaction

from mcp_app import ProtocolError
from tests.orm.conftest import at
from tests.orm.trade import models as m

FIELDS = {
    "customer": ["id", "name", "country", "score", "api_token", "rep", "initial"],
    "order": ["id", "status", "total", "placed_at", "priority", "margin"],
    "line": ["id", "quantity", "unit_price"],
    "payment": ["id", "amount"],
    "product": ["id", "name", "price", "is_secret"],
    "tag": ["id", "name", "is_internal"],
}
RELATIONS = {
    "customer": {"orders": "order"},
    "order": {
        "customer": "customer",
        "referrer": "customer",
        "lines": "line",
        "payments": "payment",
    },
    "line": {"order": "order", "product": "product"},
    "payment": {"order": "order"},
    "product": {"tags": "tag", "lines": "line"},
    "tag": {"products": "product"},
}
HIDDEN = {"score", "api_token", "rep", "margin", "is_secret", "is_internal", "initial"}
WORDS = ["Acme", "Bell", "Hidden", "Secret", "red", "a", "e"]


def change_what_is_hidden(chance, rival):
    for customer in m.Customer.objects.all():
        customer.score, customer.api_token = chance.randrange(9), chance.choice(WORDS)
        customer.save()
    for pk in range(101, 106):
        m.Order.objects.filter(pk=pk).update(margin=chance.randrange(9))
    m.Customer.objects.filter(pk=104).update(name=chance.choice(WORDS), country="DE")
    m.Product.objects.filter(pk=103).update(name=chance.choice(WORDS), price=chance.randrange(99))
    for pk in chance.sample(range(90, 101), 3) + chance.sample(range(110, 130), 3):
        name, amount = chance.choice(WORDS), chance.randrange(200)
        m.Customer.objects.create(id=pk, name=name, rep=rival)
        tag = m.Tag.objects.create(id=pk, name=f"{name}{pk}", is_internal=True)
        tag.products.set(chance.sample([101, 102, 103], 2))
        m.Product.objects.create(id=pk, name=name, price=amount, is_secret=True).tags.set([101, pk])
        placed = at("2026-03-01") + timedelta(days=chance.randrange(60))
        m.Order(pk, pk, chance.choice([101, 102]), "paid", amount, placed).save()
        m.Line(pk, pk, chance.choice([101, 102, 103]), chance.randrange(9), amount).save()
        m.Payment(pk, chance.randrange(101, 105), -amount).save()


class Questions(random.Random):
    def path(self, model):
        steps = []
        for _ in range(self.choice([0, 0, 1, 1, 2, 3])):
            name, model = self.choice(list(RELATIONS[model].items()))
            steps.append(name)
        names = [n for n in FIELDS[model] if n not in HIDDEN or self.random() < 0.1]
        return "__".join([*steps, self.choice(names + list(RELATIONS[model]))])

    def condition(self, model):
        path = self.path(model)
        if self.random() < 0.25:
            return {f"{path}__isnull": self.random() < 0.5}
        if path.endswith(("name", "country", "status", "token")):
            return {f"{path}__icontains": self.choice(WORDS)}
        value = "2026-03-31" if path.endswith("_at") else self.choice([0, 1, 20, *range(99, 106)])
        return {f"{path}__{self.choice(['exact', 'gt', 'lte'])}": value}

    def filter(self, model, depth=0):
        if depth == 2 or self.random() < 0.5:
            return self.condition(model)
        parts = [self.filter(model, depth + 1) for _ in range(2)]
        return {self.choice(["and", "or", "not", "each"]): parts}

    def metric(self, model):
        form = self.choice(["count({})", "count(distinct {})", "sum({})", "max({})", "avg(all {})"])
        return form.format(self.path(model))

    def some(self, make, model, least, most):
        return [make(model) for _ in range(self.randint(least, most))]

    def ask(self, client):
        model, key = self.choice(list(FIELDS)), self.randrange(95, 112)
        arguments = {"model": model, "limit": self.choice([1, 2, 50])}
        arguments["filter"] = self.filter(model) if self.random() < 0.6 else None
        match self.randrange(10):
            case 0:
                uri = f"django://trade/{model}"
                return client.read(self.choice([uri, f"{uri}/{key}"])).text
            case 1:
                return client.complete(f"django://trade/{model}/{{pk}}", "pk", str(key)[:-1])
            case 2 | 3 | 4 | 5:
                arguments["fields"] = self.some(self.path, model, 0, 3)
                arguments["order_by"] = [f"-{path}" for path in self.some(self.path, model, 0, 1)]
                arguments["search"] = self.choice([None] * 30 + WORDS)
                return client.call("query_records", arguments).text
        arguments["group_by"] = self.some(self.path, model, 0, 2)
        arguments["metrics"] = ["count()", *self.some(self.metric, model, 0, 2)]
        return client.call("aggregate_records", arguments).text


def replies(client, seed, count=200):
    questions = Questions(seed)
    for _ in range(count):
        try:
            yield questions.ask(client)
        except ProtocolError as error:
            yield str(error)


@pytest.mark.parametrize("seed", range(3))
def test_hidden_data_changes_no_reply(trade, rows, seed):
    before = list(replies(trade, seed))
    with transaction.atomic():
        change_what_is_hidden(random.Random(seed), rows.rival)
    assert list(replies(trade, seed)) == before
    assert not [reply for reply in before if "failed on the server" in reply]
    assert sum('"rows":[{' in reply for reply in before) > 50


def test_the_comparison_notices_a_change_that_is_visible(trade):
    before = list(replies(trade, 0))
    m.Line.objects.filter(pk=101).update(quantity=7)
    assert list(replies(trade, 0)) != before
