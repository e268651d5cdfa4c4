"""What a call leaves in the database, the audit log and the log."""

import pydantic
import pytest
from django.contrib.auth.models import Group

from mcp_app import ProtocolError, Server, ToolError
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Switch


def test_atomic_false_is_no_way_round_read_only_or_the_record(server, mcp_client):
    @server.tool(atomic=False, read_only=True)
    def work(name: str):
        Group.objects.create(name=name)
        raise ToolError("No.")

    mcp_client.call("work", name="kept")
    set_switches(server.name, [Switch.WRITES], enabled=False)
    mcp_client.call("work", name="undone")
    assert [group.name for group in Group.objects.all()] == ["kept"]
    assert [entry.wrote for entry in AuditEntry.objects.order_by("pk")] == [True, False]


def test_secrets_are_not_recorded(server, mcp_client):
    @server.tool
    def sign(word: pydantic.SecretStr | None = None):
        pass

    server.resource("reset://{token}", name="reset", enabled=False)(lambda token: "")
    assert not mcp_client.call("sign", word="hunter2").is_error
    with pytest.raises(ProtocolError):
        mcp_client.read("reset://hunter2")
    assert AuditEntry.objects.count() == 2
    assert "hunter2" not in str(list(AuditEntry.objects.values()))


def test_a_mounted_servers_middleware_guards_its_models(server, mcp_client):
    def closed(get_response):
        def middleware(call):
            raise ToolError("The books are closed.")

        return middleware

    inner = Server("books", middleware=[closed])
    inner.model(Group, fields=["name"], permission=lambda request: True)
    server.mount(inner, prefix="books")
    assert mcp_client.call("query_records", model="auth.group").text == "The books are closed."


def test_a_pseudonym_is_not_stored_and_writing_the_same_is_no_change(server, mcp_client):
    Group.objects.create(name="Sales")

    @server.tool
    def rename(name: str) -> int:
        return Group.objects.update(name=name)

    assert "pseudonym" in mcp_client.call("rename", name="masked:0123456789abcdef").text
    for _ in range(2):
        mcp_client.call("rename", name="Support")
    assert [entry.wrote for entry in AuditEntry.objects.order_by("pk")] == [False, True, False]
