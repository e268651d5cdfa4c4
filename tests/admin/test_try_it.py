from datetime import date
from typing import Literal

import pytest
from django.contrib.auth.models import Group
from hypothesis import given
from hypothesis import strategies as st

from mcp_app import Context, File, Image, ToolError
from mcp_app.admin.results import readable
from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry
from tests.admin.pages import MARKUP, assert_inert, at, fields_of, parse, text, texts


def run(client, key, **arguments):
    data = {f"argument-{name}": value for name, value in arguments.items()}
    return client.post(at(key, "try"), {"run": "Run", **data})


def answer(client, key, response, **values):
    form = parse(response).select_one("#trial form")
    data = {"asked": form.select_one("[name=asked]")["value"]}
    for name, value in values.items():
        field = form.select_one(f"[name$={name}]")
        data[field["name"]] = value
    return client.post(at(key, "try"), data)


def test_form_gives_each_type_and_leaves_out_what_is_empty(admin_client, server):
    received = []

    @server.tool
    def order(
        count: int,
        size: Literal["s", "m"],
        day: date,
        note: str = "none",
        gift: bool = True,
        price: float | None = None,
        tags: list[str] | None = None,
        extra: dict[str, int] | None = None,
    ):
        received.append((count, size, day, note, gift, price, tags, extra))

    needed = {"count": 0, "size": "m", "day": "2026-03-01"}
    run(admin_client, "tool:order", **needed, note="", gift="", extra="")
    rest = {"note": "007\r\n", "gift": "false", "price": "0", "tags": "a, b", "extra": "{}"}
    run(admin_client, "tool:order", **needed, **rest)
    assert received == [
        (0, "m", date(2026, 3, 1), "none", True, None, None, None),
        (0, "m", date(2026, 3, 1), "007\n", False, 0, ["a", "b"], {}),
    ]
    errors = texts(run(admin_client, "tool:order", count="x", size="m", extra="{"), ".errorlist")
    assert len(errors) == 3
    assert len(received) == 2


def test_it_runs_as_the_operator_and_is_audited(staff_client, server):
    @server.tool
    def whoami(ctx: Context, password: str) -> str:
        return f"{ctx.user.username} at {ctx.request.get_host()}"

    response = run(staff_client("view_switch", "try_component"), "tool:whoami", password="hush")
    assert texts(response, "#trial > pre") == ["operator at testserver"]
    entry = AuditEntry.objects.get()
    assert (entry.username, entry.client, entry.outcome) == ("operator", "Django admin", "ok")
    assert "hush" not in entry.arguments


def test_it_cannot_pass_the_gate(staff_client, server):
    server.tool(name="guarded", permission="auth.add_group")(lambda: "inside")
    server.tool(name="off")(lambda: "inside")
    set_switches("desk", ["tool:off"], enabled=False)
    client = staff_client("view_switch", "try_component")
    assert "lacks auth.add_group" in text(run(client, "tool:guarded"), "#trial")
    assert "switched off" in text(run(client, "tool:off"), "#trial")
    assert list(AuditEntry.objects.values_list("outcome", flat=True)) == ["refused"] * 2


def test_a_call_that_needs_approval_waits_and_links_to_it(admin_client, server):
    server.tool(name="write_off", approval=True)(lambda: "inside")
    response = run(admin_client, "tool:write_off")
    assert "inside" not in text(response, "#trial")
    assert "/account/approvals/" in str(parse(response).select_one("#trial"))


def test_following_a_link_runs_nothing(admin_client, server):
    server.tool(name="ping")(lambda: "pong")
    assert "pong" not in text(admin_client.get(at("tool:ping", "try"), {"run": 1}))
    assert not AuditEntry.objects.exists()


def test_rows_are_a_table(admin_client, server):
    server.model(Group, fields=["name"])
    Group.objects.bulk_create([Group(name="Sales"), Group(name=MARKUP)])
    response = run(admin_client, "tool:query_records", model="auth.group", fields="name")
    assert "name" in texts(response, "#trial th")
    assert {"Sales", MARKUP} <= set(texts(response, "#trial td"))
    assert_inert(response)


def test_columns_and_arrays_are_a_table(admin_client, server):
    server.tool(name="grid")(lambda: {"columns": ["a", "b"], "rows": [[1, None]], "note": "Cut."})
    response = run(admin_client, "tool:grid")
    assert texts(response, "#trial :is(tr, dl)") == ["a b", "1 null", "note Cut."]


def test_a_list_is_split_only_at_commas_between_its_values(admin_client, server):
    @server.tool
    def echo(names: list[str]) -> str:
        return "|".join(names)

    response = run(admin_client, "tool:echo", names="id, coalesce(a, f(b, ',')), it's")
    assert texts(response, "#trial > pre") == ["id|coalesce(a, f(b, ','))|it's"]


def test_a_link_fills_in_the_arguments(admin_client, server):
    server.model(Group, fields=["name"])
    query = {"model": "auth.group", "filter": '{"name": "Sales"}', "fields": "name", "limit": "3"}
    sent = fields_of(admin_client.get(at("tool:query_records"), query), "#arguments")
    assert {name: sent[f"argument-{name}"][0] for name in query} == query


def test_a_long_table_is_cut_at_200_rows(admin_client, server):
    server.tool(lambda: [{"number": number} for number in range(201)], name="many")
    assert texts(run(admin_client, "tool:many"), "#trial td") == list(map(str, range(200)))


def test_text_from_tools_stays_text(admin_client, server):
    schema = {"type": "object", "properties": {"a": {"title": MARKUP, "description": MARKUP}}}
    drawing = File(b"<svg onload='alert(1)'/>", "drawing.svg")

    @server.tool(input_schema=schema, title=MARKUP)
    def show(a: str = ""):
        if a:
            raise ToolError(MARKUP)
        return [MARKUP, drawing, Image(b"png")]

    assert_inert(run(admin_client, "tool:show", a="fail"))
    assert_inert(response := run(admin_client, "tool:show"))
    assert [image["src"] for image in parse(response).select("#trial img")] == [
        "data:image/png;base64,cG5n"
    ]


def test_resources_and_prompts(admin_client, server):
    @server.resource("notes://{title}/text{?lang}")
    def note(title: str, lang: str = "en") -> dict:
        return {"title": title, "lang": lang}

    @server.prompt
    def greet(name: str) -> str:
        return f"Greet {name}."

    response = run(admin_client, "resource:note", title="a/b?c", lang="d&e")
    assert texts(response, "#trial dd") == ["a/b?c", "d&e"]
    assert texts(run(admin_client, "prompt:greet", name="Acme"), "#trial > pre") == ["Greet Acme."]


@pytest.fixture
def asking(server):
    @server.tool
    def found(name: str, ctx: Context) -> str:
        Group.objects.create(name=name)
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        if not (reply := ctx.elicit("How many members?", schema)):
            raise ToolError("Not founded.")
        return f"{name} of {reply.data['n']}: {ctx.sample('A motto?').content.text}"


def test_questions_are_put_to_the_operator(admin_client, asking):
    first = run(admin_client, "tool:found", name="Sales")
    assert "How many members?" in text(first, "#trial")
    again = answer(admin_client, "tool:found", first, **{"-n": "many"})
    assert "whole number" in text(again, "#trial")
    second = answer(admin_client, "tool:found", again, **{"-n": "3"})
    assert "A motto?" in text(second, "#trial")
    assert not Group.objects.exists()

    last = answer(admin_client, "tool:found", second, text="Sell")
    assert texts(last, "#trial > pre") == ["Sales of 3: Sell"]
    assert "already been completed" in text(answer(admin_client, "tool:found", second, text="Sell"))
    assert Group.objects.count() == 1


def test_declining_changes_nothing(admin_client, asking):
    first = run(admin_client, "tool:found", name="Sales")
    assert "Not founded." in text(answer(admin_client, "tool:found", first, decline="1"), "#trial")
    assert not Group.objects.exists()


values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["result", "rows", "a"]), inner)
    ),
)


@given(values)
def test_any_result_shows_something(value):
    parts = readable({"structuredContent": {"result": value}})["parts"]
    assert parts
    assert all(part.get("columns") or part.get("pairs") or "text" in part for part in parts)


def test_arguments_that_clients_repeat_in_headers(admin_client, server):
    schema = {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}}
    server.tool(name="route", input_schema=schema)(lambda zone: zone)
    assert texts(run(admin_client, "tool:route", zone="north"), "#trial > pre") == ["north"]


def test_middleware_sees_the_operators_own_address(admin_client, server):
    @server.tool
    def where(ctx: Context) -> str:
        return f"{ctx.request.scheme} {ctx.request.META['REMOTE_ADDR']}"

    url = at("tool:where", "try")
    response = admin_client.post(url, {"run": 1}, secure=True, REMOTE_ADDR="192.0.2.7")
    assert texts(response, "#trial > pre") == ["https 192.0.2.7"]
