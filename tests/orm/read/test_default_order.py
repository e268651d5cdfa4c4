"""With no order_by, rows come as the project's queryset gives them."""

import pytest
from django.db.models import Case, Exists, F, OuterRef, Q, Value, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Concat, Length, Lower, Random, TruncDate
from django.utils import timezone

from tests.orm.conftest import at
from tests.orm.trade import models as m

FIELDS = ["id", "customer", "status", "total", "placed_at", "priority"]
ORDERINGS = [
    ["customer"],
    ["-customer", "-total"],
    ["customer_id"],
    [F("customer")],
    [Lower("customer__name").desc()],
    [Length("status"), "-total"],
    [Concat("status", Value("%"), "customer__name")],
    [(F("total") * 3 - F("id")).desc()],
    [Case(When(status="void", then=0), When(Q(total__gt=2) | Q(priority=1), then=1), default=2)],
    [F("priority").desc(nulls_first=True)],
    ["-placed_at__month"],
    [TruncDate("placed_at")],
]


@pytest.fixture
def orders(rows, user):
    m.Customer.objects.create(id=105, name="aardvark", rep=user, score=5)
    m.Order.objects.bulk_create(
        m.Order(
            id=200 + n,
            customer_id=[101, 102, 103, 105][n % 4],
            status=["new", "paid", "void"][n % 3],
            total=n % 5 + 0.1,
            placed_at=at(f"2026-0{n % 3 + 1}-01T{n % 24:02}:00"),
            priority=n % 3 or None,
            margin=-n,
        )
        for n in range(24)
    )


@pytest.fixture
def declare(server, orders):
    def declare(queryset, customer=("id", "name", "score", "orders"), **options):
        server.model(m.Customer, fields=list(customer), **options)
        server.model(m.Order, fields=FIELDS, get_queryset=lambda request: queryset.all())

    return declare


def paged(rep):
    pages = rep.pages("order", fields=["id"], limit=4)
    return [row["id"] for page in pages for row in page["rows"]]


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("ordering", ORDERINGS, ids=str)
def test_pages_and_nested_lists_are_in_the_querysets_order(declare, rep, ordering, is_reversed):
    queryset = m.Order.objects.order_by(*ordering, "id")
    declare(queryset := queryset.reverse() if is_reversed else queryset)
    assert paged(rep) == [order.pk for order in queryset]
    (nested,) = rep.rows("customer", filter={"id": 102}, fields=["orders"])
    assert nested["orders"] == [order.pk for order in queryset.filter(customer=102)]


def test_a_relation_follows_an_expression_in_its_models_ordering(declare, rep, monkeypatch):
    monkeypatch.setattr(m.Customer._meta, "ordering", [Lower("name")])
    declare(queryset := m.Order.objects.order_by("-customer", "id"))
    assert paged(rep) == [order.pk for order in queryset]


def test_an_expression_is_in_each_requests_time_zone(declare, rep):
    declare(queryset := m.Order.objects.order_by(TruncDate("placed_at"), "id"))
    for zone in "UTC", "Etc/GMT+12":
        with timezone.override(zone):
            assert paged(rep) == [order.pk for order in queryset.all()]


@pytest.mark.parametrize(
    "item",
    [
        F("margin") + F("id"),
        Case(When(margin__lt=-5, then=0), default=F("id")),
        Lower("customer__name"),
        F("id") * Random(),
        F("id") * RawSQL("margin", [], m.Order._meta.get_field("margin")),
        Exists(m.Order.objects.filter(pk=OuterRef("pk"), margin__lt=-5)),
        Case(When(id__in=m.Order.objects.filter(margin__lt=-5).values("id"), then=0), default=1),
    ],
    ids=lambda item: type(item).__name__,
)
def test_what_does_not_follow_from_the_fields_that_are_shown_is_skipped(declare, rep, item):
    declare(m.Order.objects.order_by(item), masked_fields=["name"])
    assert paged(rep) == sorted(m.Order.objects.values_list("pk", flat=True))


def test_a_relation_whose_ordering_is_hidden_goes_by_its_key(declare, rep):
    declare(m.Order.objects.order_by("customer"), customer=["id", "name"])
    assert paged(rep) == [order.pk for order in m.Order.objects.order_by("customer_id", "id")]
