"""Statements mean what they would on a database that holds only what the caller may see."""

from datetime import timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.db import connection, models
from django.db.models import F, Sum
from django.db.models.functions import Now
from django.test.utils import isolate_apps
from django.utils import timezone

from mcp_app.core.switches import set_switches
from tests.orm.conftest import at
from tests.orm.sql.conftest import Sql, dialect
from tests.orm.trade import models as m

ANSWERS = {
    "SELECT id FROM trade_order ORDER BY id DESC LIMIT 2 OFFSET 1;": [[103], [102]],
    "select NAME from Trade_Customer C where c.ID in (101, 104)": [["Acme"]],
    "SELECT * FROM trade_customer WHERE id = 101": [[101, "Acme", "DE", "EU"]],
    """SELECT c.id, c.name, count(o.id) n FROM trade_customer c
    LEFT JOIN trade_order o ON o.customer_id = c.id AND o.status = 'paid'
    GROUP BY c.id HAVING n < 2 ORDER BY n, c.country DESC""": [
        [103, "Cove", 0],
        [102, "Bolt", 1],
        [101, "Acme", 1],
    ],
    """SELECT id, sum(total) OVER w, rank() OVER (PARTITION BY customer_id ORDER BY total DESC)
    FROM trade_order WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY 1""": [
        [101, "20.40", 1],
        [102, "30.50", 2],
        [103, "109.30", 1],
        [104, "99.20", 2],
    ],
    """SELECT sum(total) FILTER (WHERE status = 'paid'), count(*) FILTER (WHERE priority IS NULL),
    sum(CASE status WHEN 'new' THEN total ELSE 0 END) FROM trade_order""": [["119.60", 2, "10.10"]],
    """WITH RECURSIVE n(i) AS (SELECT 101 UNION ALL SELECT i + 1 FROM n WHERE i < 110)
    SELECT count(*), count(o.id) FROM n LEFT JOIN trade_order o ON o.id = i""": [[10, 4]],
    """SELECT total FROM trade_order WHERE id = 101 UNION SELECT amount FROM trade_payment
    EXCEPT SELECT 50 ORDER BY total DESC""": [["20.4000"], ["10.4000"], ["10.0000"]],
    """SELECT name, (SELECT max(total) FROM trade_order WHERE customer_id = c.id)
    FROM trade_customer c WHERE NOT EXISTS (SELECT 1 FROM trade_profile WHERE customer_id = c.id)
    ORDER BY name""": [["Bolt", "99.20"], ["Cove", None]],
    """SELECT order_id, quantity, amount FROM trade_line JOIN trade_payment USING (order_id)
    WHERE order_id = 103 AND unit_price > 1""": [[103, 1, "50.0000"]],
    "SELECT * FROM trade_product_tags ORDER BY 1, 2": [[101, 101], [101, 102], [102, 101]],
    "SELECT id FROM trade_order ORDER BY priority NULLS LAST, id LIMIT 3": [[101], [103], [102]],
    "SELECT id FROM trade_order ORDER BY priority DESC NULLS FIRST, id LIMIT 1": [[102]],
    "SELECT '%s 100%', 'it''s', 1 - -1, name FROM trade_tag WHERE name LIKE 'r%'": [
        ["%s 100%", "it's", 2, "red"]
    ],
    "SELECT max(placed_at) FROM trade_order": [["2026-04-15T12:00:00Z"]],
    "SELECT round(sum(quantity * unit_price) / 3, 2), avg(quantity) FROM trade_line": [
        ["43.23", 1.2]
    ],
    "SELECT count(*) FROM (trade_order o JOIN trade_line l ON l.order_id = o.id), trade_tag": [
        [10]
    ],
    "SELECT -id AS id FROM trade_tag ORDER BY (id)": [[-102], [-101]],
    """SELECT c.name, p.name FROM trade_customer c JOIN trade_product p ON p.id = c.id
    UNION SELECT 'Z', 'A' ORDER BY p.name""": [["Z", "A"], ["Acme", "Anvil"], ["Bolt", "Bell"]],
    "WITH v(a, b) AS (VALUES (1, 'x'), (2, 'y')) SELECT b FROM v WHERE a = 2": [["y"]],
    "SELECT trim(' a '), substring('abc', 2, 1), position('b' IN 'abc'), concat('a', 1)": [
        ["a", "b", 2, "a1"]
    ],
}


def test_everyday_statements(sql):
    assert {statement: sql.rows(statement) for statement in ANSWERS} == ANSWERS


def test_each_databases_own_functions(sql):
    m.Sample.objects.create(data={"tags": ["a", "b"], "size": {"kg": 3}})
    cases = dialect(
        {
            "SELECT median(total) FROM trade_order": "15.25",
            "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM trade_order": 102.5,
            "SELECT variance(priority) FROM trade_order": 0.5,
            "SELECT group_concat(name, '|') FROM trade_tag WHERE id = 101": "red",
            "SELECT data ->> '$.size.kg' FROM trade_sample": 3,
            "SELECT max(t.value) FROM trade_sample, json_each(data, '$.tags') t": "b",
            'SELECT id FROM trade_customer WHERE name = "Bolt"': 102,
            "SELECT sum(m) FROM (SELECT median(priority) OVER (PARTITION BY status) m"
            " FROM trade_order)": 3,
            "SELECT DISTINCT median(id) OVER () FROM trade_order": 102.5,
            'SELECT "Dear " || name FROM trade_customer WHERE "Bolt" = name': "Dear Bolt",
            "SELECT count(*) FROM trade_order WHERE id > 101 NOT IN (0)": 3,
            "SELECT id FROM trade_tag ORDER BY 1 LIMIT 3 % 2 OFFSET (SELECT 1)": 102,
            "SELECT sum(id * 1.0 * 1000000000000000000) FROM trade_tag": 2.03e20,
            "SELECT printf('%05.1f', 2)": "002.0",
            r"SELECT '\'": "\\",
        },
        {
            "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM trade_order": 15.25,
            "SELECT string_agg(DISTINCT name, '|' ORDER BY name) FROM trade_tag": "big|red",
            "SELECT array_agg(id ORDER BY id) FILTER (WHERE id > 101) FROM trade_tag": [102],
            "SELECT (data -> 'size' ->> 'kg')::int FROM trade_sample": 3,
            "SELECT ARRAY(SELECT name FROM trade_tag ORDER BY 1)": ["big", "red"],
            "SELECT n FROM unnest(ARRAY[7, 8]) WITH ORDINALITY u(x, n) WHERE x = 8": 2,
            "SELECT data -> 'size' FROM trade_sample WHERE data ? 'size'": {"kg": 3},
            "SELECT max(t) FROM trade_sample, jsonb_array_elements_text(data -> 'tags') t": "b",
            "SELECT count(*) FROM generate_series(date '2026-01-01', '2026-03-01', '1 month') d": 3,
            "SELECT DISTINCT ON (customer_id) id FROM trade_order WHERE id = ANY(ARRAY[103, 104])"
            " ORDER BY customer_id, total": 104,
            "SELECT x FROM trade_tag t, LATERAL (SELECT t.id + 1 x) y WHERE name ~* '^R'": 102,
            "SELECT sum(total) FROM trade_order GROUP BY ROLLUP (status) ORDER BY 1 DESC LIMIT 1": (
                "129.70"
            ),
            "SELECT max(shipped_at - placed_at) FROM trade_order": "P2DT00H00M00S",
            r"SELECT '\'": "\\",
        },
        {
            "SELECT DISTINCT median(total) OVER () FROM trade_order": 15.25,
            "SELECT group_concat(name ORDER BY name SEPARATOR '|') FROM trade_tag": "big|red",
            "SELECT json_extract(data, '$.size') FROM trade_sample": {"kg": 3},
            "SELECT max(timestampdiff(HOUR, placed_at, shipped_at)) FROM trade_order": 48,
            "SELECT CONVERT(max(total), SIGNED) FROM trade_order": 99,
            "SELECT count(*) total FROM trade_order GROUP BY status HAVING total > 1": 2,
            "SELECT date_format('2026-01-31' + INTERVAL 1 MONTH, '%d.%m')": "28.02",
            "SELECT year(placed_at) y FROM trade_order GROUP BY y HAVING y < 2026": 2025,
            "SELECT max(timediff(shipped_at, placed_at)) FROM trade_order": "48:00:00.000000",
            "SELECT from_unixtime(unix_timestamp('2026-01-02 03:04'), '%H:%i')": "03:04",
            r"SELECT '\\'": "\\",
        },
    )
    assert {statement: sql.one(statement) for statement in cases} == cases


def test_a_wrong_name_in_quotes_is_not_read_as_text(sql):
    if connection.vendor == "sqlite":
        for rest in ("WHERE id = `nme`", "WHERE id = [nme]", 'WHERE "nme" = 1', 'ORDER BY "nme"'):
            assert "no column 'nme'" in sql.error(f"SELECT id FROM trade_tag {rest}")


def test_a_day_that_is_stored_without_a_time_is_found(sql):
    connection.cursor().execute("UPDATE trade_order SET placed_at = '2027-01-02' WHERE id = 101")
    for operator in ("=", ">="):
        assert sql.one(f"SELECT id FROM trade_order WHERE placed_at {operator} '2027-01-02'") == 101


def test_money_is_exact(sql):
    m.Line.objects.bulk_create(m.Line(n, 104, 101, 3, "0.10") for n in range(200, 1200))
    m.Payment.objects.create(order_id=104, amount="1")
    lines = "FROM trade_line WHERE order_id = 104"
    assert sql.one(f"SELECT sum(unit_price * quantity) {lines}") == "300.00"
    assert sql.one(f"SELECT sum(CAST(unit_price AS DECIMAL(9, 2))) {lines}") == "100.00"
    assert sql.one(f"SELECT count(*) {lines} AND unit_price * quantity = 0.3") == 1000
    assert sql.one(f"SELECT 1 FROM (SELECT sum(unit_price) s {lines}) t WHERE s = 100") == 1
    assert sql.one(f"SELECT max(unit_price * (1 - 0.15)) {lines}") == "0.0850"
    assert sql.one("SELECT amount / 4 FROM trade_payment WHERE order_id = 104") == "0.25"


def test_days_are_those_of_the_active_time_zone(sql):
    day = dialect("date(placed_at)", "placed_at::date", "date(placed_at)")
    hours = dialect(
        "round(24 * (julianday(shipped_at) - julianday(placed_at)))",
        "extract(epoch FROM shipped_at - placed_at) / 3600",
        "timestampdiff(HOUR, placed_at, shipped_at)",
    )
    m.Order.objects.filter(id=101).update(shipped_at=at("2026-04-01T00:30"))
    with timezone.override(ZoneInfo("Europe/Berlin")):
        assert sql.rows(f"SELECT {day}, placed_at FROM trade_order WHERE id = 102") == [
            ["2026-04-01", "2026-04-01T01:30:00+02:00"]
        ]
        for test in (
            "placed_at >= '2026-04-01' AND placed_at < '2026-04-02'",
            "placed_at = '2026-04-01T01:30:00+02:00'",
            "placed_at BETWEEN '2026-04-01 01:00' AND '2026-04-01 02:00'",
            dialect(
                "unixepoch(placed_at) = unixepoch('2026-04-01', '+90 minutes')"
                " AND time('2026-03-31T23:30:00Z') = time(placed_at)",
                "extract(epoch FROM placed_at) = extract(epoch FROM timestamptz '2026-04-01 1:30')",
                "unix_timestamp(placed_at) = unix_timestamp('2026-04-01 01:30')",
            ),
            "placed_at IN (SELECT placed_at FROM trade_order WHERE status = 'new')",
            "placed_at = (SELECT max(placed_at) FROM trade_order WHERE customer_id = 101)",
        ):
            assert sql.rows(f"SELECT id FROM (SELECT * FROM trade_order) o WHERE {test}") == [[102]]
        assert sql.one(f"SELECT {hours} FROM trade_order WHERE id = 101") == 31 * 24
        latest = "SELECT max(coalesce(shipped_at, placed_at)) FROM trade_order"
        assert sql.rows(f"{latest} UNION {latest}") == [["2026-04-17T14:00:00+02:00"]]
    for name in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        with timezone.override(ZoneInfo(name)):
            assert sql.one("SELECT CURRENT_DATE") == str(timezone.localdate())
    assert m.Order.objects.get(id=102).placed_at == at("2026-03-31T23:30")


def test_a_scope_does_not_change_with_postgresqls_zone(server, rep):
    rows = m.Sample.objects.filter(day__lte=Now())
    server.model(m.Sample, fields=["day"], get_queryset=lambda request: rows)
    with timezone.override(ZoneInfo("Asia/Tokyo")):
        result = rep.call("query_sql", sql="SELECT day FROM trade_sample")
    assert ("TruncDate" in result.text) == (connection.vendor == "postgresql")


def test_values_are_written_as_query_records_writes_them(sql, trade):
    row = m.Sample.objects.create(
        flag=True,
        day="2026-01-02",
        span=timedelta(1, 7200),
        tiny="0.0000000001",
        big=2**60,
        colour="#abc",
    )
    names = ["id", "flag", "day", "span", "tiny", "big", "colour"]
    found = sql.rows(f"SELECT {', '.join(names)} FROM trade_sample WHERE id = '{row.pk}'")
    assert found == [list(trade.rows("sample", fields=names)[0].values())]
    assert sql.one("SELECT sum(span) FROM trade_sample") == "P1DT02H00M00S"


def test_inherited_models_proxies_and_annotations(server, rep, rows):
    m.Book.objects.create(id=7, name="Atlas", price=5, pages=90)
    cheap = m.Bargain.objects.filter(price__lt=1)
    sold = m.Product.objects.annotate(sold=Sum(F("lines__quantity") * F("lines__unit_price")))
    server.model(m.Book, fields=["id", "name", "pages"], scoped_by=None)
    server.model(m.Bargain, fields=["name"], get_queryset=lambda request: cheap)
    server.model(m.Product, fields=["id", "sold"], get_queryset=lambda request: sold)
    sql = Sql(rep)
    assert sql.rows("SELECT b.*, b.product_ptr_id FROM trade_book b") == [[7, "Atlas", 90, 7]]
    assert sql.rows("SELECT * FROM trade_bargain") == [["Bell"]]
    assert Decimal(sql.one("SELECT sold FROM trade_product WHERE id = 102")) == Decimal("0.4")


def test_fields_that_the_database_cannot_compare_are_refused(server, rep, rows):
    server.model(m.Customer, fields=["name", "initial"])
    server.model(m.Coupon, fields=["name", "memo"])
    sql = Sql(rep)
    assert "computed outside the database" in sql.error("SELECT initial FROM trade_customer")
    assert "* leaves out initial" in sql.note("SELECT * FROM trade_customer")
    assert "'memo' cannot be" in sql.error("SELECT name FROM trade_coupon ORDER BY memo")


def test_fields_that_are_off_are_gone_and_masked_ones_are_pseudonyms(sql, trade):
    set_switches("test", ["field:trade.customer.name"], enabled=False)
    set_switches("test", ["field:trade.customer.country"], masked=True)
    assert "no column 'name'" in sql.error("SELECT name FROM trade_customer")
    france = trade.rows("customer", filter={"id": 102})[0]["country"]
    groups = sql.rows("SELECT country, count(*) FROM trade_customer GROUP BY 1 ORDER BY 2 DESC")
    assert groups[0] == [france, 2]
    assert sql.one(f"SELECT count(*) FROM trade_customer WHERE country = '{france}'") == 2
    assert "is masked" in sql.error("SELECT id FROM trade_customer WHERE country = 'FR'")
    assert "masked" in sql.error("SELECT id FROM trade_customer WHERE upper(country) = 'FR'")


def test_a_pseudonym_is_the_same_in_every_time_zone(sql, trade):
    set_switches("test", ["field:trade.order.placed_at"], masked=True)
    [row] = trade.rows("order", filter={"id": 101}, fields=["placed_at"])
    with timezone.override(ZoneInfo("Asia/Tokyo")):
        assert sql.one("SELECT placed_at FROM trade_order WHERE id = 101") == row["placed_at"]


LINES = "trade_order o JOIN trade_line l ON l.order_id = o.id"


@pytest.mark.parametrize(
    ("is_repeated", "statements"),
    [
        (
            True,
            [
                f"SELECT sum(o.total) FROM {LINES}",
                f"SELECT status, avg(total) FROM {LINES} GROUP BY 1",
                f"SELECT sum(l.quantity) FROM {LINES} JOIN trade_payment p ON p.order_id = o.id",
                f"WITH x AS (SELECT o.total FROM {LINES}) SELECT sum(total) FROM x",
                "SELECT sum(total) FROM trade_order o, trade_line l WHERE o.id = l.order_id",
                f"SELECT sum(CASE WHEN quantity > 1 THEN total END) FROM {LINES}",
                f"SELECT sum(total * CASE WHEN quantity > 1 THEN 1 ELSE 0 END) FROM {LINES}",
            ],
        ),
        (
            False,
            [
                f"SELECT sum(quantity), max(total) FROM {LINES}",
                f"SELECT sum(total) FROM {LINES} GROUP BY l.id",
                f"SELECT sum(CASE WHEN status = 'paid' THEN 1 ELSE 0 END) FROM {LINES}",
                "SELECT sum(quantity * price) FROM trade_line l, trade_product p"
                " WHERE p.id = product_id",
                "SELECT sum(total) FROM trade_order o JOIN (SELECT order_id, count(*) n"
                " FROM trade_line GROUP BY order_id) l ON l.order_id = o.id",
                "SELECT sum(total) FROM trade_order, (SELECT max(id) i FROM trade_line) x",
                "SELECT sum(price) FROM trade_product JOIN trade_product_tags"
                " ON product_id = id GROUP BY tag_id",
            ],
        ),
    ],
)
def test_a_sum_over_repeated_rows_gets_a_note(sql, is_repeated, statements):
    assert [s for s in statements if ("more than once" in sql.note(s)) != is_repeated] == []


@pytest.mark.parametrize("test", ["status = {}", "{} <> status", "status NOT IN ('new', {})"])
def test_a_value_that_is_no_choice_gets_a_note(sql, test):
    statement = f"SELECT count(*) FROM (SELECT status FROM trade_order) o WHERE {test}"
    assert "'Paid' is not one of the choices. Did you mean 'paid'?" in sql.note(
        statement.format("'Paid'")
    )
    assert sql.note(statement.format("'paid'")) == ""


def test_other_notes(sql, configure):
    assert ("1.0 *" in sql.note("SELECT count(*) / 3 FROM trade_order")) == dialect(True, True, 0)
    assert sql.note("SELECT 1.0 * count(*) / 3, sum(total) / 3 FROM trade_order") == ""
    assert sql.note("SELECT id / 10 * 10, floor(id / 7) FROM trade_order") == ""
    # A sum of tests is an integer, and PostgreSQL's sum of counts is none.
    share = dialect("sum(n > 1) / count(*)", "sum(n) / count(*)")
    note = sql.note(f"SELECT {share} FROM (SELECT count(*) n FROM trade_order) o")
    assert ("1.0 *" in note) == dialect(True, False)
    assert "next day" in sql.note("SELECT id FROM trade_order WHERE placed_at <= '2026-03-31'")
    configure(MAX_ROWS=3)
    assert "first 3 rows" in sql.note("SELECT id FROM trade_order")
    assert sql.note("SELECT id FROM trade_order LIMIT 3") == ""


def test_a_result_fits_the_limit_on_characters(sql, trade):
    m.Sample.objects.bulk_create(m.Sample(text="x" * 100_000) for _ in range(100))
    result = trade.call("query_sql", sql="SELECT text FROM trade_sample")
    assert len(result.text) <= 24_000
    assert "Cut to the first" in result.data["note"]
    assert "substr()" in result.data["note"]


def test_an_error_names_the_place_and_the_nearest_names(sql):
    assert sql.error("SELECT id,\n  totl FROM trade_order").startswith(
        "Line 2, column 3: There is no column 'totl'. Did you mean 'total'?"
    )
    assert "'trade_customer'" in sql.error("SELECT 1 FROM customer")
    assert "o.id or l.id" in sql.error(f"SELECT id FROM {LINES}")
    assert "Line 1, column 34" in sql.error("SELECT id FROM trade_order ORDER id,")
    assert "mcp_" not in sql.error("SELECT id FROM trade_order WHERE sum(total) > 1")


def test_a_row_with_a_datetime_is_found_in_a_subquery(sql, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    assert sql.rows(
        "SELECT id FROM trade_order WHERE (customer_id, placed_at) IN"
        " (SELECT customer_id, max(placed_at) FROM trade_order GROUP BY customer_id) ORDER BY id"
    ) == [[102], [103]]


def test_elapsed_time_is_compared_as_time(sql):
    if connection.vendor != "mysql":
        pytest.skip("Only MariaDB has timediff().")
    m.Order.objects.filter(pk=103).update(shipped_at="2026-04-20T12:00Z")
    assert sql.rows(
        "SELECT timediff(shipped_at, placed_at) AS t FROM trade_order"
        " WHERE timediff(shipped_at, placed_at) > '9:00:00' ORDER BY t"
    ) == [["24:00:00.000000"], ["120:00:00.000000"]]


def test_each_model_is_read_by_the_table_that_is_described(trade, server):
    with isolate_apps("tests.orm.trade"):

        class Void(models.Model):
            status = models.CharField(max_length=10)

            class Meta:
                app_label, db_table, managed = "trade", "trade_order", False

    rows = Void.objects.filter(status="void")
    server.model(Void, fields=["id"], get_queryset=lambda r: rows, permission=lambda r: True)
    for name in "void", "order":
        table = trade.call("describe_models", models=[name]).data["models"][0]["table"]
        found = Sql(trade).rows(f"SELECT id FROM {table} ORDER BY id")
        assert [key for (key,) in found] == trade.keys(name)


def test_rollup_of_another_dialect_is_explained(trade):
    result = trade.call("query_sql", sql="SELECT status FROM trade_order GROUP BY ROLLUP (status)")
    assert "failed on the server" not in result.text
    first = "SELECT id FROM trade_order ORDER BY 1 LIMIT 1"
    assert "failed on the server" not in trade.call("query_sql", sql=f"{first} UNION {first}").text


def test_a_window_may_read_what_the_grouped_key_determines(sql):
    assert sql.rows(
        "SELECT c.id, rank() OVER (PARTITION BY c.country ORDER BY c.name) FROM trade_customer c"
        " JOIN trade_order o ON o.customer_id = c.id GROUP BY c.id ORDER BY 1"
    ) == [[101, 1], [102, 1]]


def test_everyday_forms(sql):
    months = "SELECT '2026-01' UNION ALL SELECT strftime('%Y-%m', x || '-01', '+1 month')"
    path = "SELECT ARRAY[1] UNION ALL SELECT array_append(x, 2)"
    count = "WITH RECURSIVE t(x) AS ({} FROM t WHERE {}) SELECT count(*) FROM t"
    statement = dialect(
        count.format(months, "x < '2026-03'"),
        count.format(path, "cardinality(x) < 3"),
        "SELECT (SELECT count(*) FROM trade_customer) FROM DUAL",
    )
    assert sql.one(statement) == 3


def test_a_subquery_of_several_rows_gives_its_first(sql):
    if connection.vendor != "sqlite":
        pytest.skip("Other databases refuse it.")
    m.Line.objects.filter(pk=101).update(quantity=1, product=102)
    first = "SELECT product_id FROM trade_line WHERE quantity = 1"
    assert sql.one(f"SELECT id FROM trade_product WHERE id = ({first})") == sql.rows(first)[0][0]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Others have no types by spelling.")
def test_a_type_that_sqlite_would_take_for_numeric_is_refused(sql):
    assert sql.one("SELECT CAST('12a' AS VARCHAR(9))") == "12a"
    assert "Write TEXT" in sql.error("SELECT CAST('12a' AS string)")
    assert "Write INTEGER" in sql.error("SELECT CAST(1.5 AS LONG)")
