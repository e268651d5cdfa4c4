import pytest
from django.contrib.auth.models import Group
from django.db import connection

from mcp_app import ToolError
from mcp_app.core import audit
from mcp_app.models import AuditEntry
from mcp_app.testing import Client


def test_an_entry_keeps_the_error_without_the_secret_that_it_repeats(server, mcp_client):
    @server.tool
    def connect(host: str, password: str):
        raise ToolError(f"{host} does not know {password!r}.")

    mcp_client.call("connect", host="mail", password="hunter\\2")
    assert AuditEntry.objects.get().error == "mail does not know '[redacted]'."


def test_arguments_that_are_cut_say_so(db):
    deep = [[[[[[[1, 2]]]]]]]
    audit.record(None, "test", "ok", arguments={"ids": [*range(45)], "text": "x" * 999, "in": deep})
    audit.record(None, "test", "ok", arguments=dict.fromkeys(map(str, range(30)), "x" * 100))
    parts, whole = AuditEntry.objects.order_by("pk").values_list("arguments", flat=True)
    for note in ("… and 15 more", "(cut from 999 characters)", "nested too deep"):
        assert note in parts
    assert whole.endswith("… (cut from 3231 characters)")


def test_text_that_no_database_takes_is_still_logged(db):
    audit.record(None, "test", "error", who={"username": "a\0b"}, error="\ud800")
    assert AuditEntry.objects.values_list("username", "error").get() == ("a\ufffdb", "?")


def test_a_character_that_a_table_refuses_loses_no_entry(transactional_db, server, admin_user):
    if connection.vendor != "mysql":
        pytest.skip("Only MySQL has narrow character sets for each table.")

    @server.tool
    def name(text: str, keep: bool) -> None:
        Group.objects.bulk_create([Group(name="Kept")] * keep)

    convert = "ALTER TABLE mcp_app_auditentry CONVERT TO CHARACTER SET {}".format
    connection.cursor().execute(convert("utf8mb3"))
    try:
        for keep in False, True:
            assert not Client(admin_user, server=server).call("name", text="🙂", keep=keep).is_error
    finally:
        connection.cursor().execute(convert("utf8mb4"))
    entries = AuditEntry.objects.order_by("pk")
    assert [(e.wrote, "U0001f642" in e.arguments) for e in entries] == [(False, True), (True, True)]
