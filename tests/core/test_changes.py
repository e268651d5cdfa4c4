"""The observer sees what any kind of write did, and what it kept puts the rows back."""

import datetime
import uuid
from decimal import Decimal

import pytest
from django.apps import apps
from django.db import connection, models, transaction
from django.db.models import F, signals
from django.test.utils import CaptureQueriesContext

from mcp_app.core import changes
from mcp_app.core.changes import observer as observing
from mcp_app.core.changes import reversal
from mcp_app.models.changes import Change, ChangedRow
from tests.orm.conftest import at, rows  # noqa: F401
from tests.orm.trade import models as m

pytestmark = pytest.mark.usefixtures("rows")


def dump():
    """Every row of the trade's tables, as the driver gives them."""
    tables = {}
    for model in apps.get_app_config("trade").get_models(include_auto_created=True):
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(model._meta.db_table)}")
            tables[model._meta.db_table] = sorted(map(repr, cursor.fetchall()))
    return tables


def observe(write, **options):
    with changes.Observer(**options) as observer:
        write()
        return Change.objects.filter(pk=changes.record(observer, "", "test", "t") or None).first()


def undo(change):
    with reversal.reversing(change) as stored:
        reversal.restore(stored)


def raw(sql, *params):
    with connection.cursor() as cursor:
        cursor.execute(sql, params or None)


def swap_names():
    for pk, name in (101, "spare"), (102, "red"), (101, "big"):
        m.Tag.objects.filter(pk=pk).update(name=name)


def upsert():
    target = {"unique_fields": ["name"]} if connection.vendor != "mysql" else {}
    tags = [m.Tag(name="red", is_internal=True), m.Tag(name="new")]
    m.Tag.objects.bulk_create(tags, update_conflicts=True, update_fields=["is_internal"], **target)


def roll_one_back():
    m.Tag.objects.create(name="kept")
    with transaction.atomic():
        m.Line.objects.all().delete()
        transaction.set_rollback(True)


TAG = {"create": {"trade.tag": 1}}
WRITES = {
    "save": (lambda: m.Tag(name="new").save(), TAG),
    "bulk_create": (
        lambda: m.Tag.objects.bulk_create([m.Tag(name="a"), m.Tag(name="b")]),
        {"create": {"trade.tag": 2}},
    ),
    "ignore_conflicts": (
        lambda: m.Tag.objects.bulk_create(
            [m.Tag(name="red"), m.Tag(name="b")], ignore_conflicts=True
        ),
        TAG,
    ),
    "upsert": (upsert, TAG | {"update": {"trade.tag": 1}}),
    "update across a join": (
        lambda: m.Line.objects.filter(order__status="paid").update(quantity=F("quantity") + 1),
        {"update": {"trade.line": 5}},
    ),
    "bulk_update": (
        lambda: m.Tag.objects.bulk_update([m.Tag(101, "x"), m.Tag(102, "big")], ["name"]),
        {"update": {"trade.tag": 1}},
    ),
    "delete across a join": (
        lambda: m.Line.objects.filter(order__customer__name="Bolt").delete(),
        {"delete": {"trade.line": 2}},
    ),
    "cascade": (
        lambda: m.Order.objects.get(pk=101).delete(),
        {"delete": {"trade.order": 1, "trade.line": 2, "trade.payment": 2}},
    ),
    "links": (
        lambda: m.Product.objects.get(pk=102).tags.set([102]),
        {"create": {"trade.product_tags": 1}, "delete": {"trade.product_tags": 1}},
    ),
    "child model": (
        lambda: m.Book.objects.create(name="Atlas", price=1, pages=9),
        {"create": {"trade.product": 1, "trade.book": 1}},
    ),
    "composite key": (lambda: m.Stock.objects.update(units=9), {"update": {"trade.stock": 1}}),
    "swapped unique values": (swap_names, {"update": {"trade.tag": 2}}),
    "savepoint": (roll_one_back, TAG),
    "named parameters": (
        lambda: connection.cursor().execute(
            "UPDATE trade_line SET quantity = %(n)s WHERE order_id = %(pk)s", {"n": 7, "pk": 101}
        ),
        {"update": {"trade.line": 2}},
    ),
    "a parameter inside quotes": (
        lambda: raw("UPDATE trade_tag SET name = %s WHERE id = '%s'", "rose", 101),
        {"update": {"trade.tag": 1}},
    ),
    "plain SQL": (
        lambda: raw("update trade_tag set name = %s where name like 'r%%';", "rose"),
        {"update": {"trade.tag": 1}},
    ),
}


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_is_counted_and_can_be_taken_back(name, atomic):
    if "inside quotes" in name and connection.vendor == "sqlite":
        pytest.skip("Its driver binds parameters itself.")
    write, counts = WRITES[name]
    before = dump()
    change = observe(write, atomic=atomic)
    assert (change.counts, change.irreversible) == (counts, "")
    undo(change)
    assert dump() == before


def test_every_type_of_value_comes_back_as_it_was_stored():
    values = {
        "blob": b"\0\xff",
        "flag": False,
        "day": datetime.date(2026, 1, 2),
        "moment": at("2026-03-01T00:30:01.000002"),
        "clock": datetime.time(1, 2, 3, 4),
        "span": datetime.timedelta(-1, 2, 3),
        "tiny": Decimal("0.0000000001"),
        "ratio": 0.1 + 0.2,
        "big": 2**63 - 1,
        "text": "é'%s",
        "address": "::1",
        "data": {"a": [1.5, None]},
        "level": 2,
    }
    m.Sample.objects.create(id=uuid.UUID(int=1), **values)
    m.Sample.objects.create(data=models.Value(None, models.JSONField()))
    before = dump()
    change = observe(m.Sample.objects.all().delete)
    row = next(row for row in changes.load(change) if row.name == str(uuid.UUID(int=1)))
    assert {name: old for name, old, _ in row.values() if name in values} == values
    undo(change)
    assert dump() == before


def test_a_write_that_changes_nothing_is_no_change():
    assert observe(m.Tag.objects.get(pk=101).save) is None


def test_a_change_is_found_by_its_record():
    change = observe(lambda: m.Product.objects.filter(pk=102).update(name="Gong"))
    assert [row.values() for row in changes.load(change)] == [[("name", "Bell", "Gong")]]
    assert list(changes.touching("trade.bargain", "102")) == [change]
    assert not changes.touching("trade.product", "101")


def test_past_the_limit_it_keeps_counts_and_says_so(configure):
    configure(MAX_CHANGED_ROWS=3)
    change = observe(lambda: m.Line.objects.update(quantity=77))
    assert change.counts == {"update": {"trade.line": 6}}
    assert change.incomplete == change.irreversible == observing.TOO_MANY


def test_once_the_limit_is_reached_a_write_costs_no_further_query(configure):
    configure(MAX_CHANGED_ROWS=1)
    with changes.Observer() as observer:
        m.Tag.objects.create(name="a")
        with CaptureQueriesContext(connection) as queries:
            m.Tag.objects.bulk_create([m.Tag(name="b"), m.Tag(name="c")])
        assert (len(queries), observer.finish().counts()) == (1, {"create": {"trade.tag": 3}})


def test_rows_that_would_not_fit_in_memory_are_not_fetched(monkeypatch):
    monkeypatch.setattr(observing, "MAX_BYTES", 1500)
    m.Sample.objects.bulk_create(m.Sample(text="x" * 1000) for _ in range(2))
    change = observe(lambda: m.Sample.objects.update(big=1))
    assert (change.counts, changes.load(change)) == ({"update": {"trade.sample": 2}}, [])


def test_sql_that_cannot_be_followed_is_counted():
    sql = "INSERT INTO trade_region (code, name) SELECT name, name FROM trade_tag"
    change = observe(lambda: raw(sql))
    assert change.counts == {"create": {"trade.region": 3}}
    with pytest.raises(reversal.Irreversible, match="cannot be told"):
        undo(change)


def test_a_table_in_another_spelling_is_counted_as_its_models():
    schema = {"sqlite": "main", "postgresql": "public"}.get(connection.vendor)
    table = f"{schema}.TRADE_TAG" if schema else f"{connection.settings_dict['NAME']}.trade_tag"
    change = observe(lambda: raw(f"UPDATE {table} SET name = 'x' WHERE id = 101"))
    assert (change.counts, change.incomplete) == (
        {"update": {"trade.tag": 1}},
        observing.NOT_FOLLOWED,
    )


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It has placeholders of its own.")
def test_a_statement_with_the_drivers_own_placeholders_still_runs():
    change = observe(lambda: raw("UPDATE trade_tag SET name = ? WHERE id = ?", "x", 101))
    assert change.counts == {"update": {"trade.tag": 1}}


def test_rows_that_have_grown_too_large_are_not_fetched(monkeypatch):
    monkeypatch.setattr(observing, "MAX_BYTES", 1500)
    m.Sample.objects.bulk_create([m.Sample(), m.Sample()])
    change = observe(lambda: m.Sample.objects.update(text="x" * 1000))
    assert (change.counts, changes.load(change)) == ({"update": {"trade.sample": 2}}, [])
    assert change.incomplete == observing.TOO_MANY


def test_outside_a_transaction_another_writers_change_is_not_taken_for_ours():
    with changes.Observer(atomic=False) as observer:
        m.Tag.objects.filter(pk=101).update(name="ours")
        with observer.paused():
            m.Tag.objects.filter(pk=101).update(is_internal=True)
        assert observer.finish().incomplete == observing.INTERLEAVED


def test_secrets_are_not_kept():
    m.Customer.objects.filter(pk=103).update(api_token="old-s3cret")
    m.Badge.objects.create(key="badge-s3cret", customer_id=103)
    renamed = observe(lambda: m.Customer.objects.filter(pk=103).update(name="Cave"))
    url = observe(lambda: m.Tag.objects.create(name="ftp://me:s3cret@host"))
    deleted = observe(m.Customer.objects.get(pk=103).delete)
    assert not renamed.irreversible + url.irreversible
    assert "secrets are not kept" in deleted.irreversible
    assert "s3cret" not in str(list(ChangedRow.objects.values()))


def test_the_hosts_own_writes_pay_nothing():
    wrappers = list(connection.execute_wrappers)
    observe(lambda: m.Tag.objects.create(name="new"))
    assert connection.execute_wrappers == wrappers
    assert not signals.pre_delete.has_listeners(m.Remark)
    with CaptureQueriesContext(connection) as queries:
        m.Remark.objects.all().delete()
    assert len(queries) == 1
