import dataclasses

import pytest
from django.contrib.auth.models import AnonymousUser, Group, Permission

from mcp_app import Context, ProtocolError, Server
from mcp_app.core.switches import set_switches
from mcp_app.extensions import alias, fill, hide, only_tags, prefix, rename, without_tags
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.testing import Client


def report(tenant: str, year: int = 2026, debug: bool = False) -> str:
    """Report on a year."""
    return f"{tenant} {year} {debug}"


def direct(server):
    server.tool(report)
    return server, lambda client, **arguments: client.call("report", arguments)


def renamed(server):
    server.tool(report)
    server.transform(rename(report="summary"), prefix("shop_"))
    return server, lambda client, **arguments: client.call("shop_summary", arguments)


def searched(server):
    server.tool(report)
    server.options["SEARCH"] = True
    return server, lambda client, **given: client.call("call_tool", name="report", arguments=given)


def mounted(server):
    inner = Server("inner")
    inner.tool(report)
    server.mount(inner, prefix="billing")
    return inner, lambda client, **arguments: client.call("billing_report", arguments)


def succeeds(call, client):
    try:
        return not call(client, tenant="a").is_error
    except ProtocolError:
        return False


@pytest.mark.parametrize("route", [direct, renamed, searched, mounted])
@pytest.mark.parametrize("bar", ["switch", "group", "read-only server", "read-only token", "token"])
def test_no_route_gets_around_the_gate(server, user, route, bar):
    home, call = route(server)
    token, secret = Token.objects.issue(user)
    client = Client(token=secret, server=server)
    assert succeeds(call, client)
    assert AuditEntry.objects.get().component.endswith("report")
    match bar:
        case "switch":
            set_switches(home.name, ["tool:report"], enabled=False)
        case "group":
            set_switches(home.name, ["tool:report"], groups=[1])
        case "read-only server":
            set_switches(home.name, [Switch.WRITES], enabled=False)
        case "read-only token":
            Token.objects.filter(pk=token.pk).update(read_only=True)
        case "token":
            Token.objects.filter(pk=token.pk).update(components=["tool:shop_summary", "tool:x"])
    assert not succeeds(call, client)


@pytest.mark.parametrize("route", [direct, searched, mounted])
def test_a_filled_argument_is_the_servers_alone(server, mcp_client, route):
    home, call = route(server)
    home.transform(fill(tenant=lambda request: request.user.username), hide("debug"))
    assert call(mcp_client, year="2025").text == "clerk 2025 False"
    for name in ("tenant", "TENANT", " Tenant", "debug"):
        refused = call(mcp_client, **{name: "other"})
        assert refused.is_error and "Leave it out" in refused.text


def test_hidden_arguments_leave_the_schema_and_templates_that_need_them_go(server, mcp_client):
    server.tool(report)
    server.resource("report://{tenant}", name="by_tenant")(report)
    server.resource("about://us", name="about")(lambda: "Us.")
    server.transform(fill(tenant=lambda request: "a"))
    schema = mcp_client.tools()["report"]["inputSchema"]
    assert (list(schema["properties"]), schema["required"]) == (["year", "debug"], [])
    assert list(mcp_client.resources()) == ["about://us"]


def test_a_renamed_tool_has_one_name_and_takes_the_operators_words(server, mcp_client):
    renamed(server)
    set_switches(server.name, ["tool:report"], description="Reworded.")
    assert mcp_client.tools()["shop_summary"]["description"] == "Reworded."
    with pytest.raises(ProtocolError, match="Unknown tool"):
        mcp_client.call("report", tenant="a")


def test_tags_filter(server, mcp_client):
    server.tool(report, name="a", tags={"sales"})
    server.tool(report, name="b", tags={"sales", "beta"})
    server.tool(report, name="c", tags="s")
    server.transform(only_tags("sales"), without_tags("beta"))
    assert list(mcp_client.tools()) == ["a"]


def test_a_transform_cannot_drop_a_permission(server, mcp_client):
    server.tool(report, permission="auth.view_group")
    server.transform(lambda component: alias(component, permission=None))
    assert mcp_client.tools() == {}
    server.transform(lambda component: dataclasses.replace(component.real, permission=None))
    with pytest.raises(TypeError, match="alias"):
        list(server.index)


def test_resources_and_prompts_as_tools(server, user):
    def ask(name: str, ctx: Context):
        return f"{ctx.elicit('Sure?').action} {name}"

    server.resource("notes://{name}", name="note")(ask)
    server.resource("secret://x", name="secret", permission="auth.view_group")(lambda: "No.")
    server.prompt(ask)
    server.offer_as_tools()
    client = Client(user, server=server, answers=[True, False])
    assert [r["uri"] for r in client.call("list_resources").data["resources"]] == ["notes://{name}"]
    assert client.call("read_resource", uri="notes://a").content == [
        {"type": "text", "text": "accept a"}
    ]
    assert client.call("get_prompt", name="ask", arguments={"name": "b"}).text == "decline b"
    assert "Unknown resource" in client.call("read_resource", uri="secret://x").text
    assert "Unknown resource" in client.call("read_resource", uri="notes://..%2Fa").text
    assert AuditEntry.objects.filter(component="resource:note", outcome="ok").exists()


def test_a_mount_brings_its_middleware_providers_and_news(server, mcp_client):
    inner, call = mounted(server)
    server.tool(lambda: "outer", name="report")
    inner.middleware(lambda respond: lambda call: call.arguments.update(year=1) or respond(call))
    assert call(mcp_client, tenant="a").text == "a 1 False"
    assert mcp_client.call("report").text == "outer"
    with mcp_client.listen() as heard:
        set_switches(inner.name, ["tool:report"], enabled=False)
    assert [message["method"] for message in heard] == ["notifications/tools/list_changed"]
    inner.add_tool(report, name="later")
    assert list(mcp_client.tools()) == ["report", "billing_later"]
    with pytest.raises(ValueError, match="itself"):
        inner.mount(server, prefix="loop")


def test_an_open_server_does_not_open_what_it_mounts(db):
    outer = Server("open", allow_anonymous=True)
    mounted(outer)
    outer.tool(report)
    assert list(Client(AnonymousUser(), server=outer).tools()) == ["report"]


def test_apps_metadata_passes_through(server, mcp_client):
    page = {"ui": {"csp": {"connectDomains": []}}}
    server.resource("ui://chart", name="chart", mime_type="text/html;profile=mcp-app", meta=page)(
        lambda: "<p>"
    )
    server.tool(report, meta={"ui": {"resourceUri": "ui://chart"}})
    server.transform(prefix("x_"))
    assert mcp_client.tools()["x_report"]["_meta"] == {"ui": {"resourceUri": "ui://chart"}}
    assert mcp_client.read("ui://chart").content == [
        {"_meta": page, "uri": "ui://chart", "mimeType": "text/html;profile=mcp-app", "text": "<p>"}
    ]


def test_hiding_an_argument_that_has_no_default_is_refused(server):
    server.tool(report)
    server.transform(hide("tenant"))
    with pytest.raises(TypeError, match=r"no default for 'tenant'. Use fill"):
        list(server.index)


def test_a_filled_instance_becomes_its_key(server, mcp_client, user):
    server.tool(lambda owner: owner, name="whose", task=True)
    server.transform(fill(owner=lambda request: request.user))
    assert mcp_client.call("whose").text == str(user.pk)


def test_tags_filter_models_too(server, admin_user):
    server.model(Group, fields=["name"], tags={"beta"})
    server.model(Permission, fields=["name"])
    server.transform(without_tags("beta"))
    client = Client(admin_user, server=server)
    assert client.call("query_records", model="auth.group").is_error
    assert not client.call("query_records", model="auth.permission").is_error
    assert not [uri for uri in client.resources() if "group" in uri]


def test_built_in_tools_get_no_prefix_and_one_pair_can_be_offered(server, mcp_client):
    server.prompt(report)
    server.offer_as_tools("prompt")
    server.transform(prefix("x_"))
    assert set(mcp_client.tools()) == {"list_prompts", "get_prompt"}
    assert mcp_client.call("list_prompts").data["prompts"][0]["name"] == "x_report"


def test_the_data_tools_run_inside_a_mounted_servers_middleware(server, admin_user):
    inner, seen = Server("inner"), []
    inner.model(Group, fields=["name"])
    inner.middleware(lambda respond: lambda call: seen.append(call.component.name) or respond(call))
    server.model(Permission, fields=["name"])
    server.mount(inner, prefix="in")
    assert not Client(admin_user, server=server).call("query_records", model="auth.group").is_error
    assert seen == ["query_records"]
