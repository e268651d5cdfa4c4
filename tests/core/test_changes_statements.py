"""Taking a statement apart."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_app.core.changes.statements import parse


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET a = 1 FROM u WHERE u.id = t.id",
        "UPDATE t SET (a, b) = (1, 2)",
        "UPDATE t AS x SET a = 1",
        "UPDATE t SET a = 1 WHERE RANDOM() > 0",
        "UPDATE t SET a = 1; DELETE FROM u",
        "DELETE FROM t USING u WHERE u.id = t.id",
        "DELETE FROM t ORDER BY a LIMIT 1",
        "DELETE FROM t WHERE a = 1 -- why",
        "INSERT INTO t VALUES (1)",
    ],
)
def test_a_statement_whose_rows_a_select_might_miss_is_not_followed(sql):
    assert (parse(sql).table, parse(sql).is_followed) == ("t", False)


WORDS = """t "t" . a = %s %% ( ) , ; ' 'WHERE' SET WHERE FROM VALUES ON CONFLICT RETURNING ORDER"""


@given(
    st.sampled_from(["INSERT INTO t", "INSERT INTO t (a) VALUES", "UPDATE t SET", "DELETE FROM t"]),
    st.lists(st.sampled_from(WORDS.split()), max_size=12),
)
def test_any_statement_is_read_without_failing_and_keeps_its_parameters(head, words):
    statement = parse(" ".join([head, *words]))
    if statement.source and "'" not in words:
        assert statement.source.count("%s") == len(statement.parameters)
