"""Selecting, ordering, aggregating and searching inside JSON."""

import pytest

from tests.orm.trade import models as m

DATA = [
    {"n": 10, "kind": "Rye", "code": "9", "ok": True, "größe": {"tags": ["Über", "x"]}},
    {"n": 9, "kind": "Rye", "code": "10", "ok": False, "mixed": 1},
    {"n": 2.5, "kind": "Wheat 100%", "mixed": "one", "ok": None},
    None,
]


@pytest.fixture
def articles(server, rep):
    server.model(m.Article, fields=["id", "data"])
    m.Article.objects.bulk_create(m.Article(pk, data=data) for pk, data in enumerate(DATA, 1))
    return rep


def test_a_key_keeps_its_type(articles):
    fields = ["data__n", "data.code", "data__ok", "data__größe", "data__größe__tags__0"]
    assert articles.rows("article", fields=fields, format="table") == [
        [10, "9", True, {"tags": ["Über", "x"]}, "Über"],
        [9, "10", False, None, None],
        [2.5, None, None, None, None],
        [None, None, None, None, None],
    ]


def test_numbers_are_ordered_as_numbers(articles):
    pages = articles.pages("article", fields=["id"], order_by=["-data__n"], limit=1)
    assert [row["id"] for page in pages for row in page["rows"]] == [1, 2, 3, 4]
    assert articles.keys("article", order_by=["data__kind", "data__n"]) == [2, 1, 3, 4]


def test_keys_are_grouped_and_measured(articles):
    metrics = ["sum(data__n)", "max(data__n) * 2", "count(data__ok)", "count(distinct data__code)"]
    assert articles.totals("article", group_by=["data__kind"], metrics=metrics) == [
        ("Rye", 19, 20, 2, 2),
        ("Wheat 100%", 2.5, 5, 0, 0),
        (None, None, None, 0, 0),
    ]


@pytest.mark.parametrize("key", ["code", "mixed"])
def test_no_total_leaves_out_what_is_no_number(articles, key):
    text = articles.error("aggregate_records", "article", metrics=[f"sum(data__{key})"])
    assert "no numbers" in text


@pytest.mark.parametrize(
    ("word", "expected"),
    [("rye", [1, 2]), ("über", [1]), ("100%", [3]), ("%", [3]), ("kind", [])],
)
def test_search_looks_at_texts_and_not_at_keys(articles, word, expected):
    assert articles.keys("article", search=word) == expected


@pytest.mark.parametrize(
    ("filter", "words"),
    [
        ({"data__n__gte": "9"}, "holds numbers"),
        ({"data__n": "8"}, "holds numbers"),
        ({"not": {"data__n__in": [10, "8"]}}, "holds numbers"),
        ({"data__code__gt": 5}, "holds text"),
        ({"data__ok": "yes"}, "holds true or false"),
        ({"data__kind": "rye"}, "can be 'Rye'"),
        ({"not": {"data__kind": "RYE"}}, "can be 'Rye'"),
    ],
)
@pytest.mark.parametrize("tool", ["query_records", "aggregate_records"])
def test_another_type_or_case_never_passes_for_an_answer(articles, tool, filter, words):
    assert words in articles.error(tool, "article", filter=filter)


@pytest.mark.parametrize(
    ("filter", "words"),
    [
        ({"data__Kind": "Rye"}, "was not found"),
        ({"data__kind": "Oat"}, "include: 'Rye'"),
        ({"data__mixed__gt": 0}, "numbers and text"),
        ({"data__mixed": 1}, "numbers and text"),
        ({"data": {"kind": "rye"}}, "matched exactly"),
        ({"data__has_key": "Kind"}, "matched exactly"),
    ],
)
def test_other_doubts_are_noted(articles, filter, words):
    assert words in articles.data("query_records", "article", filter=filter)["note"]


def test_a_part_of_the_rows_does_not_pass_for_all_that_have_a_value(articles):
    assert "note" not in articles.data("query_records", "article", filter={"data__kind": "Rye"})
    m.Article.objects.create(id=5, data={"kind": "rye"})
    answer = articles.data("aggregate_records", "article", filter={"data__kind": "Rye"})
    assert "also stored as 'rye'" in answer["note"]


def test_a_key_is_never_sql(articles):
    assert "letters, digits" in articles.error("query_records", "article", fields=["data__a')--"])
