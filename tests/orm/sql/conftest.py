from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation

import pytest
from django.db import connection
from django.utils.duration import duration_iso_string


class Sql:
    def __init__(self, client):
        self.client = client

    def __call__(self, sql):
        result = self.client.call("query_sql", sql=sql)
        assert not result.is_error, result.text
        return result.data

    def rows(self, sql):
        return self(sql)["rows"]

    def one(self, sql):
        [[value]] = self.rows(sql)
        return value

    def note(self, sql):
        return self(sql).get("note", "")

    def error(self, sql):
        result = self.client.call("query_sql", sql=sql)
        assert result.is_error, result.text
        assert "failed on the server" not in result.text
        return result.text


@pytest.fixture
def sql(trade):
    return Sql(trade)


def dialect(sqlite, postgresql, mysql=None):
    return {
        "sqlite": sqlite,
        "postgresql": postgresql,
        "mysql": postgresql if mysql is None else mysql,
    }[connection.vendor]


def plain(value):
    """Make a driver's value and a result's comparable."""
    if isinstance(value, list):
        return str(list(map(plain, value)))
    if isinstance(value, timedelta):
        value = duration_iso_string(value)
    if isinstance(value, datetime | date | time):
        value = value.isoformat()
    try:
        return f"{float(Decimal(value)) + 0:.6g}"
    except (TypeError, InvalidOperation):
        return str(value).replace("T", " ").removesuffix("Z").removesuffix("+00:00")


def as_set(rows):
    return sorted(tuple(map(plain, row)) for row in rows)
