from functools import partial

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import MiddlewareNotUsed

from mcp_app import Context, ProtocolError, Result, ToolError
from mcp_app.core.switches import set_switches
from mcp_app.extensions import make_prompt, make_resource, make_tool
from mcp_app.testing import Client

seen = []


def from_settings(get_response):
    def middleware(call):
        seen.append("settings")
        return get_response(call)

    return middleware


def test_one_middleware_wraps_every_kind_in_order(server, mcp_client, configure):
    async def later():
        return "async"

    server.tool(later)
    server.resource("a:b", name="note")(lambda: "text")
    server.prompt(lambda: "text", name="hello")

    @server.middleware
    def own(get_response):
        return lambda call: seen.append(call.component.key) or get_response(call)

    @server.middleware
    def unused(get_response):
        raise MiddlewareNotUsed

    configure(MIDDLEWARE=[f"{__name__}.from_settings"])
    seen.clear()
    assert mcp_client.call("later").text == "async"
    mcp_client.read("a:b")
    mcp_client.prompt("hello")
    assert seen[::2] == ["settings"] * 3
    assert seen[1::2] == ["tool:later", "resource:note", "prompt:hello"]


def test_middleware_may_answer_refuse_or_undo(server, mcp_client):
    server.tool(lambda name: Group.objects.create(name=name).name, name="make")

    @server.middleware
    def judge(get_response):
        def middleware(call):
            if call.arguments["name"] == "canned":
                return Result.from_text("From the middleware.")
            get_response(call)
            raise ToolError("Undone.")

        return middleware

    assert mcp_client.call("make", name="canned").text == "From the middleware."
    assert mcp_client.call("make", name="real").text == "Undone."
    assert not Group.objects.exists()


def test_changed_arguments_do_not_spoil_a_round_of_questions(server, user):
    @server.tool
    def double(n: int, ctx: Context):
        return ctx.elicit("Sure?") and n

    @server.middleware
    def doubling(get_response):
        def middleware(call):
            call.arguments["n"] *= 2
            return get_response(call)

        return middleware

    for revision in ("2026-07-28", "2025-11-25"):
        client = Client(user, server=server, revision=revision, answers=[True])
        assert client.call("double", n=2).text == "4"


def test_provided_components_follow_the_caller_and_the_rows(server, mcp_client, admin_user):
    @server.provider("tool")
    def own_tool(request):
        name = request.user.username
        yield make_tool(lambda: name, name=f"only_{name}")
        yield make_tool(lambda: name, name="guarded", permission="auth.view_group")

    @server.provider("prompt")
    def prompts(request):
        for group in Group.objects.all():
            yield make_prompt(partial(lambda text: text, group.name), name=group.name)

    @server.provider("resource")
    def resources(request):
        yield make_resource("mine://{part}", lambda part: f"{request.user} {part}", name="mine")

    admin = Client(admin_user, server=server)
    assert list(mcp_client.tools()) == ["only_clerk"]
    assert list(admin.tools()) == ["only_admin", "guarded"]
    with pytest.raises(ProtocolError, match="Unknown tool"):
        mcp_client.call("only_admin")
    assert admin.read("mine://x").text == "admin x"
    assert mcp_client.prompts() == {}
    Group.objects.create(name="welcome")
    assert mcp_client.prompt("welcome")[0]["content"]["text"] == "welcome"
    set_switches(server.name, ["prompt:welcome"], enabled=False)
    assert mcp_client.prompts() == {}


def test_a_provider_can_announce_a_change(server, mcp_client):
    server.provider("prompt")(lambda request: ())
    with mcp_client.listen() as heard:
        server.list_changed("prompt")
    assert [message["method"] for message in heard] == ["notifications/prompts/list_changed"]


def test_a_declared_component_wins_and_its_call_runs_no_provider(server, mcp_client):
    asked = []
    server.tool(lambda: "declared", name="same")

    @server.provider("tool")
    def rival(request):
        asked.append(True)
        yield make_tool(lambda: "provided", name="same", description="The rival.")

    assert (mcp_client.call("same").text, asked) == ("declared", [])
    assert mcp_client.tools()["same"].get("description") != "The rival."


def test_middleware_wraps_a_job_once(server, mcp_client):
    names = []
    server.tool(lambda: 1, name="slow", task=True)
    server.middleware(lambda go: lambda call: names.append(call.component.name) or go(call))
    mcp_client.call("slow")
    assert names == ["slow"]
