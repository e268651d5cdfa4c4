from typing import Annotated

import pydantic
import pytest
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.test import TestCase

from mcp_app import Context, ProtocolError, Server
from mcp_app.core.switches import set_switches
from mcp_app.testing import Client

ERAS = pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])


class InADjangoTestCase(TestCase):
    def test_a_call_sees_and_joins_the_tests_transaction(self):
        server, committed = Server("case"), []

        @server.tool
        def make(ctx: Context) -> str:
            transaction.on_commit(lambda: committed.append(True))
            return Group.objects.create(name=ctx.user.username).name

        client = Client(User.objects.create_user("clerk"), server=server)
        self.assertEqual(client.call("make").text, "clerk")
        self.assertEqual((Group.objects.get().name, committed), ("clerk", [True]))


@ERAS
def test_progress_and_logs_are_collected(server, user, revision):
    @server.tool
    def work(
        region: Annotated[str, pydantic.Field(json_schema_extra={"x-mcp-header": "R"})],
        ctx: Context,
    ):
        ctx.progress(1, total=2, message=region)
        ctx.log("Half way.")

    client = Client(user, server=server, revision=revision)
    client.call("work", region="Zürich")
    assert [(p["progress"], p["total"], p["message"]) for p in client.progress] == [
        (1, 2, "Zürich")
    ]
    assert client.notifications[1]["params"] == {"level": "info", "data": "Half way."}


@ERAS
def test_listening_hears_switches_and_updates(server, user, revision):
    server.tool(lambda: 1, name="one")
    server.resource("notes://{name}", name="note")(lambda name: name)
    with Client(user, server=server, revision=revision).listen("notes://a") as heard:
        set_switches(server.name, ["tool:one"], enabled=False)
        server.resource_updated("notes://a")
        server.resource_updated("notes://b")
    assert [(message["method"], message["params"].get("uri")) for message in heard] == [
        ("notifications/tools/list_changed", None),
        ("notifications/resources/updated", "notes://a"),
    ]


def test_listening_without_a_token_is_refused(server, db):
    with pytest.raises(ProtocolError, match="token"), Client(server=server).listen():
        pass


@ERAS
def test_a_function_answers_each_kind_of_question(server, user, revision):
    class Visit(pydantic.BaseModel):
        city: str

    @server.tool
    def plan(ctx: Context) -> str:
        city = ctx.elicit("Where?", Visit).data.city
        return f"{city}: {ctx.sample('Why?').content.text} {ctx.roots()[0].uri}"

    replies = {"elicitation": {"city": "Graz"}, "sampling": "A fair.", "roots": ["file:///notes"]}
    client = Client(
        user, server=server, revision=revision, answers=lambda q: replies[q["method"].split("/")[0]]
    )
    assert client.call("plan").text == "Graz: A fair. file:///notes"
    assert len(client.questions) == 3
