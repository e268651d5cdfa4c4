import datetime
from decimal import Decimal
from typing import Literal

import pydantic
import pytest
from django import forms
from django.contrib.auth.models import Group

from mcp_app import Context, Elicit, ProtocolError
from mcp_app.testing import Client
from tests.protocol.schemas import validate
from tests.transports.wire import SESSIONS, STATELESS, Speaker, text_of

ELICITING = [STATELESS, SESSIONS, "2025-06-18"]


@pytest.fixture
def asked(server, user):
    return lambda revision, answers: Client(user, server=server, revision=revision, answers=answers)


def assert_valid(client):
    """Hold each question to the schema, in the envelope that it came in."""
    for question in client.questions:
        if client.revision.name == STATELESS:
            result = {"resultType": "input_required", "inputRequests": {"key": question}}
            question = {"jsonrpc": "2.0", "id": 1, "result": result}
        validate(client.revision.name, "tools/call", question)


class Booking(pydantic.BaseModel):
    day: datetime.date
    price: Decimal = Decimal("1.50")
    seat: Literal["aisle", "window"] | None = None
    guests: int = pydantic.Field(1, gt=0)
    smoker: bool = False


class BookingForm(forms.Form):
    day = forms.DateField()
    price = forms.DecimalField(initial=Decimal("1.50"), required=False)
    seat = forms.ChoiceField(choices=[("aisle", "Aisle"), ("window", "Window")], required=False)
    guests = forms.IntegerField(min_value=1, required=False)
    smoker = forms.BooleanField(required=False)
    email = forms.EmailField(required=False)
    at = forms.TimeField(required=False)


@pytest.mark.parametrize("revision", ELICITING)
@pytest.mark.parametrize("schema", [Booking, BookingForm])
def test_a_form_is_one_that_the_revision_can_show(server, asked, revision, schema):
    @server.tool
    def book(ctx: Context):
        data = dict(ctx.elicit("When?", schema).data)
        return f"{data['day']:%d %B} {data['price']!r}"

    client = asked(revision, [{"day": "2026-03-01", "price": 2.1}])
    assert client.call("book").text == "01 March Decimal('2.1')"
    assert_valid(client)


@pytest.mark.parametrize(
    ("schema", "given", "data"),
    [(str, "a", "a"), (int, "7", 7), (Literal["a", "b"], "b", "b"), (["a", "b"], "a", "a")],
)
def test_one_value_is_asked_for_by_its_type_or_choices(server, asked, schema, given, data):
    @server.tool
    def ask(ctx: Context):
        return [ctx.elicit("Which?", schema).data]

    client = asked(SESSIONS, [{"value": given}, {}])
    assert client.call("ask").data == {"result": [data]}
    assert client.call("ask").is_error
    assert_valid(client)


class Extras(pydantic.BaseModel):
    floors: list[Literal["top", "ground"]]


class ExtrasForm(forms.Form):
    floors = forms.MultipleChoiceField(choices=[("top", "Top"), ("ground", "Ground")])


@pytest.mark.parametrize("schema", [Extras, ExtrasForm])
def test_a_multiple_choice_is_put_only_to_a_client_that_has_one(server, asked, schema):
    @server.tool
    def choose(ctx: Context):
        return dict(ctx.elicit("Which?", schema).data)["floors"]

    client = asked(SESSIONS, [{"floors": ["top"]}])
    assert client.call("choose").data == {"result": ["top"]}
    assert_valid(client)
    assert "multiple choice" in asked("2025-06-18", []).call("choose").text


def test_titled_choices_are_spelled_the_older_way(server, asked):
    @server.tool
    def choose(ctx: Context):
        size = {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]}
        return ctx.elicit("Which?", {"type": "object", "properties": {"size": size}}).data

    client = asked("2025-06-18", [{"size": "s"}])
    assert client.call("choose").data == {"size": "s"}
    size = client.questions[0]["params"]["requestedSchema"]["properties"]["size"]
    assert size == {"type": "string", "enum": ["s"], "enumNames": ["Small"]}


@pytest.mark.parametrize("revision", ELICITING)
def test_a_url_is_put_only_to_a_client_that_has_the_mode(server, asked, revision):
    @server.tool
    def sign(ctx: Context):
        return ctx.elicit("Sign here.", url="https://example.com/sign").action

    client = asked(revision, [True])
    result = client.call("sign")
    assert ("cannot do that" if revision == "2025-06-18" else "accept") in result.text
    assert_valid(client)


@pytest.mark.parametrize("revision", [*ELICITING, "2025-03-26", "2024-11-05"])
def test_an_async_tool_may_await_its_questions(server, asked, revision):
    @server.tool
    async def plan(ctx: Context):
        idea, (root,) = await ctx.sample("Ideas?", temperature=0.5), await ctx.roots()
        return f"{idea.content.text} {root.uri}"

    client = asked(revision, ["Tidy", ["file:///work"]])
    assert client.call("plan").text == "Tidy file:///work"
    assert_valid(client)


@pytest.mark.parametrize("revision", [STATELESS, SESSIONS])
def test_a_question_that_is_repeated_needs_an_answer_each_time(server, asked, revision):
    @server.tool
    def pay_twice(ctx: Context):
        return [ctx.ask(pay=Elicit("Pay 10?"))["pay"].action for _ in range(2)]

    assert asked(revision, [True, False]).call("pay_twice").data["result"] == ["accept", "decline"]


@pytest.mark.parametrize("revision", [STATELESS, SESSIONS])
def test_a_yes_to_sure_does_not_outlive_the_price_that_it_followed(server, asked, revision):
    price = [10]

    @server.tool
    def pay(ctx: Context):
        return bool(ctx.elicit(f"Pay {price[0]}?") and ctx.elicit("Sure?"))

    def answer(question):
        if question["params"]["message"] == "Sure?":
            price[0] = 99
        return True

    client = asked(revision, answer)
    client.call("pay")
    texts = [question["params"]["message"] for question in client.questions]
    assert texts == ["Pay 10?", "Sure?", "Pay 99?", "Sure?"]


def test_a_question_left_unanswered_is_withdrawn_and_changes_nothing(server, post, configure):
    @server.tool
    def pay(ctx: Context):
        Group.objects.create(name="paid")
        ctx.elicit("Sure?")

    configure(QUESTION_TIMEOUT=0.01)
    speaker = Speaker(SESSIONS)
    session = post(speaker.message("initialize", **speaker.hello())).headers["Mcp-Session-Id"]
    call = speaker.message("tools/call", name="pay")
    question, withdrawal, reply = post(call, {"mcp-session-id": session}).messages
    assert withdrawal["params"] == {"requestId": question["id"]}
    assert "not answered in time" in text_of(reply)
    assert not Group.objects.exists()


def test_questions_that_are_waiting_count_as_streams(server, asked, configure):
    @server.tool
    def confirm(ctx: Context):
        return ctx.elicit("Sure?").action

    def answer_after_another_call(question):
        with pytest.raises(ProtocolError, match="streams open"):
            asked(SESSIONS, [True]).call("confirm")
        return True

    configure(MAX_STREAMS_PER_USER=1)
    assert asked(SESSIONS, answer_after_another_call).call("confirm").text == "accept"
    assert asked(SESSIONS, [False]).call("confirm").text == "decline"
