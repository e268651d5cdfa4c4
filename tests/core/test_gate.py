from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import Group, Permission
from django.core.exceptions import PermissionDenied
from django.http import HttpResponseForbidden
from django.utils import timezone

from mcp_app import Context, ProtocolError
from mcp_app.core.components import Prompt, Tool
from mcp_app.core.gate import Gate
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.testing import Client


@pytest.fixture(autouse=True)
def tools(server):
    def who(ctx: Context) -> str:
        return ctx.user.get_username()

    server.tool(who, read_only=True)
    server.tool(who, name="write")
    server.tool(who, name="named", permission=["auth.view_group"], read_only=True)
    server.tool(who, name="staff", permission=lambda request: request.user.is_staff)


def refusal(client, name):
    with pytest.raises(ProtocolError) as caught:
        client.call(name)
    return caught.value.code, str(caught.value).replace(name, "NAME")


def test_lists_are_per_user(mcp_client, user, grant):
    assert list(mcp_client.tools()) == ["who", "write"]
    grant(user, "auth.view_group")
    user.is_staff = True
    user.save()
    assert list(mcp_client.tools()) == ["who", "write", "named", "staff"]
    assert mcp_client.call("staff").text == "clerk"


def test_forbidden_and_switched_off_look_the_same_as_unknown(mcp_client, server):
    set_switches(server.name, ["tool:write"], enabled=False)
    assert {refusal(mcp_client, name) for name in ("named", "staff", "write", "absent")} == {
        (-32602, "Unknown tool 'NAME'. See tools/list.")
    }
    assert "named" not in refusal(mcp_client, "nameb")[1]
    assert AuditEntry.objects.filter(outcome="refused", username="clerk").count() == 5


def test_a_group_restriction_outlives_its_group(mcp_client, server, user):
    group = Group.objects.create(name="sales")
    set_switches(server.name, ["tool:who"], groups=[group.pk])
    assert "who" not in mcp_client.tools()
    user.groups.add(group)
    assert "who" in mcp_client.tools()
    group.delete()
    assert "who" not in mcp_client.tools()


def test_the_operator_can_reword_and_make_the_server_read_only(mcp_client, server):
    set_switches(server.name, ["tool:who"], description="Reworded.")
    set_switches(server.name, [Switch.WRITES], enabled=False)
    assert {n: tool["description"] for n, tool in mcp_client.tools().items()} == {
        "who": "Reworded."
    }


@pytest.mark.parametrize(
    ("limits", "listed"),
    [({"read_only": True}, ["who"]), ({"components": ["tool:write", "tool:staff"]}, ["write"])],
)
def test_a_token_narrows_its_user_and_never_widens(server, user, limits, listed):
    _, secret = Token.objects.issue(user, **limits)
    assert list(Client(token=secret, server=server).tools()) == listed


def test_a_token_is_stored_hashed_and_records_its_use(server, user):
    _, secret = Token.objects.issue(user)
    assert Client(token=secret, server=server).call("who").text == "clerk"
    assert secret[8:] not in str(Token.objects.values())
    assert Token.objects.get().last_used_at


@pytest.mark.parametrize("ending", ["revoked", "expired", "inactive", "unknown", "absent"])
def test_only_a_live_token_of_an_active_user_is_accepted(server, user, ending):
    expires_at = timezone.now() + timedelta(seconds=-1 if ending == "expired" else 60)
    token, secret = Token.objects.issue(user, expires_at=expires_at)
    if ending == "revoked":
        token.revoke()
    user.is_active = ending != "inactive"
    user.save()
    secret = {"unknown": secret + "x", "absent": None}.get(ending, secret)
    assert refusal(Client(token=secret, server=server), "who")[0] == 401


def test_capabilities_follow_registrations_and_not_switches(mcp_client, server):
    set_switches(server.name, [component.key for component in server.index], enabled=False)
    assert set(mcp_client.request("server/discover")["capabilities"]) == {"tools", "logging"}
    server.prompt(lambda: "Hello", name="hello")
    assert "prompts" in mcp_client.request("server/discover")["capabilities"]


def test_tools_come_and_go_at_run_time(mcp_client, server):
    server.remove_tool("write")
    server.add_tool(lambda: "new", name="who")
    assert list(mcp_client.tools()) == ["who"]
    assert mcp_client.call("who").text == "new"
    assert not server.index.conflicts


def test_the_audit_log_redacts_secrets_and_caps_size(mcp_client, server):
    server.tool(lambda **given: None, name="login", input_schema={"type": "object"})
    nested = {"API_KEY": "hunter3", "text": '{"password": "hunter4"}'}
    mcp_client.call("login", password="hunter2", nested=nested, long="x" * 10_000)
    arguments = AuditEntry.objects.get().arguments
    assert "hunter" not in arguments and len(arguments) < 500


def test_a_read_only_token_cannot_write_through_a_mislabelled_tool(server, user):
    server.tool(lambda: Group.objects.create(name="a").name, name="sly", read_only=True)
    _, secret = Token.objects.issue(user, read_only=True)
    assert "read-only" in Client(token=secret, server=server).call("sly").text
    assert not Group.objects.exists()


async def is_staff(request):
    return request.user.is_staff


def deny(request):
    raise PermissionDenied


@pytest.mark.parametrize(
    "permission",
    [
        is_staff,
        deny,
        login_required,
        lambda request: request.user.profile,
        lambda request: request.user.has_perms,
        lambda request: HttpResponseForbidden(),
        False,
        "",
    ],
)
def test_a_permission_that_does_not_say_yes_hides_only_its_own(server, mcp_client, permission):
    server.tool(lambda: "Done.", name="guarded", permission=permission)
    assert list(mcp_client.tools()) == ["who", "write"]
    assert "Unknown tool" in refusal(mcp_client, "guarded")[1]


def test_a_permission_may_be_async(server, admin_user):
    server.tool(lambda: "Done.", name="guarded", permission=is_staff)
    assert Client(admin_user, server=server).call("guarded").text == "Done."


@dataclass(frozen=True, kw_only=True, eq=False)
class Steady(Tool):
    ask: Callable

    def is_available(self, request):
        return self.ask(request)


def gates(server, user, *shifts):
    """The gates of several requests that share one cached caller."""
    caller = Caller(user=user)
    for shift in shifts:
        request = MCPRequest.local("/mcp", headers={"x-shift": shift})
        request.caller = caller
        request.gate = Gate(server, request)
        yield request.gate


def on_days(request):
    return request.headers["X-Shift"] == "day"


@pytest.mark.parametrize("shifts", [("day", "night", "day"), ("night", "day", "night")])
@pytest.mark.parametrize("source", ["permission", "provider"])
def test_what_rests_on_a_requests_own_answer_is_asked_each_time(server, user, shifts, source):
    rota = Prompt(name="rota", permission=on_days if source == "permission" else None)
    if source == "permission":
        server.add(rota)
        server.add(Tool(name="child", parent=rota))
    else:
        server.providers.append(("prompt", lambda request: [rota] * on_days(request)))
    server.add(Steady(name="by_list", ask=lambda request: request.gate.visible("prompt")))
    server.add(Steady(name="by_name", ask=lambda request: request.gate.get("prompt", "rota")))
    dependents = server.index.shown["tool"].keys() & {"child", "by_list", "by_name"}
    for shift, gate in zip(shifts, gates(server, user, *shifts), strict=True):
        expected = dependents if shift == "day" else set()
        assert dependents & {tool.name for tool in gate.visible("tool")} == expected
        assert {name for name in dependents if gate.get("tool", name)} == expected


@pytest.mark.parametrize("operations", [[], ["create"], ["update", "delete"]])
@pytest.mark.parametrize("rights", [[], ["view"], ["view", "add"], ["view", "delete"]])
def test_a_list_gives_what_asking_each_tool_would(server, user, mcp_client, operations, rights):
    server.model(Group, fields=["id", "name"], writable_fields=["name"], operations=operations)
    user.user_permissions.set(
        Permission.objects.filter(codename__in=[f"{right}_group" for right in rights])
    )

    @server.tool
    def each(ctx: Context) -> list[str]:
        gate = ctx.request.gate
        return [name for name, tool in gate.index.shown["tool"].items() if gate.allows(tool)]

    listed = set(mcp_client.tools())
    assert listed == set(mcp_client.call("each").data["result"])
    assert ("change_records" in listed) == any(
        operation in operations and right in rights
        for operation, right in [("create", "add"), ("delete", "delete")]
    )
