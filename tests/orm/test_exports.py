import csv
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from mcp_app import Server, ToolError
from mcp_app.orm.export.spreadsheets import write_csv, write_xlsx
from mcp_app.testing import Client

# A value, its cell in xlsx, and its text in CSV.
VALUES = [
    ("Crème 北京", "Crème 北京", "Crème 北京"),
    ('a,"b"\nc', 'a,"b"\nc', 'a,"b"\nc'),
    ("00123", "00123", '="00123"'),
    ("123", "123", "123"),
    ("1E5", "1E5", '="1E5"'),
    ("3/4", "3/4", '="3/4"'),
    ("MAR1", "MAR1", '="MAR1"'),
    ("+49 30 1234", "+49 30 1234", '="+49 30 1234"'),
    ("4111111111111111", "4111111111111111", '="4111111111111111"'),
    ("=1+A1", "=1+A1", "'=1+A1"),
    (" @SUM(A1)", " @SUM(A1)", "' @SUM(A1)"),
    ("{=A1}", "{=A1}", "{=A1}"),
    ("https://example.com", "https://example.com", "https://example.com"),
    ("<r><t>x</t></r>", "<r><t>x</t></r>", "<r><t>x</t></r>"),
    (-5, -5, "-5"),
    (123456789012, 123456789012, '="123456789012"'),
    (2**63 - 1, str(2**63 - 1), f'="{2**63 - 1}"'),
    (Decimal("-0.10"), -0.1, "-0.10"),
    (Decimal("1E+3"), 1000, "1000"),
    (Decimal("12345678901234.5678"), "12345678901234.5678", '="12345678901234.5678"'),
    (float("inf"), "inf", "inf"),
    (True, True, "True"),
    (date(2026, 3, 1), datetime(2026, 3, 1), "2026-03-01"),
    (date(1850, 3, 1), "1850-03-01", '="1850-03-01"'),
    (datetime(2026, 3, 1, 23, 30, tzinfo=UTC), datetime(2026, 3, 2, 0, 30), "2026-03-02 00:30:00"),
    (time(9, 5), time(9, 5), "09:05:00"),
    (timedelta(days=1, minutes=5), timedelta(days=1, minutes=5), "24:05:00"),
    ({"a": [1]}, '{"a":[1]}', '{"a":[1]}'),
    (None, None, ""),
]


def from_csv(data):
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def from_xlsx(data):
    sheet = openpyxl.load_workbook(io.BytesIO(data)).active
    assert all(cell.data_type != "f" and not cell.hyperlink for row in sheet for cell in row)
    return list(map(list, sheet.values))


@pytest.mark.parametrize(
    ("write", "read", "place"), [(write_xlsx, from_xlsx, 1), (write_csv, from_csv, 2)]
)
def test_values_survive_and_text_stays_text(write, read, place):
    with timezone.override("Europe/Berlin"):
        write(file := io.BytesIO(), ["=name", "end"], ([each[0], "."] for each in VALUES))

    heading, *rows = read(file.getvalue())
    assert heading[0].lstrip("'") == "=name"
    assert [row[0] for row in rows] == [each[place] for each in VALUES]


def test_text_that_a_cell_would_cut_is_refused():
    with pytest.raises(ToolError, match="body is too long"):
        write_xlsx(io.BytesIO(), ["body"], [["x" * 40_000]])


server = Server("exports")
server.model(
    User,
    fields=["id", "username", "email", "is_staff"],
    masked_fields=["email"],
    get_queryset=lambda request: User.objects.filter(is_superuser=False),
)


@pytest.fixture
def ask(admin_user):
    User.objects.bulk_create(
        User(username=f"é{n:04}", email=f"{n}@example.com", is_staff=n < 5) for n in range(1500)
    )
    return Client(admin_user, server=server).call


@pytest.mark.parametrize(("form", "read"), [("CSV", from_csv), ("xlsx", from_xlsx)])
def test_the_file_has_every_visible_row_and_the_result_none(ask, client, form, read):
    query = {"model": "auth.user", "fields": "username, email", "order_by": ["-username"]}
    link = ask("query_records", query, export=form).data
    response = client.get(link["url"])

    assert link.keys() == {"url", "expires_at", "note"}
    assert 'attachment; filename="auth-user-20' in response["Content-Disposition"]
    heading, *rows = read(response.getvalue())
    assert heading == ["username", "email"]
    assert [name for name, _ in rows] == [f"é{n:04}" for n in reversed(range(1500))]
    assert rows[0][1] == ask("query_records", query).data["rows"][0]["email"] != "1499@example.com"


@pytest.mark.parametrize(
    ("tool", "query"),
    [
        ("aggregate_records", {"model": "auth.user", "group_by": ["username"]}),
        ("query_sql", {"sql": "SELECT username, COUNT(*) FROM auth_user GROUP BY 1"}),
    ],
)
def test_totals_are_exported_whole(ask, client, tool, query):
    _, *rows = from_xlsx(client.get(ask(tool, query, export="xlsx").data["url"]).getvalue())
    assert sorted(rows) == [[f"é{n:04}", 1] for n in range(1500)]


def test_too_many_rows_give_an_error_and_no_part(ask, client, settings):
    settings.MCP = settings.MCP | {"MAX_EXPORT_ROWS": 1499}
    response = client.get(ask("query_records", model="auth.user", export="csv").data["url"])
    assert response.status_code == 400 and "More than 1,499 rows match" in response.text


def test_mistakes_are_told_to_the_model_and_not_left_for_the_link(ask):
    assert (
        "password"
        in ask("query_records", model="auth.user", fields=["password"], export="csv").text
    )
    assert "xlsx" in ask("query_records", model="auth.user", export="pdf").text
