"""Whatever a project has put into its QuerySet or model takes part in a read."""

import pytest
from django.db.models import Q, QuerySet
from django.db.models.functions import Length

from mcp_app.orm.policy import scopes
from mcp_app.orm.policy.sources import Source
from tests.orm.policy.test_non_interference import replies
from tests.orm.sql.conftest import Sql
from tests.orm.trade import models as m


@pytest.fixture
def declare(server, rep, rows):
    def declare(queryset_class, **options):
        fields = ["id", "name", "orders"]
        rows = queryset_class(m.Customer)
        server.model(m.Customer, fields=fields, get_queryset=lambda _: rows.all(), **options)
        server.model(m.Order, fields=["id", "customer"], scoped_by=None)

    return declare


class Dropping(QuerySet):
    def __iter__(self):
        return (row for row in super().__iter__() if row.name != "Bolt")


def test_rows_that_iteration_drops_are_in_no_answer(declare, rep):
    declare(Dropping)
    pages = rep.pages("customer", fields=["id"], limit=1)
    assert [page["rows"] for page in pages] == [[{"id": pk}] for pk in (101, 103, 104)]
    assert rep.totals("customer") == [(3,)]
    assert rep.keys("order", {"customer__name": "Bolt"}) == []
    assert rep.rows("order", filter={"id": 103}, fields=["customer__name"]) == [
        {"customer__name": None}
    ]
    assert rep.complete("django://trade/customer/{pk}", "pk") == ["101", "103", "104"]


def test_too_many_rows_to_try_can_be_listed_but_not_counted(declare, rep, user, configure):
    declare(Dropping)
    configure(MAX_ROWS=1)
    m.Customer.objects.bulk_create(m.Customer(id=n, rep=user) for n in range(200, 210))
    assert rep.keys("customer") == [101]
    assert "hides_rows_in_python=False" in rep.error("aggregate_records", "customer")


@pytest.mark.parametrize("method", ["__iter__", "filter"])
def test_what_the_queryset_raises_is_a_refusal(declare, rep, method, caplog):
    def fail(self, *args, **kwargs):
        raise LookupError("no tenant is active")

    declare(type("Locked", (QuerySet,), {method: fail}))
    for tool in "query_records", "aggregate_records":
        text = rep.error(tool, "customer", filter={"name": "Acme"})
        assert "LookupError" in text
        assert "no tenant" not in text
    assert "no tenant is active" in caplog.text


def test_a_filter_goes_through_the_querysets_own(declare, rep):
    class AnyCase(QuerySet):
        def filter(self, *args, **lookups):
            lookups = {key.replace("name__exact", "name__iexact"): v for key, v in lookups.items()}
            return super().filter(*args, **lookups)

    declare(AnyCase)
    assert rep.keys("customer", {"name": "ACME"}) == [101]
    assert rep.keys("customer", {"not": {"name": "ACME"}}) == [102, 103, 104]
    assert rep.keys("order", {"customer__name": "bolt"}) == [103, 104]


def test_an_order_goes_through_the_querysets_own(declare, rep):
    class ByLength(QuerySet):
        def order_by(self, *names):
            return super().order_by(*(Length(n).desc() if n == "name" else n for n in names))

    declare(ByLength)
    pages = rep.pages("customer", fields=["id"], order_by=["name"], limit=3)
    assert [row["id"] for page in pages for row in page["rows"]] == [104, 101, 102, 103]


def test_values_are_those_of_the_instances(server, rep, rows):
    server.model(m.Stranger, fields=["name"], permission=lambda request: True)
    assert [row["name"] for row in rep.rows("stranger")] == ["A.", "B.", "C.", "H."]


def test_the_shortcut_for_djangos_own_classes_gives_what_the_general_path_does(
    trade, server, monkeypatch
):
    class General(Source):
        def __init__(self, *args):
            super().__init__(*args)
            self.is_plain = self.has_stock_sql = self.has_stock_rows = False
            self.has_own_filter = True

    def without_cursors(seed):
        return [str(reply).partition('"next_cursor"')[0] for reply in replies(trade, seed, 100)]

    quick = without_cursors(7)
    monkeypatch.setattr(scopes, "Source", General)
    assert without_cursors(7) == quick


def test_a_column_with_a_fallback_is_grouped_only_while_no_row_needs_it(declare, rep):
    class FallingBack(QuerySet):
        def values(self, *names):
            return super().values(*names, *["country"] * (names == ("name",)))

    declare(FallingBack)
    assert len(rep.totals("customer", group_by=["name"])) == 4
    m.Customer.objects.filter(pk=101).update(name="")
    assert "falls back" in rep.error("aggregate_records", "order", group_by=["customer__name"])
    assert "falls back" in rep.call("query_sql", sql="SELECT name FROM trade_customer").text
    assert not rep.call("query_sql", sql="SELECT id FROM trade_customer").is_error


def test_rows_that_its_filter_takes_away_are_in_no_answer(declare, rep):
    class Living(QuerySet):
        def filter(self, *args, **lookups):
            return super().filter(*args, **lookups).exclude(name="Bolt")

    declare(Living)
    assert rep.keys("customer") == rep.keys("customer", {"not": {"name": "x"}}) == [101, 103, 104]
    assert rep.totals("customer", group_by=["name"]) == [("Acme", 1), ("Cove", 1), ("Hidden", 1)]
    names = rep.call("query_sql", sql="SELECT name FROM trade_customer ORDER BY id").data["rows"]
    assert names == [["Acme"], ["Cove"], ["Hidden"]]


@pytest.mark.parametrize("when", ["before", "after"])
def test_rows_that_are_taken_away_as_it_is_fetched_are_in_no_answer(server, rep, rows, when):
    class Late(QuerySet):
        def _fetch_all(self):
            if when == "before" and not self.query.is_sliced:
                self.query.add_q(~Q(name="Bolt"))
            super()._fetch_all()
            self._result_cache = [row for row in self._result_cache if row.name != "Bolt"]

    server.model(m.Customer, fields=["id"], get_queryset=lambda _: Late(m.Customer))
    server.model(m.Order, fields=["id"], scoped_by="customer")
    assert rep.keys("customer") == [101, 103, 104]
    assert rep.keys("order") == [101, 102, 105]


def test_a_join_narrows_even_under_a_condition_that_always_holds(server, rep, rows):
    ordering = m.Customer.objects.filter(orders__margin__lt=2**70)
    server.model(m.Customer, fields=["id"], get_queryset=lambda _: ordering)
    assert rep.keys("customer") == sorted({customer.pk for customer in ordering})


def test_a_row_that_goes_while_it_is_read_is_left_out(server, rep, rows):
    class Going(QuerySet):
        def filter(self, *args, **lookups):
            rows = super().filter(*args, **lookups)
            return rows.exclude(pk=102) if "pk__in" in lookups else rows

    server.model(m.Customer, fields=["id", "name"], get_queryset=lambda _: Going(m.Customer))
    assert rep.keys("customer") == [101, 103, 104]


def test_a_column_that_instances_change_is_not_used_raw(server, rep, rows):
    server.model(m.Stranger, fields=["id", "name", "country"])
    assert rep.rows("stranger", filter={"country": "DE"})[0]["name"] == "A."
    assert "as it is loaded" in rep.error("aggregate_records", "stranger", group_by=["name"])
    assert "as it is loaded" in rep.error("query_records", "stranger", filter={"name": "Acme"})
    assert "as it is loaded" in Sql(rep).error("SELECT name FROM trade_stranger")
