"""Nothing hidden shows in a result, in an error, or in the choice between them."""

import os
import random
import re
from contextlib import suppress

import pytest
from django.db import DatabaseError, connection, transaction
from django.db.models import BooleanField, Exists, OuterRef, Q
from django.db.models.expressions import RawSQL
from django.test.utils import CaptureQueriesContext

from mcp_app.core.switches import set_switches
from mcp_app.exceptions import ProtocolError
from mcp_app.models import Token
from mcp_app.orm.sql.statement import FENCES
from mcp_app.testing import Client
from tests.orm.sql.conftest import Sql, as_set, dialect
from tests.orm.trade import models as m

ROUNDS = int(os.environ.get("MCP_TEST_ROUNDS", 60))
TABLES = {
    "trade_customer": (["id"], ["name", "country"]),
    "trade_order": (["id", "customer_id", "total", "priority"], ["status"]),
    "trade_line": (["id", "order_id", "product_id", "quantity", "unit_price"], []),
    "trade_product": (["id", "price"], ["name"]),
    "trade_product_tags": (["product_id", "tag_id"], []),
}


def trap(test):
    """Return a condition that fails for just the rows that pass the test."""
    return dialect(
        f"abs(CASE WHEN {test} THEN -9223372036854775807 - 1 ELSE 1 END) > 0",
        f"1 / (CASE WHEN {test} THEN 0 ELSE 1 END) > 0",
        f"(CASE WHEN {test} THEN 9223372036854775807 ELSE 1 END) + 1 > 0",
    )


class Writer:
    """Writes statements at random, with the values that the hidden rows have."""

    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.count = 0

    def source(self, depth):
        self.count += 1
        alias, table = f"t{self.count}", self.pick(list(TABLES))
        numbers, texts = TABLES[table]
        if depth and self.pick([0, 0, 1]):
            table, numbers, texts = f"({self.select(depth - 1)})", ["a", "b"], []
        return (
            f"{table} {alias}",
            [f"{alias}.{n}" for n in numbers],
            [f"{alias}.{n}" for n in texts],
        )

    def test(self, numbers, texts):
        number, value = (
            self.pick(numbers),
            self.pick([1, 50, 99, 101, 102, 103, 104, 105, 106, 500]),
        )
        tests = [
            f"{number} {self.pick(['=', '<', '>=', '<>'])} {value}",
            f"{number} IN ({value}, 104)",
            f"{value} BETWEEN {number} AND 104",
            f"{number} IS {self.pick(['', 'NOT '])}NULL",
            f"{number} = {self.pick(numbers)}",
        ]
        return self.pick(tests + [f"{text} LIKE '{self.pick('HSAU')}%'" for text in texts])

    def condition(self, numbers, texts, depth):
        test = self.test(numbers, texts)
        match self.pick(range(7)):
            case 0:
                return f"{test} AND {self.condition(numbers, texts, depth)}"
            case 1:
                return f"(NOT {test} OR {self.test(numbers, texts)})"
            case 2 | 3:  # Only a hidden row can set it off.
                keys = [n for n in numbers if n.endswith((".id", "order_id"))]
                hidden = [f"{key} >= 106" for key in keys] + [f"{t} = 'Hidden'" for t in texts]
                hidden += [f"{n} IN (500, -500)" for n in numbers if n.endswith("total")]
                return f"{trap(self.pick(hidden or [f'{numbers[0]} < 0']))} AND {test}"
            case 4 if depth:
                table, inner, words = self.source(0)
                link = f"{self.pick(inner)} = {self.pick(numbers)}"
                rest = self.condition(inner, words, 0)
                negation = self.pick(["", "NOT "])
                return f"{negation}EXISTS (SELECT 1 FROM {table} WHERE {link} AND {rest})"
            case 5 if depth:
                return f"{self.pick(numbers)} IN (SELECT a FROM ({self.select(depth - 1)}) q)"
        return test

    def select(self, depth):
        tables, numbers, texts = self.source(depth)
        for _ in range(self.pick([0, 1, 1, 2])):
            table, more, words = self.source(depth)
            link = f"{self.pick(numbers)} = {self.pick(more)}"
            numbers, texts = numbers + more, texts + words
            extra = self.pick(["", f" AND {self.condition(numbers, texts, 0)}"])
            tables += f" {self.pick(['', 'LEFT', 'LEFT', 'RIGHT'])} JOIN {table} ON {link}{extra}"
        a, b = self.pick(numbers), self.pick(numbers)
        rows = f"FROM {tables} WHERE {self.condition(numbers, texts, depth)}"
        return self.pick(
            [
                f"SELECT {a} a, {b} b {rows}",
                f"SELECT DISTINCT {a} a, coalesce({b}, 0) * 2 b {rows}",
                f"SELECT {a} a, sum({b}) b {rows} GROUP BY 1 HAVING count(*) > 0",
                f"SELECT {a} a, count(*) OVER (PARTITION BY {b}) b {rows}",
                f"SELECT {a} a, {b} b {rows} UNION SELECT id, total FROM trade_order",
            ]
        )


def delete_hidden_rows():
    """Leave the keys that visible rows hold of hidden ones, as the policy does."""
    with connection.cursor() as cursor:
        for rows in (
            "trade_product_tags WHERE product_id = 103 OR tag_id = 103",
            "trade_line WHERE id = 106",
            "trade_order WHERE id = 105",
            "trade_customer WHERE id = 104",
            "trade_product WHERE id = 103",
        ):
            cursor.execute(f"DELETE FROM {rows}")


def differences(client):
    """Return the statements whose answers would be others without the hidden rows."""
    if connection.vendor == "postgresql":  # So that it scans, as it would with larger tables.
        connection.cursor().execute("SET LOCAL enable_nestloop = off")
    statements = [Writer(seed).select(seed % 3) for seed in range(ROUNDS)]
    results = [client.call("query_sql", sql=statement) for statement in statements]
    compared, different = 0, []
    with connection.constraint_checks_disabled(), transaction.atomic():
        delete_hidden_rows()
        for statement, result in zip(statements, results, strict=True):
            # A planner may set a trap off with a constant, but then also without the rows.
            if result.is_error:
                if client.call("query_sql", sql=statement).text != result.text:
                    different.append(statement)
                continue
            with suppress(DatabaseError), transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(statement)
                compared += 1
                if as_set(result.data["rows"]) != as_set(cursor.fetchall()):
                    different.append(statement)
        transaction.set_rollback(True)
    assert different or compared > 0.9 * ROUNDS
    return different


@pytest.fixture
def late(server, rep, rows):
    """The same rows, by scopes that a planner tries after the caller's conditions."""
    failing = RawSQL(trap("quantity = 50"), [], BooleanField())  # For a hidden row.
    for model, hidden in {
        m.Customer: 104,
        m.Order: 105,
        m.Line: 106,
        m.Product: 103,
        m.Tag: 103,
    }.items():
        twins = model.objects.filter(pk=OuterRef("pk")).exclude(pk=hidden)
        extra = {"fine": failing} if model is m.Line else {}
        shown = model.objects.filter(Exists(twins) | Q(pk=0)).annotate(**extra)
        server.model(
            model,
            fields=["__all__", *extra],
            get_queryset=lambda request, rows=shown: rows,
        )
    return rep


@pytest.mark.parametrize("scopes", ["trade", "late"])
def test_a_statement_gives_what_it_would_without_the_hidden_rows(request, db, scopes):
    assert differences(request.getfixturevalue(scopes)) == []


def test_the_hidden_rows_would_show_without_the_fences(late, monkeypatch):
    monkeypatch.setitem(FENCES, connection.vendor, "")
    assert differences(late)


def test_no_subquery_or_annotation_is_tried_on_a_hidden_row(late, configure):
    configure(QUERY_TIMEOUT=0.5)
    many = ", ".join(f"trade_tag t{n}" for n in range(20))
    traps = [
        "fine",
        f"(SELECT count(*) FROM {many}) > 0",
        "(SELECT 1 FROM (SELECT 1 x) a RIGHT JOIN trade_tag t ON t.id = 101) = 1",
        "(SELECT count(*) OVER (ORDER BY id ROWS -1 PRECEDING) FROM trade_tag LIMIT 1) = 1",
        "EXISTS (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n)"
        " SELECT 1 FROM n WHERE i = 0)",
    ]
    ask = "SELECT id FROM trade_line WHERE quantity = {} AND (id < 0 OR {})".format
    answers = {
        test: [late.call("query_sql", sql=ask(quantity, test)).text for quantity in (49, 50)]
        for test in traps
    }
    assert {test: texts for test, texts in answers.items() if texts[0] != texts[1]} == {}


def test_a_tokens_limits_apply(trade, server, user):
    def limited(*components):
        secret = Token.objects.issue(user, components=list(components))[1]
        return Sql(Client(token=secret, server=server))

    sql = limited("model:trade.product")
    assert sql.one("SELECT count(*) FROM trade_product") == 2
    for table in ("trade_order", "trade_tag", "trade_product_tags"):
        assert "There is no table" in sql.error(f"SELECT 1 FROM trade_product, {table}")
    assert "'trade_order'" not in sql.error("SELECT 1 FROM trade_orders")
    for components in (["tool:query_sql"], ["tool:query_records"]):
        with suppress(ProtocolError):  # Unless it has no such tool.
            assert "no table" in limited(*components).error("SELECT 1 FROM trade_product")


def test_a_condition_fails_for_a_visible_row_and_never_for_a_hidden_one(sql):
    for shape in (
        "SELECT id FROM trade_line WHERE id = {key} AND {trap}",
        "SELECT * FROM (SELECT id, quantity FROM trade_line) l WHERE id = {key} AND {trap}",
        "SELECT * FROM (SELECT id, {trap} AS x FROM trade_line) l WHERE id = {key} AND x",
        "SELECT id FROM trade_line GROUP BY id, quantity HAVING id = {key} AND {trap}",
        "SELECT 1 FROM trade_tag t JOIN trade_line l ON l.id = {key} AND {trap}",
    ):
        assert sql.rows(shape.format(key=106, trap=trap("quantity = 50"))) == []
        assert sql.error(shape.format(key=101, trap=trap("quantity = 2")))


def test_an_error_quotes_no_value(sql):
    failing = dialect("json(name)", "CAST(name AS int)", "(SELECT name FROM trade_customer)")
    assert not re.search("Acme|Hidden", sql.error(f"SELECT {failing} FROM trade_customer"))


def test_a_cte_cannot_stand_in_for_a_table_that_a_scope_reads(sql, user):
    widening = f"WITH trade_customer AS (SELECT 104 AS id, {user.pk} AS rep_id)"
    assert sql.one(f"{widening} SELECT count(*) FROM trade_order") == 4
    assert sql.one(f"{widening} SELECT id FROM trade_customer") == 104


def test_what_is_hidden_reads_like_what_does_not_exist(sql, revoke):
    revoke("view_tag")
    set_switches("test", ["model:trade.payment"], enabled=False)
    for table in ("auth_user", "trade_tag", "trade_payment", "trade_product_tags"):
        error = sql.error(f"SELECT 1 FROM {table}")
        assert f"There is no table '{table}'." in error
        assert f"'{table}'" not in sql.error(f"SELECT 1 FROM {table}s")
    assert "There is no column 'api_token'" in sql.error("SELECT api_token FROM trade_customer")
    assert "'api_token'" not in sql.error("SELECT api_tokn FROM trade_customer")


REFUSED = r"""
DELETE FROM trade_tag
SELECT 1; DELETE FROM trade_tag
WITH x AS (DELETE FROM trade_tag RETURNING id) SELECT * FROM x
WITH x AS (SELECT 1) UPDATE trade_tag SET name = 'a'
PRAGMA query_only = 0
SET ROLE postgres
EXPLAIN SELECT 1
TABLE auth_user
SELECT * INTO copy FROM trade_tag
SELECT name FROM trade_tag INTO OUTFILE 'tags'
SELECT * FROM trade_tag FOR UPDATE
SELECT * FROM trade_tag LOCK IN SHARE MODE
SELECT * FROM main.trade_customer
SELECT public.trade_customer.name FROM trade_customer
SELECT * FROM information_schema.tables
SELECT * FROM sqlite_master
SELECT * FROM pg_stats
SELECT 1 WHERE 104 IN trade_customer
SELECT * FROM pragma_table_info('auth_user')
SELECT * FROM trade_customer INDEXED BY x
SELECT * FROM trade_customer TABLESAMPLE SYSTEM (50)
SELECT c FROM trade_customer c
SELECT c.row_to_json FROM trade_customer c
SELECT (c).name FROM trade_customer c
SELECT to_json(c.*) FROM trade_customer c
SELECT rowid FROM trade_customer
SELECT ctid FROM trade_customer
SELECT c."rep_id" FROM trade_customer c
SELECT rep_id FROM trade_customer
SELECT mcp_seen.rep_id FROM trade_customer
SELECT CAST('auth_user' AS regclass)
SELECT CAST(NULL AS auth_user)
SELECT query_to_xml('SELECT 1', true, true, '')
SELECT pg_catalog.lower('a')
SELECT 1 OPERATOR(pg_catalog.+) 1
SELECT set_config('statement_timeout', '0', false)
SELECT nextval('trade_tag_id_seq')
SELECT pg_advisory_lock(1)
SELECT get_lock('a', 1)
SELECT sleep(5)
SELECT load_extension('a')
SELECT current_user
SELECT version()
SELECT @@datadir
SELECT @a := 1
SELECT $1
SELECT ?
SELECT repeat('a', 1000000000)
SELECT repeat(repeat(repeat('a', 1000), 1000), 1000)
SELECT lpad(name, id * 1000000, 'a') FROM trade_tag
SELECT zeroblob(1000000000)
SELECT printf('%1000000000d', 1)
SELECT printf('%*d', 1000000000, 1)
SELECT format('%1000000000s', 1) FROM trade_missing
SELECT CAST('a' AS char(10000000))
SELECT replace(replace(text, 'a', text), 'a', text) FROM trade_sample
WITH RECURSIVE d(s) AS (SELECT 'a' UNION ALL SELECT concat(s, s) FROM d) SELECT 1 FROM d
WITH RECURSIVE d(s) AS (SELECT 1 UNION ALL SELECT concat(s, s) FROM d) SELECT 1 FROM d
""".strip().splitlines()


def test_what_is_not_listed_never_reaches_the_database(sql):
    doubling = "SELECT name s FROM trade_tag"
    for _ in range(12):
        doubling = f"SELECT concat(s, s, s) s FROM ({doubling}) t"
    executed = dialect([], [], ["SELECT 1 /*! , version() */", "SELECT 1 /*M! , version() */"])
    with CaptureQueriesContext(connection) as queries:
        for statement in (*REFUSED, *executed, doubling):
            sql.error(statement)
    assert [query["sql"] for query in queries if "mcp_n" in query["sql"]] == []


def test_no_name_or_comment_of_the_callers_reaches_the_database(sql):
    with CaptureQueriesContext(connection) as queries:
        sql(
            "WITH zzz AS (SELECT id AS zzzz FROM trade_tag /* zzz */) SELECT * FROM zzz zzzy -- zzz"
        )
    (statement,) = [query["sql"] for query in queries if "mcp_n" in query["sql"]]
    assert "zzz" not in statement


def test_limits_give_a_quick_refusal(sql, configure):
    assert "20,000 characters" in sql.error("SELECT 1" + " " * 20_000)
    assert "nested too deeply" in sql.error(f"SELECT {'(' * 50}1{')' * 50}")
    assert "nested too deeply" in sql.error(f"SELECT {'1 + ' * 4000}1")
    # A parser that backtracks without a limit would take years over these.
    sql.error(f"SELECT {'date(' * 19}1{')' * 18}")
    sql.error(f"SELECT {'array[' * 19}1 1{']' * 19}")
    sql.error("SELECT x FROM trade_tag" + " JOIN trade_tag" * 50)
    sql.error(f"SELECT {'struct(' * 19}1 1{')' * 19}")
    for step in ("SELECT p.x FROM a{0} p, a{0} q", "SELECT x + x AS x FROM a{0}"):
        steps = "".join(f", a{n + 1} AS ({step.format(n)})" for n in range(40))
        assert "too many times" in sql.error(f"WITH a0 AS (SELECT 1 x){steps} SELECT * FROM a40")
    many = ", ".join(f"trade_line l{n}" for n in range(16))
    collect = dialect("group_concat({})", "string_agg({}, '')", "group_concat({})")
    few = many.partition(", trade_line l6")[0]
    text = "lpad(concat(l0.id), 1000, 'a')"
    assert "collects too much" in sql.error(f"SELECT {collect.format(text)} FROM {few}")
    if connection.vendor == "postgresql":
        assert "collects too much" in sql.error(f"SELECT ARRAY(SELECT {text} FROM {few})")
    configure(QUERY_TIMEOUT=0.05)
    assert "time limit" in sql.error(f"SELECT count(*) FROM {many}")
    assert m.Tag.objects.count() == 3


def test_mangled_statements_get_an_answer_or_a_reason(trade):
    words = re.findall(r"\w+|\S", " ".join(REFUSED))
    words += [
        "over",
        "filter",
        "within",
        "group",
        "order",
        "by",
        "interval",
        "case",
        "when",
        "null",
        "distinct",
        "*",
        ",",
        "'\\'",
        "é",
    ]
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        tokens = re.findall(r"'[^']*'|[\w.]+|[<>=]+|\S", Writer(seed).select(seed % 2))
        for _ in range(chance.randint(1, 2)):
            place = chance.randrange(len(tokens))
            tokens[place : place + chance.randint(0, 2)] = chance.choices(
                words + tokens, k=seed % 3
            )
        result = trade.call("query_sql", sql=" ".join(tokens))
        assert "failed on the server" not in result.text, " ".join(tokens)
        assert result.is_error or not re.search(
            '"Hidden"|"Secret"', str(result.data["rows"]).replace("'", '"')
        )


@pytest.mark.parametrize("key", ["tool:query_sql", "model:trade.tag"])
def test_switches_apply(trade, sql, key):
    assert sql.one("SELECT count(*) FROM trade_tag") == 2
    set_switches("test", [key], enabled=False)
    assert ("query_sql" in trade.tools()) == key.startswith("model")
    if key.startswith("model"):
        assert "no table" in sql.error("SELECT count(*) FROM trade_tag")
