from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import Permission

from mcp_app import ModelResource
from mcp_app.testing import Client
from tests.orm.trade import models as m


def declare(server):
    """A rep sees their own customers, and nobody sees secret products or internal tags."""

    @server.model(m.Customer)
    class Customers(ModelResource):
        fields = ["id", "name", "country", "region", "orders", "profile", "initial"]
        operations = ["create", "update", "delete"]
        writable_fields = ["name", "country", "region"]

        def get_queryset(self, request):
            return m.Customer.objects.filter(rep=request.user)

        def get_initial(self, request):
            return {"rep": request.user}

    @server.model(m.Order)
    class Orders(ModelResource):
        writable_fields = ["customer", "referrer", "status", "total", "placed_at", "priority"]
        fields = ["id", *writable_fields, "shipped_at", "lines", "payments"]
        search_fields = ["customer__name", "lines__product__name"]
        operations = ["create", "update", "delete"]

        def get_queryset(self, request):
            return m.Order.objects.filter(customer__rep=request.user).exclude(priority=-1)

    server.model(
        m.Line,
        fields="__all__",
        get_queryset=lambda request: m.Line.objects.filter(order__customer__rep=request.user),
    )
    server.model(
        m.Payment,
        fields="__all__",
        get_queryset=lambda request: m.Payment.objects.filter(amount__gt=0),
    )
    server.model(
        m.Product,
        fields=["id", "name", "price", "tags", "lines", "notes", "stock"],
        operations=["create", "update", "delete"],
        writable_fields=["name", "price", "tags"],
        get_queryset=lambda request: m.Product.objects.filter(is_secret=False),
    )
    server.model(
        m.Tag,
        fields=["id", "name", "products"],
        operations=["create"],
        writable_fields=["name"],
        get_queryset=lambda request: m.Tag.objects.filter(is_internal=False),
    )
    server.model(m.Note, fields=["id", "text"], scoped_by=None)
    server.model(m.Profile, fields="__all__", scoped_by="customer")
    server.model(m.Region, fields="__all__")
    server.model(
        m.Stock,
        fields="__all__",
        scoped_by="product",
        operations=["create", "update", "delete"],
        writable_fields=["product", "region", "units"],
    )
    names = [f.name for f in m.Sample._meta.fields if f.name not in ("id", "upload", "double")]
    server.model(m.Sample, fields="__all__", operations=["create", "update"], writable_fields=names)


class Caller(Client):
    def data(self, tool, model, **arguments):
        result = self.call(tool, model=f"trade.{model}", **arguments)
        assert not result.is_error, result.text
        return result.data

    def error(self, tool, model, **arguments):
        result = self.call(tool, model=f"trade.{model}", **arguments)
        assert result.is_error, result.text
        assert "failed on the server" not in result.text
        return result.text

    def rows(self, model, **arguments):
        return self.data("query_records", model, **arguments)["rows"]

    def keys(self, model, filter=None, **arguments):
        return [row["id"] for row in self.rows(model, filter=filter, fields=["id"], **arguments)]

    def totals(self, model, **arguments):
        rows = self.data("aggregate_records", model, **arguments)["rows"]
        return [tuple(row.values()) for row in rows]

    def pages(self, model, **arguments):
        page = {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = self.data("query_records", model, cursor=page["next_cursor"], **arguments)
            yield page


@pytest.fixture
def rep(server, user, configure):
    """A client with every permission on the trade's models, which a test then declares."""
    configure(AUDIT=False)
    user.user_permissions.set(Permission.objects.filter(content_type__app_label="trade"))
    return Caller(user, server=server)


@pytest.fixture
def revoke(user):
    return lambda *names: user.user_permissions.remove(
        *Permission.objects.filter(content_type__app_label="trade", codename__in=names)
    )


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def rows(user, django_user_model):
    rival = django_user_model.objects.create_user("rival")
    m.Region.objects.create(code="EU", name="Europe")
    m.Customer.objects.bulk_create(
        [
            m.Customer(id=101, name="Acme", country="DE", rep=user, region_id="EU", score=1),
            m.Customer(id=102, name="Bolt", country="FR", rep=user, score=9),
            m.Customer(id=103, name="Cove", country="FR", rep=user),
            m.Customer(id=104, name="Hidden", country="US", rep=rival),
        ]
    )
    m.Profile.objects.create(id=101, customer_id=101, staff=12)
    tags = [(101, "red", False), (102, "big", False), (103, "internal", True)]
    m.Tag.objects.bulk_create(m.Tag(*tag) for tag in tags)
    for pk, name, price, tags in [
        (101, "Anvil", "10.10", [101, 102, 103]),
        (102, "Bell", "0.20", [101]),
        (103, "Secret", "99.00", [101]),
    ]:
        product = m.Product.objects.create(id=pk, name=name, price=price, is_secret=pk == 103)
        product.tags.set(tags)
    orders = [
        (101, 101, 104, "paid", "20.40", "2026-03-01T00:30", "2026-03-02T00:30", 1),
        (102, 101, 102, "new", "10.10", "2026-03-31T23:30", None, None),
        (103, 102, None, "paid", "99.20", "2026-04-15T12:00", "2026-04-17T12:00", 2),
        (104, 102, None, "void", "0.00", "2025-12-31T23:59:59.5", None, None),
        (105, 104, None, "paid", "500.00", "2026-03-05T12:00", None, 1),
    ]
    m.Order.objects.bulk_create(
        m.Order(*head, Decimal(total), at(placed), shipped and at(shipped), priority)
        for *head, total, placed, shipped, priority in orders
    )
    lines = [
        (101, 101, 101, 2, "10.10"),
        (102, 101, 102, 1, "0.20"),
        (103, 102, 101, 1, "10.10"),
        (104, 103, 103, 1, "99.00"),
        (105, 103, 102, 1, "0.20"),
        (106, 105, 101, 50, "10.00"),
    ]
    m.Line.objects.bulk_create(m.Line(*line) for line in lines)
    payments = [(101, 101, "10"), (102, 101, "10.4"), (103, 103, "50"), (104, 103, "-1")]
    m.Payment.objects.bulk_create(m.Payment(*payment) for payment in payments)
    m.Stock.objects.create(product_id=101, region_id="EU", units=5)
    return SimpleNamespace(rival=rival)


@pytest.fixture
def trade(server, rep, rows):
    """The same client, with the models declared and a few rows in them."""
    declare(server)
    return rep
