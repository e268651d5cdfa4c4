import pydantic
import pytest
from django import forms
from django.contrib.auth.models import Group

from mcp_app import Context, Elicit, ProtocolError, Roots, Sample
from mcp_app.testing import Client


@pytest.fixture(params=["2026-07-28", "2025-11-25", "2025-06-18"])
def asked(request, server, user):
    return lambda *answers: Client(user, server=server, revision=request.param, answers=answers)


@pytest.fixture
def pay(server):
    price = [10]

    @server.tool
    def pay(ctx: Context, note: str = "") -> str:
        Group.objects.create(name=f"paid {Group.objects.count()}")
        if ctx.elicit(f"Pay {price[0]}?") and ctx.elicit("Sure?"):
            return f"Paid {price[0]}."
        return "Declined."

    return price


def retry(client, previous, **arguments):
    responses = dict.fromkeys(previous["inputRequests"], {"action": "accept"})  # noqa: RUF024
    params = {"inputResponses": responses, "requestState": previous.get("requestState")}
    return client.exchange("tools/call", {"name": "pay", "arguments": arguments, **params})


def test_a_tool_that_writes_and_asks_twice_leaves_one_row(asked, pay):
    client = asked(True, True)
    assert client.call("pay").text == "Paid 10."
    assert [question["params"]["message"] for question in client.questions] == ["Pay 10?", "Sure?"]
    assert Group.objects.count() == 1


def test_a_yes_to_one_price_is_not_taken_for_another(server, user, pay, asked):
    def answer(question):
        pay[0] = 99
        return question["params"]["message"] == "Pay 10?"

    client = Client(user, server=server, revision=asked().revision.name, answers=answer)
    assert client.call("pay").text == "Declined."
    assert [question["params"]["message"] for question in client.questions] == [
        "Pay 10?",
        "Pay 99?",
    ]


def test_no_round_of_a_completed_call_can_be_sent_again(server, user, pay):
    client = Client(user, server=server, answers=[])
    first = client.exchange("tools/call", {"name": "pay"})
    second = retry(client, first)
    assert Group.objects.count() == 0
    assert retry(client, second)["content"][0]["text"] == "Paid 10."
    for earlier in (second, first):
        with pytest.raises(ProtocolError, match="already been completed"):
            retry(client, earlier)
    assert Group.objects.count() == 1


def test_state_is_bound_to_its_user_and_arguments(server, user, admin_user, pay):
    client = Client(user, server=server, answers=[])
    first = client.exchange("tools/call", {"name": "pay"})
    for attempt in (
        lambda: retry(Client(admin_user, server=server, answers=[]), first),
        lambda: retry(client, first, note="changed"),
        lambda: retry(client, first | {"requestState": "x" + first["requestState"]}),
    ):
        with pytest.raises(ProtocolError, match="requestState"):
            attempt()
    stateless = retry(client, first | {"requestState": None})
    assert stateless["inputRequests"] == first["inputRequests"]


class Delivery(pydantic.BaseModel):
    city: str
    floor: int | None = None


class DeliveryForm(forms.Form):
    city = forms.CharField()
    floor = forms.IntegerField(required=False)


RAW = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.mark.parametrize("schema", [Delivery, DeliveryForm, RAW])
def test_forms_are_flat_and_their_answers_validated(server, asked, schema):
    @server.tool
    def deliver(ctx: Context):
        return dict(ctx.elicit("Where?", schema).data)["city"]

    client = asked({"city": "Bern"}, {})
    assert client.call("deliver").text == "Bern"
    properties = client.questions[0]["params"]["requestedSchema"]["properties"]
    assert all(isinstance(field["type"], str) for field in properties.values())
    refused = client.call("deliver")
    assert refused.is_error and "city" in refused.text


def test_mixed_questions_go_in_one_round(server, asked):
    @server.tool
    async def plan(ctx: Context):
        got = ctx.ask(
            ok=Elicit("Go?"), idea=Sample("Ideas?", system_prompt="Be brief."), at=Roots()
        )
        return [got["ok"].action, got["idea"].content.text, str(got["at"][0].uri)]

    client = asked(True, "Sell more.", ["file:///work"])
    assert client.call("plan").data == {"result": ["accept", "Sell more.", "file:///work"]}
    assert client.questions[1]["params"]["systemPrompt"] == "Be brief."


def test_a_client_that_cannot_be_asked_gets_a_clear_error(server, user, pay):
    with pytest.raises(ProtocolError, match="elicitation") as caught:
        Client(user, server=server).call("pay")
    assert (caught.value.code, list(caught.value.data["requiredCapabilities"])) == (
        -32021,
        ["elicitation"],
    )
    old = Client(user, server=server, revision="2025-03-26", answers=[True]).call("pay")
    assert old.is_error and "elicitation" in old.text
    assert Group.objects.count() == 0


@pytest.mark.parametrize("option", [{"tools": []}, {"tool_choice": {"mode": "none"}}])
def test_only_a_client_that_samples_with_tools_is_sent_their_options(option):
    assert not Sample("Ideas?", **option).is_supported({"sampling": {}})
    assert Sample("Ideas?", **option).is_supported({"sampling": {"tools": {}}})


def test_the_test_client_can_declare_nothing_and_still_have_a_script(server, user):
    assert Client(user, server=server, answers=[True], capabilities={}).capabilities == {}
