from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.utils import timezone

from mcp_app import ProtocolError
from mcp_app.models import SavedQuery, Token
from mcp_app.testing import Client
from tests.admin.pages import ROOT, fields_of, parse, text, texts

TOKENS = f"{ROOT}token/"


@pytest.fixture(autouse=True)
def declared(server):
    server.tool(name="read", read_only=True)(lambda: 1)
    server.tool(name="peek", read_only=True)(lambda: 1)
    server.tool(name="write")(lambda: 1)


def test_secret_works_with_its_limits_and_is_shown_once(admin_client, server, user):
    limits = {"read_only": "on", "components": ["tool:read", "tool:write"]}
    response = admin_client.post(f"{TOKENS}add/", {"owner": " CLERK", "name": "Laptop", **limits})
    secret, token = text(response, "#secret"), Token.objects.get()

    assert token.user == user
    assert set(Client(token=secret, server=server).tools()) == {"read"}
    assert f"http://testserver/desk --header 'Authorization: Bearer {secret}'" in text(response)
    assert "no-store" in response["Cache-Control"]
    kept = [response.cookies, dict(admin_client.session), list(LogEntry.objects.values())]
    kept += [admin_client.get(url).content for url in (TOKENS, f"{TOKENS}{token.pk}/change/")]
    assert secret not in repr(kept)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ({"owner": "clerc"}, "clerk"),
        ({"owner": "clerk", "expires_at_0": "2001-01-01", "expires_at_1": "00:00"}, "in the past"),
        ({"owner": "clerk", "components": ["tool:none"]}, "valid choice"),
    ],
)
def test_mistakes_are_named(admin_client, user, data, complaint):
    assert complaint in text(admin_client.post(f"{TOKENS}add/", data), ".errorlist")
    assert not Token.objects.exists()


def test_staff_issue_only_to_themselves(staff_client, operator, admin_user):
    client = staff_client("add_token", "change_token")
    theirs = {"owner": "admin", "user": admin_user.pk}
    client.post(f"{TOKENS}add/?user={admin_user.pk}", theirs)
    client.post(f"{TOKENS}{Token.objects.get().pk}/change/", theirs | {"name": "Mine"})
    assert list(Token.objects.values_list("user", "name")) == [(operator.pk, "Mine")]


def test_staff_cannot_widen_anothers_token(staff_client, admin_user):
    token, _ = Token.objects.issue(admin_user, read_only=True, components=["tool:read"])
    client, url = staff_client("change_token"), f"{TOKENS}{token.pk}/change/"
    assert "tool:read" in text(client.get(url))
    assert client.post(url, {"name": "Wide"}).status_code == 403


def test_editing_keeps_a_limit_to_a_component_that_left_the_code(admin_client, user):
    token, _ = Token.objects.issue(user, components=["tool:gone"])
    url = f"{TOKENS}{token.pk}/change/"
    chosen = [option["value"] for option in parse(admin_client.get(url)).select("[selected]")]
    admin_client.post(url, {"name": "Renamed", "components": chosen})
    assert list(Token.objects.values_list("name", "components")) == [("Renamed", ["tool:gone"])]


def test_revoked_token_stops_working(admin_client, server, user):
    token, secret = Token.objects.issue(user)
    client = Client(token=secret, server=server)
    client.tools()
    assert texts(admin_client.get(TOKENS), ".field-last_used_at") != ["-"]
    action = {"action": "revoke", "index": 0, "_selected_action": token.pk}
    question = admin_client.post(TOKENS, action)
    assert "Are you sure?" in text(admin_client.get(f"{TOKENS}{token.pk}/revoke/"))
    client.tools()
    for _ in range(2):
        admin_client.post(TOKENS, fields_of(question))
    with pytest.raises(ProtocolError, match="revoked"):
        client.tools()
    assert LogEntry.objects.get().change_message == "Revoked."


@pytest.mark.parametrize("state", ["Active", "User inactive", "Expired", "Revoked"])
def test_state_filter_agrees_with_the_badges(admin_client, user, django_user_model, state):
    now = timezone.now()
    Token.objects.issue(django_user_model.objects.create_user("former clerk", is_active=False))
    Token.objects.issue(user, expires_at=now + timedelta(days=1))
    Token.objects.issue(user, expires_at=now)
    Token.objects.issue(user, expires_at=now, revoked_at=now)
    found = admin_client.get(TOKENS, {"state": state.lower().split()[-1], "q": "clerk"})
    assert texts(found, ".field-state") == [state]


def test_revoking_is_final(admin_client, user):
    token, _ = Token.objects.issue(user)
    token.revoke()
    assert admin_client.post(f"{TOKENS}{token.pk}/change/", {"name": "Back"}).status_code == 403


def test_a_model_brings_its_parts_and_the_data_tools(admin_client, server):
    server.model(Group, fields=["name"], operations=["create"], writable_fields=["name"])
    page = admin_client.post(f"{TOKENS}add/", {"owner": "admin", "components": "model:auth.group"})
    client = Client(token=text(page, "#secret"), server=server)
    assert not client.call("create_record", model="auth.group", values={"name": "Sales"}).is_error
    assert "Sales" in client.read("django://auth/group").text
    assert "read" not in client.tools()


def test_no_limit_is_taken_that_could_not_be_used(admin_client, server):
    server.model(Group, fields=["name"])
    sql = "SELECT name FROM auth_group"
    SavedQuery.objects.create(server="desk", name="names", sql=sql, reads=["auth.group"])

    def add(*keys):
        return admin_client.post(f"{TOKENS}add/", {"owner": "admin", "components": keys})

    assert "valid choice" in text(add("resource:auth.group"), ".errorlist")
    assert "models that it reads: auth.group" in text(add("tool:names"), ".errorlist")
    secret = text(add("tool:names", "model:auth.group"), "#secret")
    assert not Client(token=secret, server=server).call("names").is_error


def test_a_token_limited_to_an_operation_or_a_tool_can_use_it(server, admin_user):
    server.model(ContentType, fields=["id", "model"])
    fields = ["id", "name", "codename", "content_type"]
    server.model(
        Permission, fields=fields, writable_fields=fields[1:], operations=["create", "delete"]
    )

    @server.tool(read_only=True)
    def kind_of(permission: Permission) -> ContentType:
        return permission.content_type

    def limited_to(key):
        return Client(token=Token.objects.issue(admin_user, components=[key])[1], server=server)

    kind = ContentType.objects.get_for_model(Token)
    client = limited_to("operation:auth.permission.create")
    values = {"name": "Can fly", "codename": "fly", "content_type": kind.pk}
    made = client.call("create_record", model="auth.permission", values=values)
    assert not made.is_error, made.text
    assert "delete_record" not in client.tools()
    assert client.call("query_records", model="contenttypes.contenttype").is_error

    client = limited_to("tool:kind_of")
    assert (
        client.call("kind_of", permission=Permission.objects.get(codename="fly").pk).data["model"]
        == "token"
    )
    assert set(client.tools()) == {"kind_of"}


def test_tokens_are_deleted_alone_or_with_their_user(staff_client, operator, grant, user):
    first, _ = (Token.objects.issue(user)[0] for _ in "12")
    yes = {"post": "yes"}
    assert staff_client("view_token").post(f"{TOKENS}{first.pk}/delete/", yes).status_code == 403
    staff_client("view_token", "delete_token").post(f"{TOKENS}{first.pk}/delete/", yes)
    assert Token.objects.count() == 1
    client = staff_client()
    grant(operator, "auth.delete_user")
    client.post(f"/admin/auth/user/{user.pk}/delete/", yes)
    assert not Token.objects.exists()


def test_nobody_is_preselected_and_the_secrets_page_states_the_limits(admin_client, user):
    form = fields_of(admin_client.get(f"{TOKENS}add/?owner=admin"))
    assert "required" in text(admin_client.post(f"{TOKENS}add/", form), ".errorlist")
    form |= {"owner": "clerk", "components": "tool:read", "expires_at_0": "2999-01-02"}
    first, double_click = (admin_client.post(f"{TOKENS}add/", form) for _ in range(2))
    stated = (
        "User clerk It may read and write Limited to tool:read Expires Jan. 2, 2999, 11:59 p.m."
    )
    assert text(first, "#limits dl") == stated
    assert text(first, "#secret") == text(double_click, "#secret")
    replay = admin_client.post(f"{TOKENS}add/", form | {"owner": "admin"})
    assert (text(replay, "#secret"), text(replay, "#limits dl")) == ("", stated)
    assert Token.objects.count() == LogEntry.objects.count() == 1


@pytest.mark.parametrize("spell", ["Tomorrow", " tomorrow", "{:%Y-%m-%d}", "{:%d %B %Y}"])
def test_a_day_alone_lasts_to_its_end(admin_client, spell):
    tomorrow = timezone.localdate() + timedelta(days=1)
    admin_client.post(f"{TOKENS}add/", {"owner": "admin", "expires_at_0": spell.format(tomorrow)})
    assert f"{Token.objects.get().expires_at:%F %R}" == f"{tomorrow} 23:59"


@pytest.mark.parametrize("pasted", ["{}", " {}\n", "Authorization: Bearer {}", '"Bearer {}",'])
def test_a_whole_token_is_found(admin_client, user, pasted):
    _, secret = (Token.objects.issue(user, name=name)[1] for name in ("Other", "Leaked"))
    found = admin_client.get(TOKENS, {"q": pasted.format(secret)})
    assert texts(found, ".field-label") == ["Leaked"]


def test_a_tab_that_was_open_saves_only_what_was_changed_in_it(admin_client, user):
    token, _ = Token.objects.issue(user, expires_at=timezone.now() + timedelta(days=9))
    url = f"{TOKENS}{token.pk}/change/"
    tab = fields_of(admin_client.get(url))
    limits = {"read_only": "on", "components": "tool:read", "expires_at_0": "2999-01-01"}
    admin_client.post(url, tab | limits)
    admin_client.post(url, tab | {"name": "Renamed"})
    kept = Token.objects.values_list("name", "read_only", "components", "expires_at__year")
    assert kept.get() == ("Renamed", True, ["tool:read"], 2999)
    assert str(LogEntry.objects.latest("pk")).endswith("Changed Name.")

    clash = admin_client.post(url, tab | {"components": "tool:write"})
    assert "Someone changed this" in text(clash, ".errorlist")
    assert Token.objects.get().components == ["tool:read"]
    admin_client.post(url, fields_of(clash))
    assert kept.get() == ("Renamed", True, ["tool:write"], 2999)
