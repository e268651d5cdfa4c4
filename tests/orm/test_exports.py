import csv
import io
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from unittest.mock import patch

import openpyxl
import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from mcp_app import Server, ToolError
from mcp_app.jobs import queueing, records
from mcp_app.models import Switch
from mcp_app.orm import execution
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
    ("Marketing 2", "Marketing 2", "Marketing 2"),
    ("true", "true", '="true"'),
    ("#N/A", "#N/A", '="#N/A"'),
    ("a;=SUM(A1);b", "a;=SUM(A1);b", "a;'=SUM(A1);b"),
    ("a;-5", "a;-5", "a;-5"),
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


def test_a_truth_value_is_not_shown_as_a_number():
    write_xlsx(file := io.BytesIO(), "a", [[True]])
    assert openpyxl.load_workbook(file).active["A2"].number_format == "General"


def test_csv_has_no_fraction_of_a_second_for_which_excel_would_hide_the_date():
    write_csv(file := io.BytesIO(), "ab", [[datetime(2026, 3, 1, 9, 5, 1, 7), time(9, 5, 1, 7)]])
    assert from_csv(file.getvalue())[1] == ["2026-03-01 09:05:01", "09:05:01"]


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "text", ["1" + "mar" * 60 + "!", ";=" * 100_000, "\n" * 100_000 + "a"], ids=len
)
def test_no_text_holds_up_an_export(text):
    write_csv(io.BytesIO(), ["a"], [[text]])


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


@pytest.mark.parametrize("spelling", [{"Export": "csv"}, {"export": "Excel", "cursor": ""}])
def test_export_is_read_as_it_was_meant(ask, client, spelling):
    url = ask("query_records", model="auth.user", **spelling).data["url"]
    assert client.get(url).status_code == 200


def test_the_link_runs_the_query_as_it_was_written(ask, client):
    """``jsonb`` would put the shorter name first."""
    metrics = {"latest": "max(id)", "n": "count()"}
    url = ask("aggregate_records", model="auth.user", metrics=metrics, export="csv").data["url"]
    assert from_csv(client.get(url).getvalue())[0] == ["latest", "n"]


@pytest.mark.parametrize("tool", ["query_records", "aggregate_records"])
def test_an_export_has_its_own_time_limit(ask, client, settings, monkeypatch, tool):
    url, limits, limit = ask(tool, model="auth.user", export="csv").data["url"], [], execution.Limit
    settings.MCP = settings.MCP | {"EXPORT_TIMEOUT": 123}
    monkeypatch.setattr(execution, "Limit", lambda *a: limits.append(a[1]) or limit(*a))
    assert client.get(url).status_code == 200 and 123 in limits


narrowed, is_narrowed = Server("narrowed"), ContextVar("is_narrowed", default=False)
narrowed.model(
    User,
    fields=["id", "username"],
    get_queryset=lambda request: User.objects.filter(
        **{"is_staff": True} if is_narrowed.get() else {}
    ),
)


@narrowed.middleware
def narrow(get_response):
    def middleware(call):
        if not call.arguments.pop("reason", ""):
            raise ToolError("Give a reason.")
        token = is_narrowed.set(True)
        try:
            return get_response(call)
        finally:
            is_narrowed.reset(token)

    return middleware


def test_the_file_is_made_inside_the_servers_middleware(ask, admin_user, client):
    call = Client(admin_user, server=narrowed).call
    url = call("query_records", model="auth.user", export="csv", reason="An audit").data["url"]
    assert len(from_csv(client.get(url).getvalue())) == 1 + 6


def test_links_work_under_the_projects_settings_and_are_not_cached(ask, client, settings):
    url = ask("query_records", model="auth.user", export="csv").data["url"]
    settings.MIDDLEWARE = [
        "django.middleware.cache.UpdateCacheMiddleware",
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
        "django.middleware.cache.FetchFromCacheMiddleware",
    ]
    with patch.dict(connection.settings_dict, ATOMIC_REQUESTS=True):
        assert len(from_csv(client.get(url).getvalue())) == 1501
        User.objects.update(is_active=False)
        assert client.get(url).status_code == 404


def test_a_link_made_without_http_names_the_development_server(ask, settings):
    settings.ALLOWED_HOSTS = ["localhost"]
    url = ask("query_records", model="auth.user", export="csv").data["url"]
    assert url.startswith("http://127.0.0.1:8000/mcp/account/")


def test_an_approved_export_opens_and_one_from_before_approval_was_needed_does_not(
    ask, admin_user, client
):
    earlier = ask("query_records", model="auth.user", export="csv").data["url"]
    Switch.objects.create(server="exports", key="tool:query_records", approval=True)
    held = ask("query_records", model="auth.user", export="csv").data["job_id"]
    queueing.approve(records.get(held), admin_user)

    assert client.get(ask("get_job", job_id=held).data["url"]).status_code == 200
    assert client.get(earlier).status_code == 404


def test_an_export_keeps_the_doubts_and_not_the_cuts(trade, configure):
    configure(MAX_ROWS=1)
    statement = (
        "SELECT status, sum(total) FROM trade_order o JOIN trade_line l ON l.order_id = o.id"
        " GROUP BY status"
    )
    note = trade.call("query_sql", sql=statement, export="csv").data["note"]
    assert "more than once" in note
    assert "Cut" not in note
