"""Business questions, each in one call, against plain SQL on the original file."""

import sqlite3
from contextlib import closing

import pytest
from django.apps import apps
from django.db import connection, transaction

from mcp_app.testing import Client

SALES = """InvoiceLine l JOIN Invoice i USING (InvoiceId) JOIN Track t USING (TrackId)
    JOIN Genre g USING (GenreId) JOIN Album a USING (AlbumId)"""
REVENUE = "sum(l.UnitPrice * Quantity)"


def cents(expression):
    return f"printf('%.2f', {expression})"


def top(model, group_by, metric, limit=None, **more):
    order = {"order_by": ["-value"], "limit": limit} if limit else {}
    return {"model": model, "group_by": group_by, "metrics": {"value": metric}, **order, **more}


QUESTIONS = {
    "top customers": (
        top("invoice", ["customer", "customer__last_name"], "sum(total)", 5),
        f"""SELECT CustomerId, LastName, {cents("sum(Total)")} FROM Invoice JOIN Customer
        USING (CustomerId) GROUP BY 1 ORDER BY round(sum(Total), 2) DESC, 1 LIMIT 5""",
    ),
    "revenue by genre and year": (
        top("invoiceline", ["track__genre", "year(invoice__date)"], "sum(price * quantity)"),
        f"""SELECT GenreId, strftime('%Y-01-01', InvoiceDate), {cents(REVENUE)} FROM {SALES}
        GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    "sales by support agent": (
        top("invoice", ["customer__agent__last_name"], "sum(total)"),
        f"""SELECT e.LastName, {cents("sum(Total)")} FROM Invoice JOIN Customer USING (CustomerId)
        JOIN Employee e ON EmployeeId = SupportRepId GROUP BY 1 ORDER BY 1""",
    ),
    "total revenue": (
        top("invoice", [], "sum(total)"),
        f"SELECT {cents('sum(Total)')} FROM Invoice",
    ),
    "best countries": (
        top("invoice", ["country"], "sum(total)", 5),
        f"""SELECT BillingCountry, {cents("sum(Total)")} FROM Invoice GROUP BY 1
        ORDER BY sum(Total) DESC LIMIT 5""",
    ),
    "revenue by month of a year": (
        top("invoice", ["month(date)"], "sum(total)", filter={"date__year": 2023}),
        f"""SELECT strftime('%Y-%m-01', InvoiceDate), {cents("sum(Total)")} FROM Invoice
        WHERE InvoiceDate LIKE '2023%' GROUP BY 1 ORDER BY 1""",
    ),
    "invoices by quarter": (
        top("invoice", ["quarter(date)"], "count()"),
        """SELECT printf('%s-%02d-01', strftime('%Y', InvoiceDate),
        (strftime('%m', InvoiceDate) - 1) / 3 * 3 + 1), count(*) FROM Invoice GROUP BY 1""",
    ),
    "average invoice by year": (
        top("invoice", ["date__year"], "round(avg(total), 3)"),
        """SELECT 0 + strftime('%Y', InvoiceDate), printf('%.3f', avg(Total)) FROM Invoice
        GROUP BY 1""",
    ),
    "best-selling artists": (
        top("artist", ["id"], "sum(albums__tracks__sales__quantity)", 10),
        f"SELECT ArtistId, sum(Quantity) FROM {SALES} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    ),
    "customers who bought jazz": (
        top("customer", [], "count()", filter={"invoices__lines__track__genre__name": "Jazz"}),
        f"SELECT count(DISTINCT CustomerId) FROM {SALES} WHERE g.Name = 'Jazz'",
    ),
    "customers who never bought jazz": (
        {
            "model": "customer",
            "fields": ["id"],
            "filter": {"not": {"invoices__lines__track__genre__name": "Jazz"}},
        },
        f"""SELECT CustomerId FROM Customer WHERE CustomerId NOT IN
        (SELECT CustomerId FROM {SALES} WHERE g.Name = 'Jazz') ORDER BY 1""",
    ),
    "tracks never sold": (
        top("track", [], "count()", filter={"sales__isnull": True}),
        "SELECT count(*) FROM Track WHERE TrackId NOT IN (SELECT TrackId FROM InvoiceLine)",
    ),
    "buyers of each genre": (
        top("invoiceline", ["track__genre"], "count(distinct invoice__customer)"),
        f"SELECT GenreId, count(DISTINCT CustomerId) FROM {SALES} GROUP BY 1 ORDER BY 1",
    ),
    "customers who spent over 45": (
        top("customer", ["id"], "sum(invoices__total)", having={"value__gt": 45}),
        f"SELECT CustomerId, {cents('sum(Total)')} FROM Invoice GROUP BY 1 HAVING sum(Total) > 45",
    ),
    "length of each playlist": (
        top("playlist", ["id"], "sum(tracks__milliseconds)"),
        """SELECT PlaylistId, sum(Milliseconds) FROM Playlist LEFT JOIN PlaylistTrack
        USING (PlaylistId) LEFT JOIN Track USING (TrackId) GROUP BY 1""",
    ),
    "tracks in most playlists": (
        top("playlisttrack", ["track"], "count()", 5),
        "SELECT TrackId, count(*) FROM PlaylistTrack GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
    ),
    "customers, invoices and revenue of each employee": (
        {
            "model": "employee",
            "group_by": ["id"],
            "metrics": ["count(reports)", "count(customers)", "count(customers__invoices)"],
        },
        """SELECT EmployeeId, (SELECT count(*) FROM Employee WHERE ReportsTo = e.EmployeeId),
        (SELECT count(*) FROM Customer WHERE SupportRepId = EmployeeId), (SELECT count(*) FROM
        Invoice JOIN Customer USING (CustomerId) WHERE SupportRepId = EmployeeId)
        FROM Employee e ORDER BY 1""",
    ),
    "revenue for each customer of an agent": (
        top("customer", ["agent"], "round(sum(invoices__total) / count(), 1)"),
        """SELECT SupportRepId, printf('%.1f', sum(Total) / count(DISTINCT CustomerId))
        FROM Invoice JOIN Customer USING (CustomerId) GROUP BY 1""",
    ),
    "value of invoices that hold each genre": (
        top("invoice", ["lines__track__genre"], "sum(total)"),
        f"""SELECT GenreId, {cents("sum(Total)")} FROM
        (SELECT DISTINCT GenreId, InvoiceId, Total FROM {SALES}) GROUP BY 1 ORDER BY 1""",
    ),
    "revenue from rock by agent": (
        top(
            "customer",
            ["agent"],
            "sum(invoices__lines__price * invoices__lines__quantity)",
            filter={"invoices__lines__track__genre__name": "Rock"},
        ),
        f"""SELECT SupportRepId, {cents(REVENUE)} FROM {SALES} JOIN Customer USING (CustomerId)
        WHERE g.Name = 'Rock' GROUP BY 1""",
    ),
    "longest tracks": (
        {
            "model": "track",
            "fields": ["name", "album__artist__name"],
            "order_by": ["-milliseconds"],
        },
        """SELECT t.Name, r.Name FROM Track t JOIN Album USING (AlbumId) JOIN Artist r
        USING (ArtistId) ORDER BY Milliseconds DESC, TrackId LIMIT 100""",
    ),
    "invoices of a fortnight": (
        {
            "model": "invoice",
            "fields": ["id", "total"],
            "filter": {"date__range": ["2024-03-01", "2024-03-14"]},
        },
        f"""SELECT InvoiceId, {cents("Total")} FROM Invoice
        WHERE date(InvoiceDate) BETWEEN '2024-03-01' AND '2024-03-14' ORDER BY 1""",
    ),
    "who reports to whom": (
        {"model": "employee", "fields": ["last_name", "manager__last_name"]},
        """SELECT e.LastName, m.LastName FROM Employee e LEFT JOIN Employee m
        ON m.EmployeeId = e.ReportsTo ORDER BY e.EmployeeId""",
    ),
    "business customers outside the USA": (
        {
            "model": "customer",
            "fields": ["company"],
            "filter": {"company__isnull": False, "not": {"country": "USA"}},
        },
        "SELECT Company FROM Customer WHERE Company IS NOT NULL AND Country <> 'USA'",
    ),
    "artists with greatest hits": (
        {"model": "album", "fields": ["artist__name"], "search": "greatest hits"},
        """SELECT Name FROM Album JOIN Artist USING (ArtistId)
        WHERE Title LIKE '%greatest%' AND Title LIKE '%hits%' ORDER BY AlbumId""",
    ),
}


@pytest.fixture(scope="module")
def original(shared_data, django_db_setup, django_db_blocker):
    """Copy the file's rows, as they are stored, into the database under test."""
    models = list(apps.get_app_config("chinook").get_models())
    uri = f"file:{shared_data}/chinook/chinook.sqlite?mode=ro"
    quote = connection.ops.quote_name
    with closing(sqlite3.connect(uri, uri=True)) as source, django_db_blocker.unblock():
        with connection.schema_editor() as editor:
            for model in models:
                editor.create_model(model)
        with transaction.atomic(), connection.cursor() as cursor:
            for opts in (model._meta for model in models):
                columns = [quote(field.column) for field in opts.concrete_fields]
                table, names = quote(opts.db_table), ", ".join(columns)
                rows = source.execute(f"SELECT {names} FROM {table}").fetchall()
                marks = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)
        yield source
        with connection.schema_editor() as editor:
            for model in models:
                editor.delete_model(model)


@pytest.mark.parametrize("question", QUESTIONS)
def test_one_call_equals_plain_sql(original, server, admin_user, question):
    for model in apps.get_app_config("chinook").get_models():
        server.model(model, fields=[field.name for field in model._meta.get_fields()])
    arguments, sql = QUESTIONS[question]
    tool = "aggregate_records" if "metrics" in arguments else "query_records"
    result = Client(admin_user, server=server).call(tool, arguments)
    assert not result.is_error, result.text
    expected = original.execute(sql).fetchall()
    assert expected
    assert [tuple(row.values()) for row in result.data["rows"]] == expected
