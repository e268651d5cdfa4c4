"""The demo as its user meets it: on daphne, through the official clients and the admin."""

import csv
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import pytest

from tests.demo.users import OfficialClient, Terminal, browser, read_welcome, submit
from tests.environments import environment


@pytest.fixture(scope="module")
def admin(demo):
    with OfficialClient(demo.site, demo.welcome.token) as client:
        yield client


@pytest.fixture(scope="module")
def rep(demo):
    with OfficialClient(demo.site, demo.manage("mcp", "token", "rep")) as client:
        yield client


def first(client, model, **lookups):
    return client.data("query_records", model=model, filter=lookups, limit=1)["rows"][0]


def count(client, model):
    result = client.data("aggregate_records", model=model, metrics={"rows": "count()"})
    return result["rows"][0]["rows"]


@pytest.mark.parametrize(
    "revisions",
    [["2026-07-28"], pytest.param(["2026-07-28", "2025-11-25"], marks=pytest.mark.services)],
    ids=["2.x", "2.x-and-1.x"],
)
def test_clients_read_query_call_a_view_and_hear_it_switched_off(demo, revisions):
    def connect(revision):
        old = revision == "2025-11-25"
        python = environment("mcp-1.30", "mcp==1.30.*") if old else sys.executable
        return stack.enter_context(OfficialClient(demo.site, demo.welcome.token, python))

    def assert_all_hear(is_on):
        for client in clients:
            client.do("wait_for_list_changed")
            assert ("shop_order_detail" in client.tools()) is is_on
            if not is_on:
                assert "shop_order_detail" in client.refusal("shop_order_detail", pk=7)

    with ExitStack() as stack:
        clients = [connect(revision) for revision in revisions]
        assert [client.revision for client in clients] == revisions
        for client in clients:
            order = client.read("django://shop/order/7")
            assert first(client, "shop.order", id=7)["total"] == order["total"]
            assert f"€{Decimal(order['total']):,}" in client.text("shop_order_detail", pk=7)

        demo.manage("mcp", "disable", "shop_order_detail")
        assert_all_hear(is_on=False)
        demo.manage("mcp", "enable", "shop_order_detail")
        assert_all_hear(is_on=True)

        with browser(demo.site, "admin", demo.welcome.password) as session:
            for is_on in (False, True):
                switch = "/admin/mcp_app/switch/default:tool:shop_order_detail/switch/"
                assert submit(session, switch, enabled=int(is_on)).status_code == 302
                assert_all_hear(is_on)


def test_running_it_again_keeps_the_data_the_login_and_earlier_tokens(demo, admin):
    admin.data("update_record", model="shop.order", pk=1, values={"note": "Keep this."})
    orders = count(admin, "shop.order")

    again = read_welcome(demo.manage("demo", "--port", demo.port))

    assert again.password == demo.welcome.password
    assert f"{demo.site}/mcp --header 'Authorization: Bearer {again.token}'" in again.text
    assert admin.read("django://shop/order/1")["note"] == "Keep this."
    assert count(admin, "shop.order") == orders >= 1500


def test_order_totals_are_the_sums_of_their_lines(admin):
    def total(model, metric):
        result = admin.data("aggregate_records", model=model, metrics={"euros": metric})
        return Decimal(result["rows"][0]["euros"])

    assert total("shop.order", "sum(total)") == total("shop.orderline", "sum(quantity*unit_price)")


def test_rep_reaches_only_their_own_customers_by_any_route(admin, rep):
    countries = rep.data("query_records", model="shop.customer", fields=["country"], limit=500)
    assert {row["country"] for row in countries["rows"]} == {"DE", "IE", "NL"}

    foreign = first(admin, "shop.order", customer__country="IT", status="shipped")
    pk, customer = foreign["id"], foreign["customer"]
    assert "raised" in rep.attempt("read_resource", f"django://shop/order/{pk}")
    assert "raised" in rep.attempt("get_prompt", "review", {"order": str(pk)})
    rep.refusal("shop_order_detail", pk=pk)
    rep.refusal("shipping_cost", order=pk)
    rep.refusal("update_customer", pk=customer, city="Cork")
    rep.refusal("place_order", customer=customer, product=1, quantity=1)
    rep.refusal("update_record", model="shop.order", pk=pk, values={"note": "Mine"})
    assert "Milano" not in rep.text("shop_search", q="Mil")
    assert "Milano" in admin.text("shop_search", q="Mil")
    assert first(admin, "shop.order", id=pk) == foreign


def test_unlisted_fields_are_out_of_reach(admin):
    assert "cost" in admin.refusal("query_records", model="shop.product", fields=["cost"])
    assert "credit_notes" not in admin.read("django://shop/customer/1")


def test_pages_and_downloads_are_tools(admin):
    assert "Best customers" in admin.text("shop_dashboard")
    paid = admin.text("shop_order_list", status="Paid", page=2)
    assert "Page 2 of" in paid
    assert paid.count("| Paid |") == 25

    placed = date.fromisoformat(admin.read("django://shop/order/700")["placed_at"][:10])
    assert f"700,{placed}," in admin.text("shop_orders_csv", year=placed.year, month=placed.month)

    assert "month from 1 to 12" in admin.refusal("shop_orders_csv", year=2026, month=13)
    assert "year from 2000" in admin.refusal("export_orders", year=0)

    low = admin.data("shop_low_stock", below=100)["products"]
    assert 0 < len(low) < 47
    assert all(product["stock"] < 100 for product in low)


def test_an_order_is_placed_paid_and_refunded_through_the_shops_own_forms(demo, admin, rep):
    product = first(admin, "shop.product", stock__gt=5, stock__lt=400)
    wanted = {"customer": 1, "product": product["id"]}
    assert "are in stock" in admin.refusal("place_order", **wanted, quantity=500)
    pk = int(
        re.search(r"Order (\d+) was placed", admin.text("place_order", **wanted, quantity=2))[1]
    )
    assert Decimal(first(admin, "shop.order", id=pk)["total"]) == 2 * Decimal(product["price"])
    assert first(admin, "shop.product", id=product["id"])["stock"] == product["stock"] - 2

    def refund():
        return submit(session, f"/orders/{pk}/refund/", reason="late").text

    assert "status" in admin.refusal(
        "update_record", model="shop.order", pk=pk, values={"status": "paid"}
    )
    with browser(demo.site, "admin", demo.welcome.password) as session:
        assert "is pending" in refund()
        assert "marked as paid: 1" in admin.text("shop_order_mark_paid", pks=[pk])
        assert admin.data("refund_order", pk=pk, reason="late")["job_status"] == "pending"
        assert first(admin, "shop.order", id=pk)["status"] == "paid"
        assert refund() == ""
        assert "is refunded" in refund()


def test_a_rep_places_an_order_of_several_lines_and_undoes_it(admin, rep):
    products = admin.data("query_records", model="shop.product", filter={"stock__gt": 9}, limit=2)
    lines = [{"product": product["id"], "quantity": 3} for product in products["rows"]]
    values = {"customer": first(rep, "shop.customer")["id"], "lines": lines}

    def stocks():
        return [first(admin, "shop.product", id=line["product"])["stock"] for line in lines]

    before, orders = stocks(), count(admin, "shop.order")
    too_many = values | {"lines": [*lines, {**lines[0], "quantity": 9999}]}
    assert "are in stock" in rep.refusal("create_record", model="shop.order", values=too_many)
    made = rep.data("create_record", model="shop.order", values=values)

    assert Decimal(made["record"]["total"]) == sum(
        3 * Decimal(p["price"]) for p in products["rows"]
    )
    assert stocks() == [stock - 3 for stock in before]
    rep.data("undo_change", change=made["change"])
    assert (stocks(), count(admin, "shop.order")) == (before, orders)


def test_a_double_click_places_one_order(demo, admin):
    orders, product = count(admin, "shop.order"), first(admin, "shop.product", stock__gt=9)
    with browser(demo.site, "admin", demo.welcome.password) as session:
        key = re.search(r'name="key" value="(.+?)"', session.get("/orders/new/").text)[1]
        form = {"customer": 1, "product": product["id"], "quantity": 1, "key": key}
        with ThreadPoolExecutor() as pool:
            one, two = pool.map(lambda _: submit(session, "/orders/new/", **form), range(2))
        other = submit(session, "/orders/new/", **form | {"quantity": 2})
    assert one.headers["Location"] == two.headers["Location"]
    assert "placed an order already" in other.text
    assert count(admin, "shop.order") == orders + 1


def test_search_finds_an_order_and_says_how_many_match(admin):
    assert "/orders/700/" in admin.text("shop_search", q="Order #700")
    last = admin.text("shop_search", q="", page=6)
    assert "Customers (120)" in last and "Page 6 of 6" in last


def test_update_view_keeps_the_fields_that_were_left_out(admin):
    before = first(admin, "shop.customer", id=2)
    admin.text("update_customer", pk=2, city="Cork")
    assert first(admin, "shop.customer", id=2) == {**before, "city": "Cork"}
    assert "invoices" not in before["email"]


def test_rest_api_filters_and_keeps_its_permissions(admin, rep):
    (tea, *_) = rep.data("shop_product_list", category="tea", search="sencha")["results"]
    assert tea["name"].startswith("Sencha")
    rep.refusal("restock_product", pk=tea["id"], units=5)
    assert admin.data("restock_product", pk=tea["id"], units=5)["stock"] == tea["stock"] + 5


def test_functions_are_a_tool_a_prompt_and_a_resource(admin):
    plain, express = (
        Decimal(admin.data("shipping_cost", order=7, express=express)["result"])
        for express in (False, True)
    )
    assert express > plain > Decimal("4.90")
    prompt = admin.do("get_prompt", "review", {"order": "7"})
    assert prompt["messages"][0]["content"]["text"].startswith("Review order 7 from")
    assert "30 days" in admin.do("read_resource", "shop://terms")["contents"][0]["text"]


def test_export_runs_as_a_job_with_progress_and_only_the_callers_rows(rep):
    answer = rep.do("call_tool", "export_orders", {"year": date.today().year - 1})

    assert len(answer["progress"]) > 1
    assert answer["progress"][-1] == [12, 12, "December"]
    rows = csv.DictReader(answer["content"][0]["text"].splitlines())
    assert {row["country"] for row in rows} == {"DE", "IE", "NL"}


def test_shop_works_in_a_browser(demo):
    with browser(demo.site, "admin", demo.welcome.password, login="/accounts/login/") as session:
        pages = "/ /orders/ /orders/7/ /orders/7/refund/ /orders/new/ /customers/ /customers/1/"
        pages += " /customers/1/edit/ /search/?q=tea /api/products/ /static/shop/shop.css"
        pages += " /admin/shop/order/ /admin/shop/order/7/change/ /static/admin/css/base.css"
        assert {page: session.get(page).status_code for page in pages.split()} == dict.fromkeys(
            pages.split(), 200
        )
        assert session.post("/orders/7/refund/", data={"reason": "late"}).status_code == 403
        assert "This field is required" in submit(session, "/orders/7/refund/").text


def test_demo_passes_its_checks_and_has_all_its_migrations(demo):
    assert "no issues" in demo.manage("check", "--fail-level", "WARNING")
    assert "No changes" in demo.manage("makemigrations", "--check", "--dry-run")


@pytest.mark.services
@pytest.mark.timeout(400)
def test_make_demo_sets_everything_up_by_itself(tmp_path):
    terminal = Terminal.in_demo(tmp_path)
    options = [f"PYTHON={sys.executable}", f"VENV={tmp_path}/venv", f"PORT={terminal.port}"]

    with (
        terminal.serving("make", "demo", *options) as output,
        OfficialClient(terminal.site, read_welcome(output).token) as client,
    ):
        assert f"MCP URL   {terminal.site}/mcp" in output
        assert "Order 7" in client.text("shop_order_detail", pk=7)
