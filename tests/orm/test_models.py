"""Every kind of field, key, model and queryset."""

import json
from decimal import Decimal
from itertools import combinations
from operator import and_, or_
from uuid import UUID

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import Case, Count, F, Q, Sum, Value, When, Window
from django.db.models.functions import RowNumber, TruncDate

from mcp_app import ModelResource
from tests.orm.conftest import Caller
from tests.orm.trade import models as m

VALUES = {
    "blob": "AAH/",
    "flag": False,
    "day": "2026-02-28",
    "moment": "2026-02-28T10:00:00.000500Z",
    "clock": "14:30:00",
    "span": "P1DT00H00M05S",
    "tiny": "0.0000000100",
    "ratio": 0.1,
    "big": str(2**62),
    "email": "sales@example.com",
    "slug": "a-b",
    "url": "https://example.com/",
    "text": "100% {sure} 'é'",
    "address": "2001:db8::1",
    "data": {"size": 3, "tags": ["a"], "colour": "red"},
    "colour": "#00ff00",
    "level": 2,
}


@pytest.fixture
def sample(trade):
    trade.data("create_record", "sample", values={})
    return trade.data("create_record", "sample", values=VALUES)["record"]


def test_every_field_type_reads_as_it_was_written(trade, sample):
    assert sample == {"id": str(UUID(sample["id"])), **VALUES, "upload": "", "double": 4}
    assert json.loads(trade.read(f"django://trade/sample/{sample['id'].upper()}").text) == sample


def test_every_field_type_filters_orders_pages_and_groups(trade, sample):
    for name, value in sample.items():
        if name != "upload":
            assert trade.keys("sample", {name: value}) == [sample["id"]], name
        if name not in ("blob", "data"):
            pages = trade.pages("sample", order_by=[f"-{name}"], limit=1)
            assert len({row["id"] for page in pages for row in page["rows"]}) == 2, name
            assert value in dict(trade.totals("sample", group_by=[name])), name


@pytest.mark.parametrize(
    "filter",
    [
        {"level": "high"},
        {"big__gt": "1,000,000"},
        {"flag": "No"},
        {"day": "Feb 28, 2026"},
        {"clock": "2:30 PM"},
        {"span__gt": "24:00:00"},
        {"data__size__gte": 3},
        {"data__tags__0": "a"},
        {"data__colour__icontains": "RE"},
        {"data__has_key": "size"},
        {"text__contains": "0% {"},
    ],
)
def test_values_are_read_as_people_write_them(trade, sample, filter):
    assert trade.keys("sample", filter) == [sample["id"]]


def test_null_at_a_json_key_is_matched_as_in_django(trade, sample):
    null = m.Sample.objects.create(data={"size": None})
    assert trade.keys("sample", {"data__size": None}) == [str(null.pk)]


def test_a_field_is_selected_in_its_own_way(server, rep, rows):
    m.Wallet.objects.create(customer_id=101, name="cash")
    server.model(m.Wallet, fields=["name"])
    assert rep.rows("wallet") == [{"name": "CASH"}]


def test_an_annotation_keeps_the_places_of_its_finest_column(server, rep, rows):
    m.Payment.objects.filter(pk=101).update(amount="10.1234")
    owed = Case(When(pk=0, then="order__total"), default="amount")
    payments = m.Payment.objects.filter(order=101).annotate(owed=owed)
    server.model(m.Payment, fields=["owed"], get_queryset=lambda request: payments)
    assert Decimal(rep.rows("payment")[0]["owed"]) == Decimal("10.1234")
    assert rep.totals("payment", metrics=["sum(owed)"]) == [("20.5234",)]


def test_a_decimal_stored_with_more_places_reads_as_django_reads_it(trade):
    m.Order.objects.update(total=F("total") + Decimal("1.015"))
    expected = [str(order.total) for order in m.Order.objects.order_by("pk")[:4]]
    assert [row["total"] for row in trade.rows("order")] == expected


def test_all_leaves_out_passwords_and_tokens(server, admin_user, rows):
    server.model(User, fields="__all__", exclude=["email"])
    server.model(m.Customer, fields="__all__")
    client = Caller(admin_user, server=server)
    (user, *_) = client.call("query_records", model="auth.user").data["rows"]
    assert "username" in user
    assert not {"password", "email"} & set(user)
    assert list(client.rows("customer")[0]) == ["id", "name", "country", "region", "rep", "score"]


def test_inherited_and_proxy_models(server, rep, rows):
    book = m.Book.objects.create(name="Atlas", price=30, pages=99)
    book.tags.set([101])
    server.model(m.Tag, fields=["id", "name"])
    server.model(m.Book, fields="__all__", exclude=["is_secret"], scoped_by=None)
    server.model(
        m.Bargain, fields=["name"], get_queryset=lambda r: m.Bargain.objects.filter(price__lt=1)
    )
    assert rep.rows("book", filter={"pk": book.pk, "tags__name": "red"}) == [
        {"id": book.pk, "name": "Atlas", "price": "30.00", "pages": 99, "tags": [101]}
    ]
    assert rep.totals("book", metrics=["sum(price * pages)"]) == [("2970.00",)]
    assert rep.rows("bargain") == [{"name": "Bell"}]


def test_generic_relations_and_string_and_composite_keys(trade):
    m.Note.objects.create(subject=m.Product.objects.get(pk=101), text="heavy")
    m.Note.objects.create(subject=m.Order.objects.get(pk=102), text="of an order")
    assert trade.rows("product", fields=["notes__text", "stock"]) == [
        {"notes": [{"text": "heavy"}], "stock": [[101, "EU"]]},
        {"notes": [], "stock": []},
    ]
    assert trade.keys("customer", {"region__name": "Europe"}) == [101]
    assert json.loads(trade.read("django://trade/stock/101,EU").text)["units"] == 5
    assert trade.complete("django://trade/stock/{pk}", "pk", "10") == ["101,EU"]


def test_a_join_keeps_the_restriction_of_its_field(server, rep, rows):
    m.Note.objects.create(subject=m.Product.objects.get(pk=101), text="heavy")
    m.Note.objects.create(subject=m.Order.objects.get(pk=102), text="of an order")
    server.model(m.Note, fields=["text", "product"])
    server.model(m.Product, fields=["id", "name"])
    assert [row["product__name"] for row in rep.rows("note", fields=["product__name"])] == [
        "Anvil",
        None,
    ]


def test_a_reused_read_asks_for_the_restriction_again(trade, monkeypatch):
    """It may depend on the request: each tenant can have content types of its own."""
    note = m.Note.objects.create(subject=m.Order.objects.get(pk=102), text="of an order")
    assert trade.rows("product", fields=["notes"]) == [{"notes": []}, {"notes": []}]
    monkeypatch.setattr(m.Product.notes.field, "get_content_type", lambda: note.content_type)
    assert trade.rows("product", fields=["notes"]) == [{"notes": []}, {"notes": [note.pk]}]


def test_a_generic_relation_finds_a_uuid_kept_as_text(server, rep):
    remark = m.Remark.objects.create(subject=m.Sample.objects.create())
    server.model(m.Sample, fields=["notes"])
    server.model(m.Remark, fields=["id"])
    assert rep.rows("sample") == [{"notes": [remark.pk]}]


def test_a_relation_to_a_secret_key_is_a_secret(server, rep, rows):
    server.model(m.Badge, fields="__all__")
    server.model(m.Customer, fields=["id", "badges"])
    m.Badge.objects.create(key="old", customer_id=101)
    m.Badge.objects.create(key="new", customer_id=101, replaces_id="old")
    assert rep.rows("badge") == [{"customer": 101}] * 2
    assert rep.rows("customer", filter={"id": 101})[0]["badges"] == [{"customer": 101}] * 2
    assert rep.keys("customer", {"badges__isnull": False}) == [101]
    assert rep.totals("customer", metrics=["count(badges)"]) == [(2,)]
    for tool, arguments in [
        ("query_records", {"filter": {"badges__startswith": "n"}}),
        ("aggregate_records", {"group_by": ["badges"]}),
        ("aggregate_records", {"metrics": ["max(badges)"]}),
    ]:
        assert "key is not exposed" in rep.error(tool, "customer", **arguments)


def test_a_scope_through_a_generic_relation_repeats_no_row(server, rep, rows):
    for text in "ab":
        m.Note.objects.create(subject=m.Product.objects.get(pk=101), text=text)
    noted = m.Product.objects.filter(notes__text__in=["a", "b"])
    server.model(m.Product, fields=["id"], get_queryset=lambda request: noted)
    assert rep.keys("product") == [101]


def test_annotations_work_as_fields_even_across_a_relation(server, rep, rows):
    @server.model(m.Customer)
    class Customers(ModelResource):
        fields = ["id", "spend", "viewer", "shout"]

        def get_queryset(self, request):
            return m.Customer.objects.filter(rep=request.user).annotate(
                spend=Sum("orders__total"), viewer=Value(request.user.username), n=Count("orders")
            )

        def shout(self, customer):
            return f"{customer.name.upper()} x{customer.n}"

    server.model(
        m.Order,
        fields=["id", "customer", "day"],
        get_queryset=lambda request: m.Order.objects.annotate(day=TruncDate("placed_at")),
    )
    assert rep.rows("customer", filter={"spend__gte": "30.50"}, order_by=["-spend"]) == [
        {"id": 102, "spend": "99.20", "viewer": "clerk", "shout": "BOLT x2"},
        {"id": 101, "spend": "30.50", "viewer": "clerk", "shout": "ACME x2"},
    ]
    assert len(list(rep.pages("customer", order_by=["spend"], limit=1))) == 3
    assert rep.totals("customer", metrics=["sum(spend)"]) == [("129.70",)]
    assert rep.rows("order", filter={"customer__spend__lt": 50}, fields=["day"]) == [
        {"day": "2026-03-01"},
        {"day": "2026-03-31"},
    ]
    assert "no field 'n'" in rep.error("query_records", "customer", fields=["n"])


ORDERS = m.Order.objects
QUERYSETS = {
    "repeating": lambda: ORDERS.filter(lines__quantity__lt=9),
    "repeating and annotated": lambda: ORDERS.filter(lines__quantity__lt=9).annotate(x=Value(1)),
    "sliced": lambda: ORDERS.order_by("pk")[:3],
    "repeating and sliced": lambda: ORDERS.filter(lines__quantity__lt=9).order_by("pk")[:9],
    "repeating union": lambda: ORDERS.filter(pk=101).union(ORDERS.filter(pk__lt=104), all=True),
    "union": lambda: ORDERS.filter(pk=101).union(ORDERS.filter(pk__in=[102, 103])),
    "having": lambda: ORDERS.alias(n=Sum("lines__quantity")).filter(n__lt=9),
    "window": lambda: ORDERS.annotate(n=Window(RowNumber(), order_by="pk")).filter(n__lte=3),
    "deferred": lambda: ORDERS.filter(pk__lt=104).select_related("customer").defer("total"),
    "extra": lambda: ORDERS.extra(where=["id < %s"], params=[104]),
}


@pytest.mark.parametrize("kind", QUERYSETS)
def test_any_queryset_can_be_the_scope(server, rep, rows, kind):
    fields = ["id", "total", "lines", "get_status_display"]
    server.model(m.Order, fields=fields, get_queryset=lambda request: QUERYSETS[kind]())
    server.model(m.Line, fields=["id", "order"], scoped_by="order")
    assert [row["get_status_display"] for row in rep.rows("order")] == ["Paid", "New", "Paid"]
    assert rep.totals("order", metrics=["sum(total)", "count(lines)"]) == [("129.70", 5)]
    assert rep.keys("line", {"order__total__gt": 50}) == [104, 105]


@pytest.mark.parametrize("kind", [*QUERYSETS, "distinct on"])
def test_no_queryset_lets_a_hidden_row_be_written_or_passed(server, rep, rows, kind):
    if kind == "distinct on" and not connection.features.can_distinct_on_fields:
        pytest.skip("Only PostgreSQL has DISTINCT ON.")
    make = QUERYSETS.get(kind, lambda: ORDERS.order_by("customer_id", "pk").distinct("customer_id"))
    options = {"operations": ["update", "delete"], "writable_fields": ["priority"]}
    server.model(m.Order, fields=["id"], get_queryset=lambda request: make(), **options)

    @server.tool
    def margin(order: m.Order) -> int:
        return order.margin

    assert "no trade.order" in rep.call("margin", order=104).text
    assert "no trade.order" in rep.error("delete_record", "order", pk=104)
    assert "no trade.order" in rep.error("update_record", "order", pk=104, values={"priority": 7})
    rep.data("update_record", "order", pk=103, values={"priority": 7})
    assert ORDERS.get(priority=7).pk == 103


def test_a_method_reads_a_window_as_the_whole_queryset_computes_it(server, rep, rows):
    @server.model(m.Order)
    class Orders(ModelResource):
        fields = ["id", "place"]

        def get_queryset(self, request):
            return ORDERS.annotate(n=Window(RowNumber(), order_by="-total"))

        def place(self, order):
            return f"No. {order.n}"

    assert rep.rows("order", filter={"id": 101}) == [{"id": 101, "place": "No. 3"}]


def test_a_manager_serves_as_its_queryset(server, rep, rows):
    customer = m.Customer.objects.get(pk=102)
    server.model(m.Order, fields=["id"], get_queryset=lambda request: customer.orders)
    assert rep.keys("order") == [103, 104]


def test_a_property_can_have_the_name_of_an_attribute_of_the_resource(
    server, rep, rows, monkeypatch
):
    monkeypatch.setattr(m.Region, "model", property(lambda region: "T"), raising=False)
    server.model(m.Region, fields=["model"])
    assert rep.rows("region") == [{"model": "T"}]


def test_an_empty_queryset_hides_everything(server, rep, rows):
    server.model(m.Order, fields=["id"], get_queryset=lambda request: ORDERS.none())
    assert rep.rows("order") == []
    assert rep.totals("order") == [(0,)]


def test_get_queryset_runs_on_every_call(server, rep, rows):
    querysets = [ORDERS.all(), ORDERS.filter(pk__gt=103).order_by("-id"), ORDERS.order_by("pk")[:1]]
    server.model(m.Order, fields=["id"], get_queryset=lambda request: querysets.pop())
    assert [rep.keys("order") for _ in range(3)] == [[101], [105, 104], [101, 102, 103, 104, 105]]


def test_querysets_that_differ_in_any_way_do_not_share_sql(server, rep, rows, user):
    conditions = [
        Q(),
        *(Q(**{name: 101}) for name in ("pk", "pk__gt", "customer", "referrer", "lines__product")),
        *(Q(**{name: "Bolt"}) for name in ("customer__name", "referrer__name")),
        *(Q(customer__rep=someone) for someone in (user, rows.rival)),
        *(Q(priority__isnull=flag) for flag in (True, False)),
    ]
    combined = [way(a, b) for a, b in combinations(conditions, 2) for way in (and_, or_)]
    querysets = [
        way(q) for q in conditions + combined[::5] for way in (ORDERS.filter, ORDERS.exclude)
    ]
    server.model(m.Order, fields=["id"], get_queryset=lambda request: querysets[-1])
    while querysets:
        assert rep.keys("order") == sorted({order.pk for order in querysets[-1]})
        querysets.pop()


def test_a_field_that_prepares_its_own_values_is_asked_each_time(server, rep, monkeypatch):
    sample = m.Sample.objects.create(colour="ff0000")
    queryset = m.Sample.objects.filter(colour="ff0000")
    server.model(m.Sample, fields=["id"], get_queryset=lambda request: queryset)
    assert rep.keys("sample") == [str(sample.pk)]
    monkeypatch.setattr(m.ColourField, "get_db_prep_value", lambda *args, **kwargs: "other")
    assert rep.keys("sample") == []


class RegionsElsewhere:
    def db_for_read(self, model, **hints):
        return "other" if model in (m.Region, m.Tag) else None

    db_for_write = db_for_read


@pytest.mark.django_db(databases=["default", "other"])
def test_routers_choose_the_database(trade, settings):
    m.Region.objects.using("other").create(code="EU", name="Elsewhere")
    settings.DATABASE_ROUTERS = [RegionsElsewhere()]
    assert trade.rows("region") == [{"code": "EU", "name": "Elsewhere"}]
    assert "cannot be followed" in trade.error("query_records", "customer", fields=["region__name"])
    trade.data("create_record", "tag", values={"name": "far"})
    assert m.Tag.objects.using("other").get().name == "far"


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has the setting.")
def test_the_time_limit_does_not_outlast_its_statement(trade):
    assert trade.keys("order")
    with connection.cursor() as cursor:
        cursor.execute("SHOW statement_timeout")
        assert cursor.fetchone() == ("0",)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fields": "__all__"}, []),
        ({}, ["E101"]),
        ({"fields": ["nmae"]}, ["E102"]),
        ({"fields": ["nmae", "spend"], "get_queryset": print}, ["E102"]),
        ({"fields": "__all__", "exclude": ["scor"]}, ["E103"]),
        ({"fields": ["id"], "search_fields": ["^name"]}, ["E104"]),
        ({"fields": ["id"], "operations": ["edit"]}, ["E105"]),
        ({"fields": ["id"], "operations": ["update"]}, ["E106"]),
        ({"fields": ["id"], "writable_fields": ["nmae", "id"]}, ["E107", "E108"]),
        ({"fields": ["api_token"]}, ["W101"]),
    ],
)
def test_checks_find_wrong_declarations(server, options, expected):
    server.model(m.Customer, **options)
    found = list(server.index.by_kind["model"]["trade.customer"].check())
    assert [message.id for message in found] == [f"mcp_app.{code}" for code in expected]
    assert all(message.hint for message in found)


def test_an_unknown_option_is_refused_at_once(server):
    with pytest.raises(TypeError, match="Did you mean 'fields'"):
        server.model(m.Customer, feilds=["id"])


def test_permission_takes_the_place_of_the_view_permission(server, rep, rows, revoke):
    server.model(m.Region, fields=["code"], permission="trade.view_tag")
    revoke("view_region")
    assert rep.rows("region") == [{"code": "EU"}]
    revoke("view_tag")
    assert rep.tools() == {}


def test_permission_does_not_silence_a_hook_of_the_resource(server, rep):
    @server.model(m.Region, permission="trade.view_tag")
    class Regions(ModelResource):
        fields = ["code"]

        def has_view_permission(self, request):
            return request.user.is_staff

    assert rep.tools() == {}


def test_a_hook_that_takes_a_row_is_always_given_one_or_none(server, rep, rows):
    def may(request, obj):
        return obj is None or obj.pk == 102

    hooks = {"has_change_permission": may, "has_delete_permission": may}
    server.model(
        m.Tag, fields=["id"], operations=["update", "delete"], writable_fields=["name"], **hooks
    )
    assert "may not change" in rep.error("update_record", "tag", pk=101, values={"name": "x"})
    assert rep.data("delete_record", "tag", pk=102)["deleted"] == {"trade.tag": 1}


@pytest.mark.parametrize(
    ("attributes", "mend"),
    [
        ({"queryset": m.Region.objects.none()}, "get_queryset"),
        ({"has_update_permission": lambda self, request, obj: False}, "has_change_permission"),
        ({"has_view_permission": lambda self, request, obj=None: obj is None}, "get_queryset"),
        ({"enabled": False}, "enabled=..."),
    ],
)
def test_a_restriction_that_would_be_ignored_is_refused_when_declared(server, attributes, mend):
    resource = type("Regions", (ModelResource,), {"fields": ["code"], **attributes})
    with pytest.raises(TypeError, match=mend):
        server.model(m.Region)(resource)


def test_an_async_permission_hook_is_refused_when_declared(server):
    async def never(request):
        return False

    with pytest.raises(TypeError, match="plain def"):
        server.model(User, fields=["id"], has_view_permission=never)
