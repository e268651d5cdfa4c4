import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.orm.conftest import Caller, at
from tests.orm.trade import models as m


def test_a_row_has_the_declared_fields_and_nothing_else(trade):
    assert trade.data("query_records", "order", filter={"id": 101}) == {
        "rows": [
            {
                "id": 101,
                "customer": 101,
                "referrer": 104,
                "status": "paid",
                "total": "20.40",
                "placed_at": "2026-03-01T00:30:00Z",
                "priority": 1,
                "shipped_at": "2026-03-02T00:30:00Z",
                "lines": [101, 102],
                "payments": [101, 102],
            }
        ],
        "next_cursor": None,
    }


def test_paths_are_flat_and_to_many_rows_nest(trade):
    fields = ["customer__initial", "customer__profile__staff", "lines__product__tags__name"]
    assert trade.rows("order", filter={"id": 101}, fields=[*fields, "lines__quantity"]) == [
        {
            "customer__initial": "A",
            "customer__profile__staff": 12,
            "lines": [
                {"product__tags": [{"name": "red"}, {"name": "big"}], "quantity": 2},
                {"product__tags": [{"name": "red"}], "quantity": 1},
            ],
        }
    ]


def test_a_star_stands_for_all_fields(trade):
    (row,) = trade.rows("order", filter={"id": 102}, fields=["lines__*"])
    assert list(row["lines"][0]) == ["id", "order", "product", "quantity", "unit_price"]


def test_hidden_related_rows_look_absent(trade):
    rows = trade.rows("order", fields=["referrer__name", "payments", "lines__product__name"])
    assert [row["referrer__name"] for row in rows] == [None, "Bolt", None, None]
    assert rows[2]["payments"] == [103]
    assert rows[2]["lines"] == [{"product__name": None}, {"product__name": "Bell"}]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"status": "Paid"}, [101, 103]),
        ({"Status": "cancelled"}, [104]),
        ({"status__in": '["PAID", "new"]'}, [101, 102, 103]),
        ({"total__gt": 10.1}, [101, 103]),
        ({"total": "10.1"}, [102]),
        ({"total__range": [0, "10.10"]}, [102, 104]),
        ({"customer_id": "102"}, [103, 104]),
        ({"pk__in": []}, []),
        ({"customer.name__istartswith": "b"}, [103, 104]),
        ({"customer__name__contains": "%"}, []),
        ({"priority": None}, [102, 104]),
        ({"priority__isnull": "false"}, [101, 103]),
        ({"not": {"priority": 1}}, [102, 103, 104]),
        ({"or": [{"total__gt": 50}, {"not": {"customer__country": "FR"}}]}, [101, 102, 103]),
        ({"or": {"id": 101, "status": "void"}}, [101, 104]),
        ({"lines__quantity__gte": 1}, [101, 102, 103]),
        ({"lines__product": 102, "lines__quantity": 2}, []),
        ({"and": [{"lines__product": 101}, {"lines__quantity": 2}]}, [101]),
        ({"each": [{"lines__product": 101}, {"lines__product": 102}]}, [101]),
        ({"lines__product": 102, "or": [{"lines__quantity": 2}, {"id": 103}]}, [103]),
        ({"not": {"lines__product": 101}}, [103, 104]),
        ({"lines__isnull": True}, [104]),
        ({"lines": 103}, [102]),
        ({"lines__product__tags__name": "big"}, [101, 102]),
        ({"lines__product__tags__name": "internal"}, []),
        ({"lines__product__name": "Secret"}, []),
        ({"referrer__name": "Hidden"}, []),
        ({"payments__amount__lt": 0}, []),
        ({"placed_at": "2026-03-31"}, [102]),
        ({"placed_at__lte": "31 March 2026"}, [101, 102, 104]),
        ({"placed_at__gt": "2026-03-31"}, [103]),
        ({"placed_at__lt": "2026-01-01"}, [104]),
        ({"placed_at__range": ["2026-03-01", "2026-03-31"]}, [101, 102]),
        ({"placed_at__in": ["2025-12-31", "2026-04-15T14:00+02:00"]}, [103, 104]),
        ({"placed_at__year": 2025}, [104]),
        ({"placed_at__month__gte": "4"}, [103, 104]),
        ({"placed_at__date": "2026-04-15"}, [103]),
    ],
)
def test_filters(trade, filter, expected):
    assert trade.keys("order", filter) == expected


def test_days_and_output_follow_the_active_time_zone(trade):
    with timezone.override("Europe/Berlin"):
        found = trade.rows("order", filter={"placed_at": "2026-04-01"}, fields=["placed_at"])
    assert found == [{"placed_at": "2026-04-01T01:30:00+02:00"}]


def test_search_needs_every_word_and_sees_no_hidden_row(trade):
    assert trade.keys("order", search="acme BELL") == [101]
    assert trade.keys("order", search="anvil bell") == [101]
    assert trade.keys("order", search="secret") == []
    assert trade.keys("customer", search='"bol"') == [102]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"filter": {"stauts": "paid"}}, "Did you mean 'status'?"),
        ({"filter": {"customer__nmae": "x"}}, "Did you mean 'name'?"),
        ({"filter": {"status": "payed"}}, "Did you mean 'paid'?"),
        ({"filter": {"total__ne": 1}}, 'wrap the condition in "not"'),
        ({"filter": {"status__regex": "(a+)+"}}, "It takes: exact"),
        ({"filter": {"placed_at": "03/04/2026"}}, "ambiguous"),
        ({"filter": {"total__gt": "1,5"}}, "comma in '1,5' is ambiguous"),
        ({"filter": {"id": 10**30}}, "whole number"),
        ({"filter": {"id__in": list(range(1001))}}, "1000 values"),
        ({"filter": {"or": []}}, "no condition"),
        ({"filter": {"customer__initial": "A"}}, "computed outside the database"),
        ({"filter": [1]}, "A filter is an object"),
        ({"fields": ["lines__order__lines__order__lines__id"]}, "more than 4 relations"),
        ({"fields": ["total__gt"]}, "no relation"),
        ({"order_by": ["lines__quantity"]}, "aggregate_records"),
        ({"limit": 0}, "from 1 to 1000"),
        ({"cursor": "abc"}, "does not belong"),
        ({"fitler": {}}, "Did you mean 'filter'?"),
    ],
)
def test_mistakes_name_their_mend(trade, arguments, message):
    assert message in trade.error("query_records", "order", **arguments)


def test_a_hidden_field_is_like_one_that_does_not_exist(trade):
    hidden = trade.error("query_records", "order", filter={"margin": 1})
    assert hidden.replace("margin", "morgen") == trade.error(
        "query_records", "order", filter={"morgen": 1}
    )


def test_models_are_found_as_they_are_written(trade):
    for name in ("Order", "trade.Order"):
        assert not trade.call("query_records", model=name).is_error
    assert "Did you mean 'trade.order'" in trade.error("query_records", "orders")
    assert "Did you mean 'order'" in trade.call("query_records", model="ord").text


def test_a_relation_is_crossed_only_with_permission_on_its_model(trade, revoke):
    assert trade.rows("order", fields=["customer__name"])
    assert "lines" in trade.rows("order")[0]
    revoke("view_customer", "view_line")
    assert "cannot be followed" in trade.error("query_records", "order", fields=["customer__name"])
    assert "no field 'lines'" in trade.error("query_records", "order", filter={"lines": 1})
    assert "lines" not in trade.rows("order")[0]
    assert trade.rows("order")[0]["customer"] == 101


def test_callers_share_a_plan_but_never_rows(trade, rows, server, user):
    rows.rival.user_permissions.set(user.user_permissions.all())
    assert trade.keys("order") == [101, 102, 103, 104]
    assert Caller(rows.rival, server=server).keys("order") == [105]


def test_the_default_order_gives_no_hidden_field_away(trade):
    assert trade.keys("customer") == [101, 102, 103]


@pytest.mark.parametrize(
    "order", [["priority"], ["-priority", "status"], ["-shipped_at"], ["referrer__name", "-total"]]
)
def test_pages_neither_skip_nor_repeat_under_ties_nulls_and_inserts(trade, order):
    def make(n):
        shipped = at(f"2026-01-0{n % 3 + 1}T00:00:00.{n % 2}") if n % 4 else None
        referrer = [None, 101, 102, 104][n % 4]
        values = (101, referrer, "new", n % 5 / 10, at("2026-01-01"), shipped, n % 3 or None)
        return m.Order(1000 + n, *values)

    m.Order.objects.bulk_create(map(make, range(30)))
    expected, seen = trade.keys("order", order_by=order), []
    for n, page in enumerate(trade.pages("order", order_by=order, fields=["id"], limit=4)):
        seen += [row["id"] for row in page["rows"]]
        make(100 + n).save()
    assert len(seen) == len(set(seen))
    assert [pk for pk in seen if pk in expected] == expected


def test_nulls_come_last_either_way(trade):
    assert trade.keys("order", order_by=["priority"]) == [101, 103, 102, 104]
    assert trade.keys("order", order_by="priority DESC") == [103, 101, 102, 104]


def test_a_cursor_fits_only_its_own_query(trade):
    cursor = trade.data("query_records", "order", limit=1)["next_cursor"]
    assert trade.keys("order", cursor=cursor) == [102, 103, 104]
    for other in ({"filter": {"status": "paid"}}, {"order_by": ["-id"]}):
        assert "does not belong" in trade.error("query_records", "order", cursor=cursor, **other)


def test_the_number_of_queries_does_not_grow_with_the_rows(trade):
    def queries(limit):
        fields = ["customer__initial", "lines__product__tags__name", "payments"]
        with CaptureQueriesContext(connection) as captured:
            trade.rows("order", fields=fields, limit=limit)
        return sum("trade_" in query["sql"] for query in captured)

    assert queries(1) == queries(4) == 5


def test_a_page_past_the_row_limit_is_cut_and_goes_on(trade, configure):
    configure(MAX_ROWS=3)
    first, second = trade.pages("order", limit=50)
    assert (len(first["rows"]), len(second["rows"])) == (3, 1)
    assert "next_cursor" in first["note"]
    assert "note" not in second


def test_a_page_past_the_byte_limit_is_cut_and_goes_on(trade, configure):
    configure(MAX_RESULT_BYTES=600)
    pages = list(trade.pages("order"))
    assert [row["id"] for page in pages for row in page["rows"]] == [101, 102, 103, 104]
    assert "Cut to" in pages[0]["note"]
    configure(MAX_RESULT_BYTES=100)
    assert "fewer fields" in trade.error("query_records", "order")


def test_long_nested_lists_say_that_they_are_cut(trade, configure):
    configure(MAX_ROWS=4)
    m.Line.objects.bulk_create(m.Line(200 + n, 101, 101, 1, 1) for n in range(45))
    (page,) = trade.pages("order", fields=["lines"])
    assert [row["lines"] for row in page["rows"]] == [[101, 102, 200, 201], [103], [104, 105], []]
    assert "Query trade.line" in page["note"]


def test_a_slow_query_is_stopped_in_the_database(trade, configure):
    m.Line.objects.bulk_create(m.Line(200 + n, 101, 101, 1, 1) for n in range(1500))
    configure(QUERY_TIMEOUT=0.05)
    slow = {"n": "sum(all order__lines__product__lines__quantity * quantity)"}
    assert "time limit of 0.05 s" in trade.error("aggregate_records", "line", metrics=slow)
    configure(QUERY_TIMEOUT=10)
    assert trade.keys("order", limit=1) == [101]


def test_describe_gives_a_short_index_then_detail(trade, revoke):
    revoke("view_profile", "delete_customer")
    index = trade.call("describe_models").data["models"]
    assert "trade.profile" not in json.dumps(index)
    heading = {
        "model": "trade.customer",
        "description": "A company that buys from us.",
        "operations": ["create", "update"],
    }
    assert heading in index
    customer, order = trade.call("describe_models", models=["customer", "order"]).data["models"]
    assert customer == heading | {
        "table": "trade_customer",
        "pk": "id",
        "search": ["name", "country"],
        "fields": {
            "id": {"type": "integer"},
            "name": {"type": "string", "write": "required"},
            "country": {"type": "string", "help": "ISO code", "write": "optional"},
            "region": {
                "type": "to-one",
                "to": "trade.region",
                "column": "area",
                "null": True,
                "write": "optional",
            },
            "orders": {"type": "to-many", "to": "trade.order"},
            "initial": {"type": "computed", "help": "The first letter of the name."},
        },
    }
    assert order["fields"]["status"]["choices"] == m.Order.STATUSES
    assert "margin" not in json.dumps([index, order])


def test_tools_are_listed_only_for_what_the_caller_can_do(trade, user):
    assert {"create_record", "update_record", "delete_record"} < set(trade.tools())
    user.user_permissions.remove(*user.user_permissions.exclude(codename="view_tag"))
    assert all(tool["annotations"]["readOnlyHint"] for tool in trade.tools().values())
    assert {"describe_models", "query_records", "aggregate_records"} <= set(trade.tools())
    user.user_permissions.clear()
    assert trade.tools() == {}


def test_a_key_can_be_compared_with_zero(trade):
    """MySQL refuses to store that in an automatic key."""
    assert trade.keys("order", {"id": 0}) == []
    assert trade.keys("order", {"id__gt": 0}) == [101, 102, 103, 104]
