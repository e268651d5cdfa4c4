import pytest
from django.contrib.auth.models import Permission

from mcp_app.core.switches import set_switches
from mcp_app.models import SavedQuery
from mcp_app.testing import Client
from tests.admin.conftest import server  # noqa: F401 - the one that the admin sees.
from tests.admin.pages import ROOT, at, text

PAGE = f"{ROOT}savedquery/"
FORM = {
    "server": "desk",
    "name": "big_orders",
    "description": "Orders above an amount.",
    "sql": """SELECT id FROM trade_order WHERE total > :over AND placed_at >= :since
        AND (status = :status OR :status IS NULL) ORDER BY total DESC LIMIT :top""",
    "parameters": """over: decimal  # In euros
        since: date = 2026-01-01
        status: string = null
        top: integer = 10""",
}


@pytest.fixture
def saved(trade, admin_client):
    response = admin_client.post(f"{PAGE}add/", FORM)
    assert response.status_code == 302, text(response, ".errorlist")
    return SavedQuery.objects.get()


def test_a_saved_query_is_a_tool_under_each_callers_policy(saved, trade, server, rows):  # noqa: F811
    schema = trade.tools()["big_orders"]["inputSchema"]
    assert schema["required"] == ["over"]
    assert schema["properties"]["top"] == {"type": "integer", "default": 10}
    assert trade.call("big_orders", over="10.10").data["rows"] == [[103], [101]]
    assert trade.call("big_orders", over=-1, top="1", status="new").data["rows"] == [[102]]
    assert trade.call("big_orders", over=0, since="2026-04-01").data["rows"] == [[103]]
    assert trade.call("big_orders", over=0, status="' OR ''='").data["rows"] == []
    assert "over" in trade.call("big_orders", over="much").text
    assert "over" in trade.call("big_orders").text
    assert "big_orders" not in Client(rows.rival, server=server).tools()
    rows.rival.user_permissions.add(
        Permission.objects.get(codename="view_order", content_type__app_label="trade")
    )
    assert Client(rows.rival, server=server).call("big_orders", over=0).data["rows"] == [[105]]


def test_it_can_be_exported(saved, trade, client):
    url = trade.call("big_orders", over="10.10", export="csv").data["url"]
    assert client.get(url).getvalue().decode("utf-8-sig").split() == ["id", "103", "101"]


def test_it_has_a_switch_like_any_other(saved, trade, admin_client):
    assert "big_orders" in text(admin_client.get(at("tool:big_orders")))
    set_switches("desk", ["tool:query_sql"], enabled=False)
    assert "big_orders" in trade.tools()
    set_switches("desk", ["tool:big_orders"], enabled=False)
    assert "big_orders" not in trade.tools()


def test_clients_hear_of_each_change(
    saved, trade, admin_client, django_capture_on_commit_callbacks
):
    changed = FORM | {"description": "Large orders."}
    for action, form, left in [("change", changed, "Large orders."), ("delete", {"post": 1}, None)]:
        with trade.listen() as heard, django_capture_on_commit_callbacks(execute=True):
            admin_client.post(f"{PAGE}{saved.pk}/{action}/", form)
        assert "notifications/tools/list_changed" in [each["method"] for each in heard]
        assert trade.tools().get("big_orders", {}).get("description") == left


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"name": "query_sql"}, "named query_sql already"),
        ({"name": "two words"}, "Use letters"),
        ({"sql": "SELECT totl FROM trade_order"}, "Did you mean 'total'?"),
        ({"sql": "DELETE FROM trade_order"}, "Only one SELECT"),
        ({"sql": "SELECT 1 FROM trade_order WHERE sum(total) > 1"}, "The database refused"),
        ({"sql": "SELECT :other"}, ":other has no value"),
        ({"parameters": "over: money"}, "one of: string"),
        ({"parameters": "top: integer = ten"}, "'ten'"),
    ],
)
def test_a_mistake_is_shown_and_not_saved(trade, admin_client, change, problem):
    assert problem in text(admin_client.post(f"{PAGE}add/", FORM | change), ".errorlist")
    assert not SavedQuery.objects.exists()
