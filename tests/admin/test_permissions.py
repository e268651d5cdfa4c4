"""Each page and action needs its own permission, and no other will do."""

import pytest
from django.contrib.auth.models import Group, Permission

from mcp_app.models import AuditEntry, Switch, Token
from tests.admin.pages import COMPONENTS, ROOT, at


@pytest.fixture
def all_but(server, staff_client):
    def sign_in(codename):
        ours = Permission.objects.filter(content_type__app_label="mcp_app")
        return staff_client(*ours.exclude(codename=codename).values_list("codename", flat=True))

    server.tool(name="ping")(lambda: "pong")
    return sign_in


@pytest.mark.parametrize(
    ("codename", "url"),
    [
        ("view_overview", f"{ROOT}overview/"),
        ("view_overview", f"{ROOT}overview/health/"),
        ("view_switch", COMPONENTS),
        ("view_switch", at("tool:ping")),
        ("view_switch", at("tool:ping", "history")),
        ("view_auditentry", f"{ROOT}auditentry/"),
        ("add_token", f"{ROOT}token/add/"),
    ],
)
def test_page(all_but, staff_client, codename, url):
    assert all_but(codename).get(url).status_code == 403
    assert staff_client(codename).get(url).status_code == 200


BULK = {"action": "switch_off", "index": 0, "_selected_action": "desk:tool:ping"}


@pytest.mark.parametrize(
    ("codename", "url", "data"),
    [
        ("switch_component", at("tool:ping", "switch"), {"enabled": 0}),
        ("switch_component", COMPONENTS, BULK),
        ("switch_read_only", at(Switch.WRITES, "switch"), {"enabled": 0}),
        ("reword_component", at("tool:ping"), {"description": "New."}),
        ("restrict_component", at("tool:ping"), {"groups": 7}),
        ("try_component", at("tool:ping", "try"), {"run": 1}),
    ],
)
def test_action(all_but, staff_client, codename, url, data):
    Group.objects.create(pk=7)
    all_but(codename).post(url, data)
    assert Switch.objects.count() + AuditEntry.objects.count() == 0
    staff_client("view_switch", codename).post(url, data)
    assert Switch.objects.count() + AuditEntry.objects.count() == 1


def test_bulk_switching_cannot_reach_the_read_only_switch(all_but):
    all_but("switch_read_only").post(COMPONENTS, BULK | {"_selected_action": "desk:server:writes"})
    assert not Switch.objects.exists()


def test_revoking(all_but, staff_client, user):
    token, _ = Token.objects.issue(user)
    client = all_but("revoke_token")
    assert client.post(f"{ROOT}token/{token.pk}/revoke/").status_code == 403
    client.post(f"{ROOT}token/", {"action": "revoke", "index": 0, "_selected_action": token.pk})
    assert Token.objects.usable().exists()
    staff_client("revoke_token").post(f"{ROOT}token/{token.pk}/revoke/")
    assert not Token.objects.usable().exists()


def test_no_permission_opens_view_as(all_but):
    client = all_but("")
    assert client.get(f"{ROOT}viewas/").status_code == 403
    assert b"viewas" not in client.get(ROOT).content
