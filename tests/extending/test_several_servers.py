"""Servers side by side in a real process, and features together on one."""

import time

import httpx
import pytest
from django.contrib.auth.models import Group

from mcp_app import Server
from mcp_app.core.switches import set_switches
from mcp_app.extensions import fill, prefix
from mcp_app.models import AuditEntry, Switch
from mcp_app.testing import Client
from tests.live import Project

DECLARATIONS = """
from django.contrib.auth.models import User
from mcp_app import Context, Server, mcp

def partner(request):
    if request.headers.get("X-Partner") == "acme":
        return User.objects.get(username="clerk")

partners = Server("partners", path="/partners/mcp", authenticators=[partner])

@mcp.tool
@partners.tool
def who(ctx: Context) -> str:
    return ctx.user.username
"""


@pytest.mark.services
def test_each_server_has_its_own_authentication_and_switches(tmp_path):
    (tmp_path / "two").mkdir()
    (tmp_path / "two/__init__.py").touch()
    (tmp_path / "two/mcp.py").write_text(DECLARATIONS)
    with Project(tmp_path, apps=["two"]) as project:
        base = project.serve("daphne").base
        token, key = {"Authorization": f"Bearer {project.token()}"}, {"X-Partner": "acme"}

        def who(path, headers):
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "who"}}
            reply = httpx.post(base + path, json=call, headers=headers, trust_env=False)
            if reply.status_code == 401:
                return 401
            return reply.json().get("result", {}).get("structuredContent", {}).get("result")

        assert [who("/mcp", token), who("/mcp", key)] == ["root", 401]
        assert [who("/partners/mcp", token), who("/partners/mcp", key)] == [401, "clerk"]
        project.manage("mcp", "disable", "who", "--server", "partners")
        time.sleep(1)  # A switch takes effect within a second.
        assert [who("/mcp", token), who("/partners/mcp", key)] == ["root", None]


@pytest.fixture
def outer(admin_user):
    inner, outer = Server("inner"), Server("outer", search=True)
    inner.model(Group, fields=["id", "name"], operations=["create"], writable_fields=["name"])

    @inner.tool(task=True)
    def add(name: str, owner: str) -> str:
        return Group.objects.create(name=f"{name} of {owner}").name

    inner.transform(fill(owner=lambda request: request.user.username))
    outer.mount(inner, prefix="in")
    outer.transform(prefix("x_"))
    return Client(admin_user, server=outer)


JOB = {"name": "x_in_add", "arguments": {"name": "a"}}
CREATE = {"name": "create_record", "arguments": {"model": "auth.group", "values": {"name": "b"}}}


def test_jobs_and_models_work_through_a_mount_a_rename_and_search(outer):
    assert outer.call("call_tool", JOB).text == "a of admin"
    assert AuditEntry.objects.filter(component="tool:in_add", wrote=True).count() == 1
    assert not outer.call("call_tool", CREATE).is_error
    group = Group.objects.get(name="b")
    (template,) = [uri for uri in outer.resources() if "auth" in uri and "{" in uri]
    uri = template.partition("{")[0] + str(group.pk)
    with outer.listen(uri) as heard:
        group.name = "c"
        group.save()
    assert [message["params"]["uri"] for message in heard] == [uri]


@pytest.mark.parametrize("server", ["inner", "outer"])
def test_either_server_being_read_only_stops_them(outer, server):
    set_switches(server, [Switch.WRITES], enabled=False)
    assert outer.call("call_tool", JOB).is_error and outer.call("call_tool", CREATE).is_error
    assert not Group.objects.exists()
    query = {"name": "query_records", "arguments": {"model": "auth.group"}}
    assert not outer.call("call_tool", query).is_error
