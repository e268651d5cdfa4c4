"""Rows that belong to others are as visible as those."""

import pytest

from mcp_app.orm.checks import check_keys
from tests.orm.trade import models as m


@pytest.fixture
def customers(server, rep, rows):
    server.model(
        m.Customer,
        fields=["id"],
        get_queryset=lambda request: m.Customer.objects.filter(rep=request.user),
    )


def findings(server):
    return [(error.id, error.hint) for error in check_keys(server.index.by_kind["model"])]


def test_a_scope_is_handed_down_a_chain(server, rep, customers):
    server.model(m.Order, fields=["id"], scoped_by="customer")
    server.model(m.Line, fields="__all__", scoped_by="order", operations=["delete"])
    assert rep.keys("line") == [101, 102, 103, 104, 105]
    assert rep.totals("line", metrics=["sum(quantity)"]) == [(6,)]
    assert "no trade.line" in rep.error("delete_record", "line", pk=106)
    assert findings(server) == []


def test_the_parent_scopes_its_rows_even_for_a_caller_who_may_not_list_it(
    server, rep, customers, revoke
):
    server.model(m.Line, fields=["id"], scoped_by="order__customer")
    revoke("view_customer")
    assert rep.keys("line") == [101, 102, 103, 104, 105]


def test_every_parent_and_the_own_queryset_must_agree(server, rep, customers):
    server.model(
        m.Order,
        fields=["id"],
        scoped_by=["customer", "referrer"],
        get_queryset=lambda request: m.Order.objects.exclude(status="void"),
    )
    assert rep.keys("order") == [102]


def test_none_shows_every_row(server, rep, customers):
    server.model(m.Line, fields=["id"], scoped_by=None)
    assert len(rep.keys("line")) == 6
    assert findings(server) == []


def test_a_model_below_a_scope_must_declare_its_own(server, rep, customers):
    server.model(m.Line, fields=["id", "product"], operations=["delete"])
    server.model(m.Product, fields=["id", "lines"])
    line = "scoped_by='order__customer'"
    ((code, hint),) = findings(server)
    assert code == "mcp_app.E110"
    assert line in hint
    assert line in rep.error("query_records", "line")
    assert line in rep.error("aggregate_records", "line")
    assert line in rep.error("aggregate_records", "product", metrics=["count(lines)"])
    assert line in rep.error("delete_record", "line", pk=106)
    assert rep.keys("product") == [101, 102, 103]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("lines", "no foreign key"),
        ("custmer", "no foreign key"),
        ("customer__region", "not declared"),
    ],
)
def test_a_wrong_parent_is_refused(server, rep, customers, path, words):
    server.model(m.Order, fields=["id"], scoped_by=path)
    assert words in rep.error("query_records", "order")
    assert [code for code, _ in findings(server)] == ["mcp_app.E110"]


def test_a_circle_is_refused(server, rep):
    server.model(m.Badge, fields=["customer"], scoped_by="replaces")
    assert "circle" in rep.error("query_records", "badge")


@pytest.fixture
def products(server, rep, rows):
    server.model(
        m.Product, fields=["id"], get_queryset=lambda _: m.Product.objects.filter(is_secret=False)
    )


def test_a_proxy_of_a_scoped_model_must_declare_its_own(server, rep, products):
    server.model(m.Bargain, fields=["id"])
    assert "get_queryset()" in rep.error("query_records", "bargain")
    assert [code for code, _ in findings(server)] == ["mcp_app.E110"]


def test_a_child_model_is_scoped_by_its_parents_row(server, rep, products):
    for pk in 201, 202:
        m.Book.objects.create(id=pk, price=1, pages=1, is_secret=pk == 202)
    server.model(m.Book, fields=["id"], scoped_by="product_ptr")
    assert rep.keys("book") == [201]


@pytest.mark.django_db(databases=["default", "other"])
@pytest.mark.parametrize("by", ["scoped_by", "subquery"])
def test_a_scope_of_another_database_is_never_tried_on_this_one(server, rep, rows, by):
    """Neither does it help that the same SQL has been compiled for a caller of this database."""

    def customers(request):
        return m.Customer.objects.using(alias).filter(rep=request.user)

    def orders(request):
        return m.Order.objects.filter(customer__in=customers(request))

    server.model(m.Customer, fields=["id"], get_queryset=customers)
    options = {"scoped_by": "customer"} if by == "scoped_by" else {"get_queryset": orders}
    server.model(m.Order, fields=["id"], **options)
    alias = "default"
    assert rep.keys("order") == [101, 102, 103, 104]
    alias = "other"
    assert rep.error("query_records", "order")


class CustomersElsewhere:
    def db_for_read(self, model, **hints):
        return "other" if model is m.Customer else None

    db_for_write = db_for_read


@pytest.mark.django_db(databases=["default", "other"])
def test_a_parent_that_is_routed_elsewhere_is_refused(server, rep, customers, settings):
    server.model(m.Order, fields=["id"], scoped_by="customer")
    settings.DATABASE_ROUTERS = [CustomersElsewhere()]
    assert "another database" in rep.error("query_records", "order")
