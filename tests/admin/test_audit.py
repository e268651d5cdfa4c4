"""The audit log's pages, and the overview's figures."""

from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from mcp_app import ProtocolError, ToolError
from mcp_app.admin import audit
from mcp_app.admin.audit import AuditAdmin
from mcp_app.core import retention
from mcp_app.core.addresses import CLIENTS
from mcp_app.models import AuditEntry, Token
from mcp_app.testing import Client
from tests.admin.pages import MARKUP, ROOT, assert_inert, parse, text, texts

LOG, OVERVIEW = f"{ROOT}auditentry/", f"{ROOT}overview/"


def entry(at=None, **fields):
    usual = {"server": "desk", "component": "tool:a", "outcome": "ok", "duration": 1}
    return AuditEntry.objects.create(created_at=at or timezone.now(), wrote=False, **usual | fields)


def all_pages(client, query):
    pages = []
    while query:
        response = client.get(LOG + query)
        pages.append(texts(response, ".field-what code"))
        query = (parse(response).select_one("[rel=next]") or {}).get("href")
    return pages


def test_what_a_client_sent_stays_text_and_cannot_be_edited(admin_client, server, user):
    server.tool(name="ping")(lambda: "pong")
    _, secret = Token.objects.issue(user, name=MARKUP)
    client = Client(token=secret, server=server, headers={"User-Agent": MARKUP})
    with pytest.raises(ProtocolError, match="Unknown tool"):
        client.call(MARKUP, a=MARKUP)
    page = f"{LOG}{AuditEntry.objects.get().pk}/"
    assert_inert(admin_client.get(LOG))
    assert_inert(admin_client.get(f"{page}change/"))
    for url in (f"{page}change/", f"{page}delete/", f"{LOG}add/"):
        assert admin_client.post(url, {"post": "yes"}).status_code in (403, 404)


@pytest.mark.parametrize(
    "query",
    [
        {"username": "rep"},
        {"component": "tool:b"},
        {"outcome__exact": "refused"},
        {"credential": "token:1 New name"},
        {"credential": "token:1?read_only=1"},
        {"q": "ACME"},
        {"username": " REP"},
        {"outcome": "refused,crashed"},
        {"outcome": ["crashed", "Refused"]},
        {"period": "hour"},
    ],
)
def test_filters(admin_client, django_user_model, query):
    django_user_model.objects.create_user("rep")
    entry(timezone.now() - timedelta(minutes=61), credential="token:12 Old name")
    wanted = {"username": "rep", "component": "tool:b", "credential": "token:1 Old name"}
    entry(**wanted, outcome="refused", arguments="Acme")
    assert texts(admin_client.get(LOG, query), ".field-what code") == ["Acme"]


def test_each_link_and_box_keeps_the_other_filters(admin_client):
    entry(username="rep", credential="token:1 Laptop", outcome="error")
    page = parse(admin_client.get(LOG, {"period": "hour", "outcome": "error", "q": "rep"}))
    links = page.select("#result_list :is(.field-who, .field-what) a")
    assert len(links) == 3
    for link in links:
        assert all(part in link["href"] for part in ("period=hour", "outcome=error", "q=rep"))
    ticks = {link.text: link["href"] for link in page.select(".mcp-ticked a")}
    assert "outcome=crashed%2Cerror" in ticks["Crashed"]
    assert "outcome" not in ticks["Failed"]
    hidden = page.select(".mcp-typed:has([name=record]) [type=hidden]")
    assert {field["name"] for field in hidden} == {"period", "outcome", "q"}


def test_an_entry_has_the_clients_error_and_says_what_was_cut(admin_client, server, mcp_client):
    @server.tool
    def ship(ids: list[int]):
        raise ToolError(f"Out of stock: {MARKUP}")

    mcp_client.call("ship", ids=list(range(50)))
    page = admin_client.get(f"{LOG}{AuditEntry.objects.get().pk}/change/")
    assert "Out of stock" in text(page, "#error")
    assert "and 20 more" in text(page, "#arguments")
    assert_inert(page)


@pytest.fixture
def renamed(server, mcp_client):
    """Two groups, each renamed by a call of its own."""

    @server.tool
    def rename(old: str, new: str):
        Group.objects.filter(name=old).update(name=new)

    groups = [Group.objects.create(name=name) for name in ("Sales", "Accounts")]
    mcp_client.call("rename", old="Sales", new=MARKUP)
    mcp_client.call("rename", old="Accounts", new="Finance")
    return groups


def test_an_entry_shows_the_rows_changed_to_those_who_may_see_them(
    staff_client, renamed, operator, grant
):
    url = f"{LOG}{AuditEntry.objects.earliest('pk').pk}/change/"
    client = staff_client("view_auditentry", "view_change")
    assert "Sales" not in text(client.get(url), "#changed")
    grant(operator, "auth.view_group")
    page = client.get(url)
    assert texts(page, ".mcp-values tr")[1:] == [f"name Sales {MARKUP}"]
    assert (
        parse(page).select_one("#changed h3 a")["href"]
        == f"/admin/auth/group/{renamed[0].pk}/change/"
    )
    assert_inert(page)
    client = staff_client("view_auditentry")
    grant(operator, "auth.view_group")
    hidden = text(client.get(url), "#changed")
    assert "Updated 1 × auth.group" in hidden  # noqa: RUF001
    assert "Sales" not in hidden


def test_values_are_those_that_the_models_own_admin_shows(
    staff_client, operator, grant, server, mcp_client, monkeypatch
):
    server.model(User, fields=["id", "email"], masked_fields=["email"])
    for name in ("seen", "unseen", "gone"):
        User.objects.create(
            username=name, first_name=f"old-{name}", email="old@mail", last_name="x"
        )

    @server.tool
    def overwrite():
        User.objects.filter(username="gone").delete()
        User.objects.filter(last_name="x").update(first_name="new", last_name="y", email="new@mail")

    mcp_client.call("overwrite")
    users = admin.site.get_model_admin(User)
    monkeypatch.setattr(users, "get_queryset", lambda _: User.objects.filter(username="seen"))
    monkeypatch.setattr(users, "fieldsets", [(None, {"fields": ["first_name", "email"]})])
    monkeypatch.setattr(users, "list_display", ["username"])
    client = staff_client("view_auditentry", "view_change")
    grant(operator, "auth.view_user")
    page = client.get(f"{LOG}{AuditEntry.objects.get().pk}/change/")
    assert texts(page, ".mcp-values tr")[1:] == [
        "first_name old-seen new",
        "email (masked) (masked)",
    ]
    assert text(page, "#changed").count("are withheld") == 3


def test_many_changed_rows_come_in_pages(admin_client, server, mcp_client):
    server.tool(name="purge")(lambda: Group.objects.all().delete()[0])
    Group.objects.bulk_create(Group(name=f"g{number}") for number in range(60))
    mcp_client.call("purge")
    url = f"{LOG}{AuditEntry.objects.get().pk}/change/"
    names = [
        row for p in (1, 2) for row in texts(admin_client.get(url, {"p": p}), "#changed h3 span")
    ]
    assert len(set(names)) == len(names) == 60


@pytest.mark.parametrize("spelling", ["auth.group {}", " Group #{} ", "django://auth/group/{}"])
def test_the_changes_to_one_record(admin_client, renamed, spelling):
    page = admin_client.get(LOG, {"record": spelling.format(renamed[1].pk)})
    assert texts(page, ".field-what code") == ['{"old":"Accounts","new":"Finance"}']


@pytest.mark.parametrize(
    ("typed", "said"), [("12", "a model and a key"), ("auth.grop 1", "auth.group")]
)
def test_a_record_that_is_misspelled_finds_nothing_and_says_why(admin_client, typed, said):
    entry()
    page = admin_client.get(LOG, {"record": typed})
    assert said in text(page, ".mcp-typed .errorlist")
    assert not texts(page, ".field-what")


def test_commands_are_recorded(admin_client, server, user):
    server.tool(name="ping")(lambda: "pong")
    call_command("mcp", "disable", "ping", "--server", "desk")
    call_command("mcp", "token", "clerk", "--server", "desk", "--read-only")
    token, switch = texts(admin_client.get(LOG), ".field-what")
    assert switch == 'tool:ping {"enabled":false} manage.py mcp disable'
    assert '"user":"clerk"' in token


def test_paging_shows_each_entry_once_without_counting(admin_client, monkeypatch):
    monkeypatch.setattr(AuditAdmin, "list_per_page", 3)
    now = timezone.now()
    for number in range(8):  # Times repeat, and are out of step with the keys.
        entry(now - timedelta(seconds=number % 2), arguments=number, username="rep")
        entry(now, username="other")
    with CaptureQueriesContext(connection) as queries:
        pages = all_pages(admin_client, "?username=rep")
    assert pages == [["6", "4", "2"], ["0", "7", "5"], ["3", "1"]]
    assert not [q for q in queries if "COUNT(" in q["sql"] and "auditentry" in q["sql"]]
    assert admin_client.get(LOG, {"before": "x"}).status_code == 302


def test_search_goes_back_one_window_at_a_time(admin_client, monkeypatch):
    monkeypatch.setattr(audit, "SEARCH_WINDOW", 3)
    now = timezone.now()
    for number in range(8):
        found = "needle" if number in (2, 3, 7) else "hay"
        entry(now - timedelta(seconds=number), arguments=f"{found}{number}")
    assert all_pages(admin_client, "?q=needle") == [["needle2"], ["needle3"], ["needle7"]]
    assert "Searched back to" in text(admin_client.get(LOG, {"q": "nothing"}))


def test_old_entries_are_pruned_as_the_page_says(admin_client, configure):
    configure(AUDIT_DAYS=2)
    for days in (1, 3):
        entry(timezone.now() - timedelta(days=days), arguments=days)
    retention.prune()
    page = admin_client.get(LOG)
    assert texts(page, ".field-what code") == ["1"]
    assert "kept for 2 days" in text(page)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
@pytest.mark.parametrize("use_tz", [True, False])
def test_overview_adds_up(admin_client, server, settings, zone, use_tz):
    settings.TIME_ZONE, settings.USE_TZ = zone, use_tz
    now = timezone.now()
    entry(duration=10)
    entry(now - timedelta(hours=5), duration=20, outcome="crashed")
    entry(component="tool:b", duration=60, outcome="error")
    entry(component="tool:c", duration=0, outcome="refused")
    entry(component="tool:c", duration=0, outcome="limited", count=40)
    entry(now - timedelta(days=3), component="tool:d", duration=30)

    day = admin_client.get(OVERVIEW)
    assert texts(day, "figcaption strong") == ["3", "2", "41", "30 ms"]
    assert texts(day, "#busiest tr")[1:] == ["tool:a 2 1 15.0 ms", "tool:b 1 1 60.0 ms"]
    heights = [100 - int(bar["y"]) for bar in parse(day).select_one("figure").select(".mcp-bar")]
    assert [height for height in heights if height] == [50, 100]
    assert texts(admin_client.get(OVERVIEW, {"period": "week"}), "figcaption strong")[0] == "4"


def test_overview_gives_the_public_address_to_every_client(admin_client, server, configure):
    configure(PUBLIC_URL="https://shop.example")
    shown = texts(admin_client.get(OVERVIEW), ".mcp-copy pre")
    assert len(shown) == 1 + len(CLIENTS)
    assert all("https://shop.example/desk" in each for each in shown)


def test_health_says_what_to_mend(admin_client, server, settings):
    settings.CHANNEL_LAYERS = {"default": {"BACKEND": "no.such.Layer"}}
    rows = parse(admin_client.get(f"{OVERVIEW}health/")).select("#health tr")
    (layer,) = [row for row in rows if "layer" in row.b.text.lower()]
    assert layer.select_one(".mcp-bad")
    assert layer.select_one(".mcp-mend").text
