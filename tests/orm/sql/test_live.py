"""The demo on a running server, with the official client and Chromium."""

import time

import pytest

from tests.admin.browser import new_page, signed_in
from tests.admin.pages import ROOT
from tests.demo.users import OfficialClient, Terminal

pytestmark = pytest.mark.services

BEST = """SELECT status, count(*) AS orders, sum(total) AS total FROM shop_order
WHERE placed_at >= :since GROUP BY status ORDER BY total DESC LIMIT :top"""


def test_a_query_saved_in_the_admin_reaches_a_connected_client(tmp_path):
    demo = Terminal.in_demo(tmp_path, DEMO_PASSWORD="for-tests")
    demo.manage("demo")
    with (
        demo.serving(),
        OfficialClient(demo.site, demo.manage("mcp", "token", "rep")) as client,
        signed_in(demo.site, "admin", "for-tests") as browser,
        new_page(browser) as page,
    ):
        page.goto(f"{ROOT}savedquery/add/")
        page.fill("#id_name", "best_statuses")
        page.fill("#id_description", "Orders by status.")
        page.fill("#id_sql", BEST.replace("sum(total)", "sum(totl)"))
        page.fill("#id_parameters", "since: date\ntop: integer = 2")
        page.click("[name=_save]")
        assert "Did you mean 'total'?" in page.inner_text(".errorlist")
        page.fill("#id_sql", BEST)
        page.click("[name=_save]")
        client.do("wait_for_list_changed")
        saved = client.data("best_statuses", since="1 January 2000")
        asked = client.data(
            "query_sql", sql=BEST.replace(":since", "'2000-01-01'").replace(":top", "2")
        )
        totals = client.data(
            "aggregate_records",
            model="shop.order",
            group_by=["status"],
            metrics={"orders": "count()", "total": "sum(total)"},
            order_by=["-total"],
            limit=2,
            format="table",
        )
        assert saved["rows"] == asked["rows"] == totals["rows"] != []
        deadline = time.monotonic() + 20
        while page.goto(f"{ROOT}auditentry/") and "query_sql" not in page.inner_text(
            "#changelist-form"
        ):
            assert time.monotonic() < deadline, "Entries are written in batches, but not so late."
