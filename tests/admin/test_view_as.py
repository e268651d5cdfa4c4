import pytest
from django.contrib.admin.views.decorators import staff_member_required
from django.contrib.auth.decorators import permission_required
from django.contrib.auth.models import Group
from django.http import HttpResponse, HttpResponseForbidden

from mcp_app import ModelResource
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Token
from tests.admin.pages import ROOT, parse, text

PAGE = f"{ROOT}viewas/"


def keep_out_clerk(get_response):
    def middleware(request):
        is_clerk = request.user.get_username() == "clerk"
        return HttpResponseForbidden() if is_clerk else get_response(request)

    return middleware


@pytest.fixture(autouse=True)
def declared(server):
    server.tool(name="read", read_only=True)(lambda: 1)
    server.tool(name="write")(lambda: 1)
    server.tool(name="off")(lambda: 1)
    server.tool(name="guarded", permission="auth.add_group")(lambda: 1)
    set_switches("desk", ["tool:off"], enabled=False)


def sections(client, **query):
    """Each card's rows, by their first cell."""
    return {
        card.h2.text.split()[0]: {
            cells[0]: cells[1:]
            for row in card.select("tr:has(td)")
            if (cells := [" ".join(cell.get_text(" ").split()) for cell in row.select("th, td")])
        }
        for card in parse(client.get(PAGE, query)).select(".mcp-card")
    }


def test_it_agrees_with_the_users_client_and_gives_reasons(admin_client, mcp_client):
    seen = sections(admin_client, user="clerk")
    assert set(seen["Available"]) == set(mcp_client.tools()) == {"read", "write"}
    assert "switched off" in seen["Hidden"]["off"][1]
    assert "lacks auth.add_group" in seen["Hidden"]["guarded"][1]
    assert not AuditEntry.objects.exists()


def on_a_whim(request):
    return False


def test_reasons_name_what_the_user_lacks(admin_client, server, user):
    server.model(Group, fields=["name"], operations=["delete"])
    server.view(staff_member_required(lambda request: HttpResponse()), name="back_office")
    server.view(permission_required("auth.view_user")(lambda request: HttpResponse()), name="staff")
    server.tool(name="boss", permission=lambda request: request.user.is_superuser)(lambda: 1)
    server.tool(name="whim", permission=on_a_whim)(lambda: 1)
    reasons = {
        name: cells[1] for name, cells in sections(admin_client, user="clerk")["Hidden"].items()
    }
    assert reasons["back_office"] == "The user is not staff."
    assert reasons["staff"] == "The user lacks auth.view_user."
    assert reasons["boss"] == "The user is not a superuser."
    assert reasons["whim"] == f"A rule in {__name__}.on_a_whim says no."
    assert reasons["auth.group"].startswith("The user lacks auth.view_group")
    assert reasons["auth.group.delete"].startswith("The user lacks auth.delete_group")
    assert not any("nothing to offer" in reason for reason in reasons.values())
    set_switches("desk", ["model:auth.group"], enabled=False)
    hidden = sections(admin_client, user="clerk")["Hidden"]
    assert hidden["auth.group.delete"][1] == "Off with auth.group."


def test_a_view_is_marked_as_deciding_when_called(admin_client, server, user):
    server.view(lambda request: HttpResponseForbidden(), name="door")
    seen = sections(admin_client, user="clerk")["Available"]
    assert "decides when called" in seen["door"][1]
    assert "decides" not in seen["read"][1]


def test_a_tokens_limits_count(admin_client, user):
    token, _ = Token.objects.issue(user, read_only=True)
    assert "token is read-only" in sections(admin_client, token=token.pk)["Hidden"]["write"][1]
    assert "another user" in text(admin_client.get(PAGE, {"token": token.pk, "user": "admin"}))
    token.revoke()
    assert "Gets nothing" in text(admin_client.get(PAGE, {"token": token.pk}))


def test_fields_and_rows_are_the_users_own(admin_client, server, user, grant):
    @server.model(Group)
    class Own(ModelResource):
        fields = ["id", "name"]

        def get_queryset(self, request):
            return request.user.groups.all()

        def get_fields(self, request):
            return self.fields if request.user.is_superuser else ["id"]

    user.groups.create(name="Sales")
    Group.objects.create(name="Accounts")
    assert "auth.group" in sections(admin_client, user="clerk")["Hidden"]
    grant(user, "auth.view_group")
    rows, fields = sections(admin_client, user="clerk")["Data"]["auth.group"]
    assert rows == "1"
    assert fields.startswith("id Withheld")
    assert fields.endswith(": name")


def test_the_hosts_middleware_has_its_say(admin_client, user, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.keep_out_clerk"]
    assert "middleware refused" in text(admin_client.get(PAGE, {"user": "clerk"}))
    assert "read" in sections(admin_client, user="admin")["Available"]


def test_no_token_gets_nothing_by_default(admin_client):
    assert "refuses callers who have no token" in text(admin_client.get(PAGE, {"user": ""}))


def test_a_failing_rule_spoils_only_its_own_line(admin_client, server, user):
    server.tool(name="fussy", permission=lambda request: request.user.profile)(lambda: 1)
    seen = sections(admin_client, user="clerk")
    assert "reference" in seen["Hidden"]["fussy"][1]
    assert "read" in seen["Available"]
