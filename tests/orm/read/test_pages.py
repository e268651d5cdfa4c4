"""No result is over MAX_RESULT_CHARS, and whatever is left out can be reached."""

import base64
import json
import random
import re
import tracemalloc
from datetime import datetime
from decimal import Decimal

import pytest
from django.db import connection

from mcp_app import Context
from mcp_app.orm.aggregate.aggregates import every_group
from mcp_app.orm.policy.access import Access
from mcp_app.orm.read import pages
from mcp_app.orm.read.queries import every_row
from tests.orm.trade import models as m

LIMIT = 3000
CUT = re.compile(r"…\[cut at (\d+)\]$")


@pytest.fixture
def articles(server, rep, rows, configure):
    configure(MAX_RESULT_CHARS=LIMIT)
    server.model(m.Product, fields=["id", "articles"])
    fields = ["id", "body", "data", "blob", "shout"]
    server.model(m.Article, fields=fields, operations=["update"], writable_fields=["body"])
    return rep


def ask(client, tool="query_records", model="article", **arguments):
    result = client.call(tool, model=model, **arguments)
    assert not result.is_error, result.text
    assert len(result.text) <= LIMIT
    return result.data


def whole(client, pk, name, value):
    """Follow the notes to the end of a value."""
    while isinstance(value, str) and (cut := CUT.search(value)):
        (row,) = ask(client, filter={"id": pk}, fields=[f"{name}[{cut[1]}:]"])["rows"]
        value = value[: cut.start()] + row[name]
    return value


@pytest.mark.parametrize("format", ["objects", "table"])
def test_pages_and_their_notes_lead_to_every_character(articles, format):
    chance = random.Random(1)
    lengths = [0, 5, 300, 449, 450, 451, 2699, 2700, 2701, 7000] * 2
    bodies = {n: "".join(chance.choices('ab"\n€😀', k=size)) for n, size in enumerate(lengths, 1)}
    m.Article.objects.bulk_create(m.Article(pk, body=body) for pk, body in bodies.items())
    found, cursor = {}, ""
    while cursor is not None:
        page = ask(articles, fields=["id", "body"], cursor=cursor, format=format)
        for row in page["rows"]:
            pk, body = row if format == "table" else row.values()
            assert not CUT.search(body) or "body[N:]" in page["note"]
            found[pk] = whole(articles, pk, "body", body)
        cursor = page["next_cursor"]
    assert found == bodies


def test_json_bytes_and_properties_are_cut_and_continued_too(articles):
    data, blob = {"words": ["héllo"] * 900}, bytes(range(256)) * 20
    m.Article.objects.create(pk=1, body="x" * 5000, data=data, blob=blob)
    text = articles.read("django://trade/article/1").text
    assert len(text) <= LIMIT
    assert len(articles.read("django://trade/article").text) <= LIMIT
    for row in json.loads(text), ask(articles)["rows"][0]:
        assert json.loads(whole(articles, 1, "data", row["data"])) == data
        assert base64.b64decode(whole(articles, 1, "blob", row["blob"])) == blob
        assert whole(articles, 1, "shout", row["shout"]) == "X" * 5000


def test_few_rows_share_all_of_the_room(articles):
    m.Article.objects.bulk_create(m.Article(pk, body="x" * 1200) for pk in (1, 2))
    assert ask(articles, fields=["body"]) == {
        "rows": [{"body": "x" * 1200}] * 2,
        "next_cursor": None,
    }


def test_a_cut_text_is_not_written_back(articles):
    m.Article.objects.create(pk=1, body="x" * 5000)
    (row,) = ask(articles, fields=["body"])["rows"]
    assert "was cut" in articles.error("update_record", "article", pk=1, values=row)


def test_a_long_list_is_cut_and_continued(articles):
    m.Article.objects.bulk_create(m.Article(pk, 101, f"text {pk}") for pk in range(1, 301))
    page = ask(articles, model="product", fields=["articles__body"])
    assert len(page["rows"]) == 3
    found = page["rows"][0]["articles"]
    while "note" in page:
        name = re.search(r"articles\[\d+:\]", page["note"])[0]
        page = ask(articles, model="product", filter={"id": 101}, fields=[f"{name}__body"])
        found += page["rows"][0]["articles"]
    assert found == [{"body": f"text {pk}"} for pk in range(1, 301)]


def test_a_cursor_stays_short_in_an_order_by_long_texts(articles):
    m.Article.objects.bulk_create(
        m.Article(pk, body="x" * 900 + "bca"[pk % 3]) for pk in range(1, 7)
    )
    found = list(articles.pages("article", fields=["id"], order_by=["body"], limit=1))
    expected = [1, 2, 3, 4, 5, 6] if connection.vendor == "mysql" else [2, 5, 3, 6, 1, 4]
    assert [page["rows"][0]["id"] for page in found] == expected
    assert len(found[0]["next_cursor"]) < 400


def test_groups_are_cut_and_say_so(articles):
    m.Article.objects.bulk_create(m.Article(pk, body=f"{pk:03}" * 900) for pk in range(1, 40))
    result = ask(articles, "aggregate_records", group_by=["body"], format="table")
    assert result["columns"] == ["body", "count"]
    assert all(CUT.search(body) and count == 1 for body, count in result["rows"])
    assert f"Cut to {len(result['rows'])} groups" in result["note"]


def test_texts_that_differ_only_past_the_cut_are_different_groups(articles):
    m.Article.objects.bulk_create(m.Article(body="x" * 5000 + end) for end in "aab")
    groups = ask(articles, "aggregate_records", group_by=["body"], order_by=["count"])["rows"]
    assert [group["count"] for group in groups] == [1, 2]
    found = ask(articles, "aggregate_records", group_by=["body"], having={"body__endswith": "b"})
    assert found["groups"] == 1


def test_lists_too_heavy_to_fetch_all_say_that_they_are_cut(articles, monkeypatch):
    monkeypatch.setattr(pages, "most_fetched", lambda: 100)
    m.Article.objects.bulk_create(m.Article(pk, 101 + pk % 2, "x" * 10) for pk in range(1, 31))
    page = ask(articles, model="product", fields=["articles__body"])
    first, second, third = (len(row["articles"]) for row in page["rows"])
    assert 0 < first == second < 15
    assert third == 0
    assert f"articles[{first}:]" in page["note"]


def test_descriptions_fit_and_say_what_is_left(trade, configure):
    configure(MAX_RESULT_CHARS=900)
    names = [entry["model"] for entry in trade.call("describe_models").data["models"]]
    for models in [], ["trade.*"], names, ["sample"]:
        result = trade.call("describe_models", models=models)
        assert len(result.text) <= 900
        assert '"note"' in result.text
    assert trade.call("describe_models", models=["trade.s*"]).data["models"][0]["operations"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("query_records", {"fields": ["body", "data"], "order_by": ["body"]}),
        ("query_records", {"fields": ["shout", "blob"]}),
        ("query_records", {"model": "product", "fields": ["articles__body"]}),
        ("aggregate_records", {"group_by": ["body"]}),
    ],
)
def test_memory_follows_the_answer(articles, tool, arguments):
    m.Article.objects.bulk_create(m.Article(pk, 101, f"{pk:04}" * 10_000) for pk in range(1, 301))
    ask(articles, tool, limit=1, **arguments)
    tracemalloc.start()
    ask(articles, tool, limit=1000, **arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 40_000 / 3


def test_every_row_is_whole_and_typed(trade, server, configure):
    configure(MAX_ROWS=2, MAX_RESULT_CHARS=100)
    found = []

    @server.tool(read_only=True)
    def export(ctx: Context):
        access = Access(ctx.request)
        fields = ["id", "total", "placed_at", "customer__initial"]
        for columns, rows in (
            every_row(access, access.named("order"), fields=fields, order_by=["-total"]),
            every_group(access, access.named("order"), group_by=["status"], metrics=["sum(total)"]),
        ):
            found.append([columns, *rows])

    assert not trade.call("export").is_error
    records, groups = found
    assert records[1] == (103, Decimal("99.20"), datetime.fromisoformat("2026-04-15T12:00Z"), "B")
    assert [row[0] for row in records] == ["id", 103, 101, 102, 104]
    assert groups[1:] == [("new", Decimal("10.10")), ("paid", Decimal("119.60")), ("void", 0)]
