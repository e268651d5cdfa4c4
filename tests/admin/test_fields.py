"""Switching fields off and masking them, from the admin and from the command line."""

import pytest
from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command

from mcp_app.models import Switch
from mcp_app.testing import Client
from tests.admin.pages import COMPONENTS, FETCH, ROOT, at, parse, text, texts
from tests.admin.test_components import act, history, names
from tests.orm.trade.models import Bargain, Product

EMAIL = "field:auth.user.email"


def directory() -> str:
    return "everyone"


directory.__module__ = "django.contrib.auth.views"


@pytest.fixture(autouse=True)
def declared(server):
    fields = ["id", "username", "email", "last_name", "is_staff"]
    server.model(get_user_model(), fields=fields, masked_fields=["last_name"])
    server.tool(directory, read_only=True)
    server.tool(name="elsewhere")(lambda: 1)


@pytest.fixture
def row(server, admin_user):
    client = Client(admin_user, server=server)
    return lambda: client.call("query_records", model="auth.user", limit=1).data["rows"][0]


def test_fields_are_listed_when_sought_or_withheld(admin_client):
    def fields(**query):
        return [name for name in names(admin_client, **query) if name.startswith("auth.user.")]

    assert fields() == fields(state="masked") == ["auth.user.last_name"]
    assert fields(q="EMAIL") == fields(q="auth.user.email") == ["auth.user.email"]
    assert fields(q="staff status") == ["auth.user.is_staff"]
    assert len(fields(kind="field")) == 5


def test_a_field_is_switched_off_and_masked(admin_client, row):
    admin_client.post(at(EMAIL, "switch"), {"enabled": 0})
    assert "email" not in row()
    assert "auth.user.email" in names(admin_client, state="off")
    admin_client.post(at(EMAIL, "switch"), {"enabled": 1})
    admin_client.post(at(EMAIL, "switch"), {"masked": 1})
    assert row()["email"].startswith("masked:")
    assert "Masked: email, last_name" in text(admin_client.get(f"{ROOT}viewas/?user=admin"))
    admin_client.post(at(EMAIL, "switch"), {"masked": 0})
    assert row()["email"] == "admin@example.com"
    assert history(admin_client, EMAIL) == ["Switched off.", "Switched on.", "Masked.", "Unmasked."]


def test_all_that_a_search_finds_is_masked_at_once(admin_client, row):
    act(admin_client, "mask", EMAIL, query="?q=name", select_across=1)
    assert list(Switch.objects.values_list("key", flat=True)) == ["field:auth.user.username"]
    assert row()["username"].startswith("masked:")


def test_a_mask_in_the_code_stays(admin_client, admin_user, row):
    get_user_model().objects.update(last_name="Root")
    admin_client.post(at("field:auth.user.last_name", "switch"), {"masked": 0})
    assert row()["last_name"].startswith("masked:")
    page = parse(admin_client.get(at("model:auth.user")))
    assert page.select_one("[aria-label='Mask auth.user.last_name']").has_attr("disabled")


def test_masking_takes_the_permission_to_switch(staff_client):
    assert staff_client("view_switch").post(at(EMAIL, "switch"), {"masked": 1}).status_code == 403


def test_a_field_can_be_for_groups_only(admin_client, admin_user, row):
    group = admin_user.groups.model.objects.create(name="Support")
    admin_client.post(at(EMAIL), {"groups": [group.pk]})
    assert "email" not in row()
    admin_user.groups.add(group)
    assert "email" in row()


@pytest.mark.parametrize("key", [EMAIL, "model:auth.user"])
def test_the_page_names_the_code_that_may_still_show_it(admin_client, key):
    reply = admin_client.post(at(key, "switch"), {"enabled": 0}, headers=FETCH)
    for page in (reply, admin_client.get(COMPONENTS), admin_client.get(at(key))):
        assert "function tools may still show" in text(page, ".mcp-caveat")
        assert set(texts(page, ".mcp-caveat a")) == {"directory"}
    admin_client.post(at("tool:directory", "switch"), {"enabled": 0})
    assert "None of those in auth is on" in text(admin_client.get(at(key)), ".mcp-caveat")


def test_a_proxys_field_shows_the_switches_of_its_model(admin_client, server):
    for model in (Product, Bargain):
        server.model(model, fields=["id", "name"], scoped_by=None)
    product, bargain = (model._meta.label_lower for model in (Product, Bargain))
    admin_client.post(at(f"field:{product}.name", "switch"), {"masked": 1})
    assert f"{bargain}.name" in names(admin_client, state="masked")
    admin_client.post(at(f"field:{product}.name", "switch"), {"enabled": 0})
    assert f"Off with {product}.name" in text(admin_client.get(at(f"model:{bargain}")), "#fields")


def test_commands(row, capsys):
    def mcp(*words):
        call_command("mcp", *words, "--server", "desk")

    mcp("disable", "Auth.User.Email")
    assert "email" not in row()
    mcp("enable", EMAIL)
    mcp("mask", "auth.user.email")
    assert row()["email"].startswith("masked:")
    mcp("disable", "server:writes")
    mcp("list")
    listed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["field", "masked", "auth.user.email"] in listed
    assert ["tool", "off", "elsewhere"] in listed
    mcp("unmask", "auth.user.email")
    assert row()["email"] == "admin@example.com"
    with pytest.raises(CommandError, match=r"Did you mean 'auth\.user\.email'"):
        mcp("disable", "auth.user.emial")
    with pytest.raises(CommandError, match="no field that can be masked"):
        mcp("mask", "auth.user")
