import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.urls import path

from mcp_app import Server
from mcp_app.admin import register
from mcp_app.core.registry import list_topic, served
from mcp_app.core.switches import set_switches
from mcp_app.events import hub
from mcp_app.extensions import make_tool, rename
from mcp_app.models import Switch
from mcp_app.testing import Client
from tests.admin.pages import (
    COMPONENTS,
    FETCH,
    MARKUP,
    ROOT,
    assert_inert,
    at,
    fields_of,
    parse,
    text,
    texts,
)

back_office = admin.AdminSite("back_office")
register(back_office)
urlpatterns = [path("office/", back_office.urls)]


def look_up(sku: str) -> str:
    """Find a product."""
    return sku


def refund() -> str:
    """Give money back."""
    return "done"


@pytest.fixture(autouse=True)
def declared(server):
    server.tool(look_up, read_only=True, tags={"catalogue"})
    server.tool(refund, tags={"money"})
    server.prompt(name="greet")(lambda: "Hello")
    server.resource("notes://terms", name="terms")(lambda: "Pay on time.")
    server.model(
        Group,
        fields=["id", "name"],
        operations=["create", "update", "delete"],
        writable_fields=["name"],
    )


@pytest.fixture
def heard(server):
    lists = []
    subscriptions = [
        (list_topic("desk", kind), lambda event, kind=kind: lists.append(kind))
        for kind in ("tool", "resource", "prompt")
    ]
    for subscription in subscriptions:
        hub.subscribe(*subscription)
    yield lists
    for subscription in subscriptions:
        hub.unsubscribe(*subscription)


def names(client, **query):
    """Without our own tools, of which some have nothing to serve here."""
    ours = {each.name for each in served["desk"].index if each.builtin}
    return [n for n in texts(client.get(COMPONENTS, query), ".mcp-name > a") if n not in ours]


def act(client, action, *keys, query="", **more):
    chosen = [f"desk:{key}" for key in keys]
    data = {"action": action, "index": 0, "_selected_action": chosen, **more}
    return client.post(COMPONENTS + query, data)


def history(client, key):
    return texts(client.get(at(key, "history")), "#change-history tbody td:last-child")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"q": " MONEY back"}, ["refund"]),
        ({"q": "notes://"}, ["terms"]),
        ({"kind": "prompt"}, ["greet"]),
        ({"tag": "catalogue"}, ["look_up"]),
        ({"tag": "unheard of"}, []),
        ({"app": "auth", "kind": "model"}, ["auth.group"]),
        ({"state": "off"}, ["greet"]),
        ({"state": "writes", "tag": "money"}, ["refund"]),
        ({"kind": "prompt", "p": "99", "o": "3"}, ["greet"]),
    ],
)
def test_search_and_filters(admin_client, query, expected):
    set_switches("desk", ["prompt:greet"], enabled=False)
    assert names(admin_client, **query) == expected


def test_every_component_is_listed_and_has_a_page(admin_client, server):
    links = parse(admin_client.get(COMPONENTS)).select(".mcp-name > a")
    assert len({link["href"] for link in links}) == len(list(server.index))
    for link in links:
        assert link.text in text(admin_client.get(link["href"]))
    assert not Switch.objects.exists()


def test_page_shows_schema_place_and_size(admin_client):
    page = text(admin_client.get(at("tool:look_up")))
    assert '"required": [ "sku" ]' in page
    assert f"tests/admin/test_components.py:{look_up.__code__.co_firstlineno}" in page
    assert "bytes, about" in page


def test_a_click_is_enforced_and_in_the_history(admin_client, mcp_client):
    for _ in range(2):  # The second comes from a stale page.
        assert admin_client.post(at("tool:refund", "switch"), {"enabled": 0}).url == COMPONENTS
        assert "refund" not in mcp_client.tools()
    admin_client.post(at("tool:refund", "switch"), {"enabled": 1})
    assert "refund" in mcp_client.tools()
    assert history(admin_client, "tool:refund") == ["Switched off.", "Switched on."]
    assert "refund" in text(admin_client.get(LogEntry.objects.first().get_admin_url()), "h1")


def test_bad_requests_change_nothing(admin_client):
    assert admin_client.get(at("tool:refund", "switch")).status_code == 405
    assert admin_client.post(at("tool:refund", "switch"), {"enabled": "?"}).status_code == 400
    assert admin_client.post(at("tool:gone", "switch"), {"enabled": 0}).status_code == 404
    assert not Switch.objects.exists()


def test_bulk_change_is_announced_once_after_commit(
    admin_client, mcp_client, heard, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        act(admin_client, "switch_off", "tool:refund", "tool:look_up", "prompt:greet")
        assert heard == []
    assert sorted(heard) == ["prompt", "tool"]
    assert not {"refund", "look_up"} & set(mcp_client.tools())
    assert LogEntry.objects.count() == 3


def test_change_that_cannot_be_logged_is_undone_and_unannounced(
    admin_client, heard, monkeypatch, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(type(LogEntry.objects), "log_actions", lambda *args: 1 / 0)
    with django_capture_on_commit_callbacks(execute=True), pytest.raises(ZeroDivisionError):
        act(admin_client, "switch_off", "tool:refund")
    assert (heard, Switch.objects.count()) == ([], 0)


def test_select_all_keeps_to_the_filter_across_pages(admin_client, server, mcp_client):
    for number in range(120):
        server.tool(refund, name=f"spare_{number}", tags={"spare"})
    assert len(names(admin_client, tag="spare", p=2)) == 20
    act(admin_client, "switch_off", "tool:spare_0", query="?tag=spare", select_across=1)
    assert set(mcp_client.tools()) == {"look_up", "refund"}


def test_read_only_withdraws_writes_and_keeps_their_switches(admin_client, mcp_client):
    admin_client.post(at(Switch.WRITES, "switch"), {"enabled": 0})
    assert set(mcp_client.tools()) == {"look_up"}
    assert "Server is read-only" in text(admin_client.get(COMPONENTS, {"q": "refund"}))
    admin_client.post(at(Switch.WRITES, "switch"), {"enabled": 1})
    assert "refund" in mcp_client.tools()
    assert history(admin_client, Switch.WRITES) == [
        "Switched read-only on.",
        "Switched read-only off.",
    ]


def test_switching_on_what_is_on_adds_no_history(admin_client):
    act(admin_client, "switch_on", "tool:refund")
    admin_client.post(at("tool:refund", "switch"), {"enabled": 1})
    assert not LogEntry.objects.exists()


def test_what_nobody_can_get_is_not_shown_as_on(admin_client, server):
    def idle():
        rows = parse(admin_client.get(COMPONENTS)).select("#result_list tr:has(.mcp-idle)")
        return {row.select_one(".mcp-name a").text: row.select_one(".mcp-bad").text for row in rows}

    server.tool(name="choosy", permission=lambda request: request.user.username == "x")(lambda: 1)
    unused = idle()
    assert unused.keys().isdisjoint({"choosy", "query_records"})
    set_switches("desk", ["operation:auth.group.delete"], enabled=False)
    set_switches("desk", ["tool:refund"], groups=[404])
    assert idle() == unused | {
        "delete_record": "Nothing to serve",
        "refund": "Its groups are deleted",
    }
    assert set(names(admin_client, state="off")) == {"refund", "auth.group.delete"}
    reply = admin_client.post(at("model:auth.group", "switch"), {"enabled": 0}, headers=FETCH)
    assert parse(reply).select_one("[aria-label=query_records].mcp-idle")
    assert idle()["auth.group.create"] == "Off with auth.group"


def test_approval_can_be_required_but_the_codes_cannot_be_waived(admin_client, server):
    server.tool(refund, name="write_off", approval=True)
    admin_client.post(at("tool:refund"), {"approval": "on"})
    admin_client.post(at("tool:write_off"), {})
    assert names(admin_client, state="approval") == ["refund", "write_off"]
    admin_client.post(at("tool:refund"), {})
    assert names(admin_client, state="approval") == ["write_off"]
    assert history(admin_client, "tool:refund") == ["Required approval.", "Waived approval."]
    assert parse(admin_client.get(at("tool:query_records"))).select("[name=approval]")
    assert not parse(admin_client.get(at("tool:get_job"))).select("[name=approval]")


def test_a_tab_that_was_open_keeps_what_another_changed(admin_client):
    stale = fields_of(admin_client.get(at("tool:refund")), ".mcp-stacked form")
    group = Group.objects.create(name="Accounts")
    admin_client.post(at("tool:refund"), {"groups": [group.pk], "approval": "on"})
    admin_client.post(at("tool:refund"), stale | {"description": "Ask first."})
    saved = Switch.objects.values_list("groups", "approval", "description").get()
    assert saved == ([str(group.pk)], True, "Ask first.")


def test_rewording_a_model_or_an_operation_reaches_clients(admin_client, server, admin_user):
    admin_client.post(at("model:auth.group"), {"description": "Teams."})
    admin_client.post(at("operation:auth.group.delete"), {"description": "Only empty ones."})
    client = Client(admin_user, server=server)
    listed = client.exchange("resources/list", {})["resources"]
    assert {each["name"]: each.get("description") for each in listed}["auth.group"] == "Teams."
    assert "Only empty ones." in client.call("describe_models", models=["auth.group"]).text


def test_a_models_writes_are_switched_apart_from_its_reads(admin_client, server, user, mcp_client):
    type(user).objects.update(is_superuser=True)
    create = server.index.by_kind["operation"]["auth.group.create"]
    assert "create_record" in mcp_client.tools()
    admin_client.post(at(create.key, "switch"), {"enabled": 0})
    assert "create_record" not in mcp_client.tools()
    assert mcp_client.call("query_records", model="auth.group").data["rows"] == []


def test_switch_survives_its_component_leaving_the_code(admin_client, server):
    admin_client.post(at("tool:refund", "switch"), {"enabled": 0})
    server.remove_tool("refund")
    assert "refund" not in names(admin_client)
    server.add_tool(refund)
    assert names(admin_client, state="off") == ["refund"]


def test_restriction_outlasts_its_group_until_it_is_lifted(admin_client, user, mcp_client):
    group = Group.objects.create(name="Accounts")
    admin_client.post(at("tool:refund"), {"groups": [group.pk]})
    assert "refund" not in mcp_client.tools()
    user.groups.add(group)
    assert "refund" in mcp_client.tools()

    group.delete()
    ticked = [
        box["value"] for box in parse(admin_client.get(at("tool:refund"))).select("[checked]")
    ]
    admin_client.post(at("tool:refund"), {"groups": ticked})
    assert "refund" not in mcp_client.tools()
    admin_client.post(at("tool:refund"), {"description": ""})
    assert "refund" in mcp_client.tools()
    assert history(admin_client, "tool:refund") == [
        "Restricted to Accounts.",
        "Lifted the restriction to groups.",
    ]


def test_rewording_reaches_clients_and_can_be_undone(admin_client, mcp_client):
    admin_client.post(at("tool:refund"), {"description": f"{MARKUP}\r\nAsk first."})
    assert mcp_client.tools()["refund"]["description"] == f"{MARKUP}\nAsk first."
    for page in (COMPONENTS, at("tool:refund"), at("tool:refund", "history")):
        assert_inert(admin_client.get(page))
    admin_client.post(at("tool:refund"), {"description": " "})
    assert mcp_client.tools()["refund"]["description"] == "Give money back."


def test_each_server_has_its_own_switches(admin_client, mcp_client):
    Server("partners", path="/partners").tool(refund)
    admin_client.post(at("tool:refund", "switch", "partners"), {"enabled": 0})
    assert "refund" in mcp_client.tools()
    assert names(admin_client, server="partners", state="off") == ["refund"]
    assert names(admin_client, server="desk", state="off") == []


def test_a_mounted_component_shows_the_switch_at_its_home(admin_client, server, mcp_client):
    partners = Server("partners", path="/partners")
    partners.tool(refund)
    server.mount(partners, prefix="their_")
    admin_client.post(at("tool:refund", "switch", "partners"), {"enabled": 0})
    assert "their_refund" not in mcp_client.tools()
    assert "Off on the server partners" in text(admin_client.get(at("tool:their_refund")))


def test_provided_and_renamed_tools_can_be_tried_and_switched(admin_client, server, mcp_client):
    server.provider("tool")(lambda request: [make_tool(refund, name="lent")])
    server.transform(rename(refund="pay_back"))
    assert "Listed as pay_back" in text(admin_client.get(COMPONENTS, {"q": "pay_back"}))
    for key in ("tool:lent", "tool:refund"):
        assert "done" in text(admin_client.post(at(key, "try"), {"run": 1}), "#trial")
        admin_client.post(at(key, "switch"), {"enabled": 0})
    assert set(mcp_client.tools()) == {"look_up"}


def test_a_broken_provider_leaves_the_switches_within_reach(admin_client, server):
    server.provider("tool")(lambda request: 1 / 0)
    assert "refund" in names(admin_client)


def test_any_name_makes_a_working_link(admin_client, server):
    server.prompt(name="a/b_3A? #%é")(lambda: "Hello")
    page = parse(admin_client.get(COMPONENTS, {"q": "a/b"}))
    admin_client.post(page.select_one("#result_list .mcp-switch")["formaction"], {"enabled": 0})
    assert Switch.objects.get().key == "prompt:a/b_3A? #%é"


@pytest.mark.urls(__name__)
def test_custom_site_links_only_to_itself(admin_client):
    seen, waiting = set(), ["/office/mcp_app/"]
    while waiting:
        for link in parse(admin_client.get(waiting.pop(), follow=True)).select(
            "a[href*='/mcp_app/']"
        ):
            assert not link["href"].startswith(ROOT)
            if link["href"] not in seen and "health" not in link["href"]:
                seen.add(link["href"])
                waiting.append(link["href"])
    assert "/office/mcp_app/token/add/" in seen
    assert any("refund/history" in url for url in seen)
