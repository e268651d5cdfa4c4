"""Fields that are switched off or masked, in every path."""

import json
import re
from datetime import date, time, timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Count
from django.test.utils import isolate_apps

from mcp_app import Context
from mcp_app.core.switches import set_switches
from mcp_app.orm.policy.access import Access
from tests.orm.conftest import at
from tests.orm.sql.conftest import Sql
from tests.orm.trade import models as m

PSEUDONYM = re.compile(r"masked:[0-9a-f]{16}")


@pytest.fixture
def switch(server, django_capture_on_commit_callbacks):
    def switch(name, **values):
        with django_capture_on_commit_callbacks(execute=True):
            set_switches(server.name, [f"field:trade.{name}"], **values)

    return switch


def test_a_field_that_is_off_is_as_if_undeclared(trade, switch):
    assert trade.keys("customer", search="DE") == [101]
    assert "country" in trade.rows("customer")[0]
    switch("customer.country", enabled=False)
    assert "country" not in trade.rows("customer")[0]
    assert "country" not in trade.call("describe_models", models=["customer"]).text
    assert "country" not in trade.read("django://trade/customer/101").text
    assert trade.keys("customer", search="DE") == []
    for tool, arguments in [
        ("query_records", {"fields": ["customer__country"]}),
        ("query_records", {"filter": {"customer__country": "DE"}}),
        ("query_records", {"order_by": ["customer__country"]}),
        ("aggregate_records", {"group_by": ["customer__country"]}),
        ("aggregate_records", {"metrics": ["max(customer__country)"]}),
    ]:
        assert "has no field 'country'" in trade.error(tool, "order", **arguments)
    trade.error("update_record", "customer", pk=101, values={"country": "AT"})


def test_a_switch_holds_for_a_proxy(trade, switch, server):
    server.model(m.Bargain, fields=["id", "name"], scoped_by=None)
    assert "name" in trade.rows("bargain")[0]
    switch("product.name", enabled=False)
    assert "name" not in trade.rows("bargain")[0]


def test_a_field_can_be_kept_to_a_group(trade, switch, user):
    group = Group.objects.create(name="finance")
    switch("order.total", groups=[group.pk])
    assert "total" not in trade.rows("order")[0]
    user.groups.add(group)
    assert "total" in trade.rows("order")[0]


def test_a_masked_value_has_one_pseudonym_in_every_path(trade, switch, server):
    server.tool(lambda: m.Customer.objects.order_by("pk"), name="all", read_only=True)
    switch("customer.country", masked=True)
    germany, france, again = (row["country"] for row in trade.rows("customer"))
    assert PSEUDONYM.fullmatch(germany)
    assert germany != france == again
    assert trade.rows("order", fields=["customer__country"])[0] == {"customer__country": germany}
    assert dict(trade.totals("customer", group_by=["country"])) == {germany: 1, france: 2}
    assert trade.totals("customer", metrics=["count(distinct country)"]) == [(2,)]
    assert json.loads(trade.read("django://trade/customer/101").text)["country"] == germany
    assert trade.call("all").data["result"][0]["country"] == germany
    assert trade.keys("customer", {"country": france}) == [102, 103]


def test_a_masked_value_cannot_be_guessed(trade, switch, server):
    countries = m.Customer.objects.values("country").annotate(n=Count("pk"))
    server.tool(lambda: countries.all(), name="countries", read_only=True)
    switch("customer.country", masked=True)
    switch("order.total", masked=True)
    switch("order.placed_at", masked=True)
    for tool, arguments in [
        ("query_records", {"filter": {"customer__country": "DE"}}),
        ("query_records", {"filter": {"customer__country__startswith": "D"}}),
        ("query_records", {"filter": {"total__gt": 5}}),
        ("query_records", {"order_by": ["total"]}),
        ("aggregate_records", {"metrics": ["sum(total)"]}),
        ("aggregate_records", {"metrics": ["min(customer__country)"]}),
        ("aggregate_records", {"metrics": ["count(distinct total / 10)"]}),
        ("aggregate_records", {"group_by": ["year(placed_at)"]}),
    ]:
        assert "masked" in trade.error(tool, "order", **arguments), arguments
    trade.error("query_records", "order", filter={"placed_at__year": 2026})
    trade.error("query_records", "order", filter={"total": {"field": "status"}})
    assert trade.keys("customer", search="DE") == []
    assert "masked" in trade.call("countries").text


def test_a_pseudonym_is_never_written_back(trade, switch):
    switch("customer.name", masked=True)
    name = trade.rows("customer")[0]["name"]
    assert "pseudonym" in trade.error("update_record", "customer", pk=101, values={"name": name})
    assert m.Customer.objects.get(pk=101).name == "Acme"


def test_masked_fields_cover_labels_properties_and_what_only_python_can_read(server, rep, rows):
    m.Bill.objects.bulk_create([m.Bill(payer="Ann"), m.Bill(payer="Ann"), m.Bill(payer="Bo")])
    server.model(m.Bill, fields=["payer"], masked_fields=["payer"])
    server.model(m.Order, fields=["status", "get_status_display"], masked_fields=["status"])
    server.model(m.Customer, fields=["initial"], masked_fields=["initial"])
    for model in "bill", "order", "customer":
        assert all(PSEUDONYM.fullmatch(value) for row in rep.rows(model) for value in row.values())
    first, second, third = rep.rows("bill")
    assert first == second != third


@pytest.mark.parametrize("names", [["nmae"], ["id"], ["rep"], "name"])
def test_a_mask_that_would_not_hold_is_refused_when_declared(server, names):
    with pytest.raises(TypeError, match="mask"):
        server.model(m.Customer, fields=["id", "name", "rep"], masked_fields=names)


def test_an_instance_gets_the_pseudonym_of_its_row(server, rep):
    values = {
        "flag": True,
        "day": date(2026, 2, 28),
        "moment": at("2026-02-28T12:00:00.5"),
        "clock": time(14, 30),
        "span": timedelta(hours=30),
        "tiny": Decimal("1.50"),
        "ratio": 0.1,
        "big": 2**62,
        "text": "Größe",
        "address": "10.0.0.1",
        "colour": "00ff00",
        "data": {"a": 1},
    }
    m.Sample.objects.create(**values)
    server.model(m.Sample, fields=list(values), masked_fields=list(values))

    @server.tool(read_only=True)
    def show(ctx: Context):
        scope, row = Access(ctx.request).named("sample"), m.Sample.objects.get()
        return {name: scope.show(row, member) for name, member in scope.members.items()}

    assert rep.rows("sample") == [rep.call("show").data]


@isolate_apps("tests.orm.trade")
def test_a_field_that_a_foreign_key_copies_cannot_be_masked(server):
    class Account(models.Model):
        email = models.EmailField(unique=True)

        class Meta:
            app_label = "trade"

    class Message(models.Model):
        account = models.ForeignKey(Account, models.CASCADE, "+", to_field="email")

        class Meta:
            app_label = "trade"

    with pytest.raises(TypeError, match="mask"):
        server.model(Account, fields=["id", "email"], masked_fields=["email"])


def test_a_mask_holds_for_a_proxy_with_the_same_pseudonyms(server, rep, rows):
    server.model(m.Product, fields=["id", "name"], masked_fields=["name"])
    server.model(m.Bargain, fields=["id", "name"])
    assert rep.rows("bargain") == rep.rows("product")


def test_a_pseudonym_is_not_computed_with(server, rep, rows):
    server.model(m.Line, fields="__all__", masked_fields=["unit_price"])
    sql = Sql(rep)
    assert "masked" in sql.error("SELECT sum(unit_price * quantity) FROM trade_line")
    assert "masked" in sql.error("SELECT id FROM trade_line WHERE round(unit_price) > 5")
    assert "masked" in sql.note("SELECT id FROM trade_line ORDER BY unit_price DESC LIMIT 1")
