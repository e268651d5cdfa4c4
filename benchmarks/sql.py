"""query_sql on a million rows, against the same SQL scoped by hand.

It runs on SQLite, or on the PostgreSQL that ``$TEST_DATABASE_URL`` names. Times are elapsed time,
the best of several rounds, since a database server does its work in another process.
"""

import tempfile
import time

import django
import environ
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models

from benchmarks.data_scale import FILL, make_model
from benchmarks.report import table

ROWS, CUSTOMERS, REPS = 1_000_000, 5000, 5
SCOPE = "JOIN scale_client c ON c.id = s.client_id WHERE c.rep = 1"
QUERIES = {
    "Key lookup": "SELECT s.id, s.total FROM scale_deal s {} AND s.id = 500004",
    "Key lookup, behind a fence": (
        "SELECT s.id, s.total FROM scale_deal s {} AND s.id = 500004 AND abs(s.total) > 0"
    ),
    "Top 10 rows": "SELECT s.id, s.total FROM scale_deal s {} ORDER BY s.total DESC LIMIT 10",
    "Top 10 groups": """SELECT s.client_id, sum(s.total) AS n FROM scale_deal s {}
        GROUP BY 1 ORDER BY n DESC LIMIT 10""",
    "Window": """SELECT id, total FROM (
        SELECT s.id, s.total, rank() OVER (PARTITION BY s.client_id ORDER BY s.total DESC) AS place
        FROM scale_deal s {}) ranked WHERE place = 1 ORDER BY id LIMIT 100""",
}


def set_up(folder):
    settings.configure(
        SECRET_KEY="only-for-this-benchmark",
        ALLOWED_HOSTS=["localhost"],
        TIME_ZONE="UTC",
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "mcp_app"],
        DATABASES={"default": environ.Env().db("TEST_DATABASE_URL", f"sqlite:///{folder}/db")},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        MCP={"AUDIT": False, "RATE_LIMIT": None, "QUERY_TIMEOUT": 100},
    )
    django.setup()
    call_command("migrate", verbosity=0)


def make_tables():
    client = make_model("Client", rep=models.IntegerField(db_index=True))
    deal = make_model(
        "Deal",
        client=models.ForeignKey(client, models.CASCADE, db_constraint=False),
        total=models.DecimalField(max_digits=10, decimal_places=2, db_index=True),
    )
    contents = [
        (client, CUSTOMERS, "id, rep", f"i % {REPS}"),
        (deal, ROWS, "id, client_id, total", f"i * 79 % {CUSTOMERS} + 5, i * 31 % 999983 / 100.0"),
    ]
    with connection.schema_editor() as editor:
        for model, size, names, columns in contents:
            editor.create_model(model)
            fill = FILL.format(size=size, table=model._meta.db_table, names=names, columns=columns)
            editor.execute(fill, None)
    by_hand("ANALYZE")
    return deal


def by_hand(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.description and cursor.fetchall()


def timed(way, *arguments, **options):
    start = time.perf_counter()
    answer = way(*arguments, **options)
    return (time.perf_counter() - start) * 1000, answer


def compare(client, title, sql):
    ours, theirs, end = [], [], time.monotonic() + 2
    while len(ours) < 5 or time.monotonic() < end:
        cost, result = timed(client.call, "query_sql", sql=sql.format("WHERE 1 = 1"))
        other, rows = timed(by_hand, sql.format(SCOPE))
        assert rows and [r[0] for r in result.data["rows"]] == [r[0] for r in rows], result.text
        ours.append(cost)
        theirs.append(other)
    allowed = 1.25 * min(theirs) + 3
    verdict = f"{allowed:,.1f} ms{'' if min(ours) <= allowed else ', missed'}"
    return [title, f"{min(ours):,.1f} ms", f"{min(theirs):,.1f} ms", verdict]


def main():
    with tempfile.TemporaryDirectory() as folder:
        set_up(folder)
        from django.contrib.auth.models import User

        from mcp_app import Server
        from mcp_app.testing import Client

        deal, server = make_tables(), Server("scale")
        mine = deal.objects.filter(client__rep=1)
        server.model(deal, fields="__all__", get_queryset=lambda request: mine.all())
        client = Client(User.objects.create_superuser("admin"), server=server)
        lines = [compare(client, title, sql) for title, sql in QUERIES.items()]
        header = [f"query_sql on {connection.display_name}", "The whole call", "By hand", "Target"]
        print(table(header, lines))


if __name__ == "__main__":
    main()
