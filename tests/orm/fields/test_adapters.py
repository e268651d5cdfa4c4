"""Fields whose Python value is not their stored value."""

import base64
import json
from decimal import Decimal

import pytest
from django.db import models
from django.db.models.query_utils import DeferredAttribute
from django.test.utils import isolate_apps

from mcp_app import FieldAdapter
from mcp_app.orm.fields.adapters import adapter_for
from tests.orm.sql.conftest import Sql
from tests.orm.trade import models as m


@pytest.fixture
def bills(server, rep):
    server.model(m.Bill, fields=["id", "total", "payer", "words", "fee"])
    m.Bill.objects.bulk_create(
        [
            m.Bill(1, Decimal(10), "EUR", "Ann", ["red", "big"], Decimal("1.50")),
            m.Bill(2, Decimal(20), "EUR", "Ann", ["big"], Decimal("0.25")),
            m.Bill(3, Decimal(15), "JPY", "Bo", [], Decimal(10)),
        ]
    )
    return rep


def test_values_are_shown_as_python_has_them(bills):
    assert bills.rows("bill", limit=1) == [
        {
            "id": 1,
            "total": "10.00",
            "currency": "EUR",
            "payer": "Ann",
            "words": ["red", "big"],
            "fee": "1.50",
        }
    ]
    assert bills.rows("bill", fields=["total"], limit=1) == [{"total": "10.00", "currency": "EUR"}]


@pytest.mark.parametrize("name", ["payer", "words"])
def test_a_column_that_is_not_the_value_is_not_used_as_it(bills, name):
    for tool, arguments in [
        ("query_records", {"filter": {name: "big"}}),
        ("query_records", {"filter": {f"{name}__icontains": "a"}}),
        ("query_records", {"order_by": [name]}),
        ("aggregate_records", {"group_by": [name]}),
        ("aggregate_records", {"metrics": [f"max({name})"]}),
        ("aggregate_records", {"metrics": [f"count(distinct {name})"]}),
    ]:
        assert f"{name!r} cannot be" in bills.error(tool, "bill", **arguments)
    assert bills.totals("bill", metrics=[f"count({name})"]) == [(3,)]
    (described,) = bills.call("describe_models", models=["bill"]).data["models"]
    assert described["fields"][name]["not_for"] == ["filter", "order_by", "group_by"]
    assert described["search"] == ["currency"]


def test_a_column_that_keeps_order_and_sums_is_used_for_them(bills):
    assert bills.keys("bill", {"fee__gt": "1.25"}, order_by=["-fee"]) == [3, 1]
    assert bills.totals("bill", metrics=["sum(fee)"]) == [("11.75",)]
    bills.error("aggregate_records", "bill", metrics=["sum(fee + 1)"])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("query_records", {"filter": {"total__gt": 12}}),
        ("query_records", {"filter": {"or": [{"currency": "EUR"}, {"total": 15}]}}),
        ("query_records", {"order_by": ["total"]}),
        ("aggregate_records", {"metrics": ["sum(total)"]}),
        ("aggregate_records", {"metrics": ["max(total * 2)"], "group_by": ["id"]}),
        ("aggregate_records", {"group_by": ["total"]}),
    ],
)
def test_amounts_in_different_units_do_not_meet(bills, tool, arguments):
    assert "differ in 'currency'" in bills.error(tool, "bill", **arguments)
    m.Bill.objects.update(currency="EUR")
    bills.data(tool, "bill", **arguments)


def test_amounts_meet_where_their_unit_is_one(bills):
    assert bills.keys("bill", {"total__gt": 12, "currency": "EUR"}) == [2]
    assert bills.keys("bill", {"total__gt": 0}) == [1, 2, 3]
    either = [{"total__gt": 12, "currency": currency} for currency in ("EUR", "JPY")]
    assert bills.keys("bill", {"or": either}) == [2, 3]
    assert bills.keys("bill", order_by=["currency", "-total"]) == [2, 1, 3]
    assert bills.totals("bill", metrics=["sum(total)"], filter={"id__lt": 3}) == [("30.00",)]
    totals = bills.totals("bill", metrics=["sum(total)"], group_by=["currency"])
    assert totals == [("EUR", "30.00"), ("JPY", "15.00")]


def test_an_adapter_serves_subclasses_and_refuses_an_unknown_use():
    class Base(models.CharField):
        pass

    class Derived(Base):
        pass

    field = Derived()
    assert adapter_for(field) is None

    class Adapter(FieldAdapter, field=Base):
        uses = ["compare"]

    assert isinstance(adapter_for(field), Adapter)
    with pytest.raises(TypeError, match="'sort'"):
        type("Wrong", (FieldAdapter,), {"uses": ["sort"]})


def test_long_integers_survive_a_client_that_reads_doubles(server, rep):
    server.model(m.Sample, fields=["big", "data"])
    m.Sample.objects.create(big=2**53 + 1, data={"id": -(2**60), "text": "1" * 20})
    m.Sample.objects.create(big=2**53 - 1)

    def ask(tool, **arguments):
        text = rep.call(tool, model="sample", **arguments).text
        return json.loads(text, parse_int=lambda digits: int(float(digits)))["rows"]

    small, large = ask("query_records", order_by=["big"])
    assert small["big"] == 2**53 - 1
    assert large == {"big": str(2**53 + 1), "data": {"id": str(-(2**60)), "text": "1" * 20}}
    assert ask("query_records", filter={"big": large["big"]}) == [large]
    assert ask("aggregate_records", metrics={"top": "max(big)"}) == [{"top": large["big"]}]


def test_converters_of_any_name_are_noticed():
    class Percent(models.IntegerField):
        def get_db_converters(self, connection):
            return [lambda value, *_: f"{value}%"]

    assert "sum" not in adapter_for(Percent()).uses


@isolate_apps("tests.orm.trade")
def test_a_column_that_only_its_descriptor_can_read_is_not_used_as_the_value():
    class Attribute(DeferredAttribute):
        def __get__(self, instance, cls=None):
            return super().__get__(instance, cls).rpartition("$")[2] if instance else self

        def __set__(self, instance, value):
            instance.__dict__[self.field.attname] = value

    class SealedField(models.TextField):
        descriptor_class = Attribute

        def pre_save(self, instance, add):
            return f"salt${super().pre_save(instance, add)}"

    class Letter(models.Model):
        body = SealedField()

        class Meta:
            app_label = "trade"

    assert not adapter_for(Letter._meta.get_field("body")).uses


def test_a_row_is_found_though_its_instance_spells_the_key_otherwise(server, rep):
    server.model(m.Ticket, fields=["id", "title"])
    m.Ticket.objects.create(id="T-7", title="Leak")
    assert rep.rows("ticket") == [{"id": "T-7", "title": "Leak"}]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT sum(fee) FROM trade_bill",
        "SELECT id FROM trade_bill WHERE fee > 10",
        "SELECT id FROM trade_bill WHERE (fee) IN (1.5)",
        "SELECT coalesce(fee, 0) FROM trade_bill",
        "SELECT f * 2 FROM (SELECT max(fee) AS f FROM trade_bill) x",
        "SELECT fee FROM trade_bill UNION SELECT id FROM trade_bill",
    ],
)
def test_a_column_in_another_form_is_not_computed_with(server, rep, statement):
    m.Bill.objects.bulk_create([m.Bill(fee="1.50"), m.Bill(fee=20)])
    server.model(m.Bill, fields=["id", "fee"])
    sql = Sql(rep)
    assert "another form" in sql.error(statement)
    assert sql.rows(
        "SELECT a.fee, count(b.fee) FROM trade_bill a JOIN trade_bill b ON a.fee = b.fee"
        " WHERE a.fee IN (SELECT min(fee) FROM trade_bill WHERE fee IS NOT NULL) GROUP BY a.fee"
    ) == [["1.50", 1]]


def test_a_fields_own_choice_of_lookup_is_used(server, rep, rows):
    class CaselessField(models.CharField):
        def get_lookup(self, name):
            return super().get_lookup({"exact": "iexact"}.get(name, name))

    with isolate_apps("tests.orm.trade"):

        class Label(models.Model):
            name = CaselessField(max_length=50)

            class Meta:
                app_label, db_table, managed = "trade", "trade_tag", False

    server.model(Label, fields=["id", "name"], permission=lambda request: True)
    assert rep.keys("label", {"name": "RED"}) == [Label.objects.get(name="RED").pk]


def test_long_samples_and_iterable_objects():
    class PackedField(models.TextField):
        def from_db_value(self, value, expression, connection):
            return base64.b64decode(value[1:]).decode() if value[0] == "~" else value

        def get_prep_value(self, value):
            return f"~{base64.b64encode(value.encode()).decode()}" if value[1000:] else value

    class Version:
        def __iter__(self):
            return iter([1, 10])

        def __str__(self):
            return "1.10"

    (field := PackedField()).set_attributes_from_name("text")
    assert "search" not in adapter_for(field).uses
    assert adapter_for(field).to_json(Version()) == "1.10"
