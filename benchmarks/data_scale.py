"""The data tools at a million rows, and with 200 models. Times are CPU time, on SQLite."""

import json
import tempfile
import time
import tracemalloc

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models
from django.db.models import Count, F, Sum
from django.db.models.functions import TruncMonth

from benchmarks.report import table

ROWS, CUSTOMERS, MODELS = 1_000_000, 5000, 200
FILL = """
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {size})
    INSERT INTO {table} ({names}) SELECT i, {columns} FROM n
"""
SALE_COLUMNS = f"""i * 7919 % {CUSTOMERS} + 1, 1 + i % 9, (i * 31 % 99991) / 100.0,
    datetime(1700000000 + i * 7919 % {ROWS // 4} * 300, 'unixepoch')"""


def set_up(folder):
    settings.configure(
        SECRET_KEY="only-for-this-benchmark",
        ALLOWED_HOSTS=["localhost"],
        TIME_ZONE="UTC",
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "mcp_app"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        MCP={"AUDIT": False, "RATE_LIMIT": None, "QUERY_TIMEOUT": 100},
    )
    django.setup()
    call_command("migrate", verbosity=0)


def make_model(name, /, **fields):
    meta = type("Meta", (), {"app_label": "scale"})
    return type(name, (models.Model,), {"__module__": __name__, "Meta": meta, **fields})


def make_tables():
    customer = make_model("Customer", name=models.CharField(max_length=20))
    sale = make_model(
        "Sale",
        customer=models.ForeignKey(customer, models.CASCADE),
        quantity=models.IntegerField(),
        price=models.DecimalField(max_digits=10, decimal_places=2),
        placed_at=models.DateTimeField(db_index=True),
    )
    with connection.schema_editor() as editor:
        for model, size, columns in (
            (customer, CUSTOMERS, "'No. ' || i"),
            (sale, ROWS, SALE_COLUMNS),
        ):
            editor.create_model(model)
            opts = model._meta
            names = ", ".join(field.column for field in opts.fields)
            fill = FILL.format(size=size, table=opts.db_table, names=names, columns=columns)
            editor.execute(fill, None)
    return customer, sale


def best_of(rounds, *ways):
    """Return each way's least milliseconds. Taking turns spreads a slow spell over all."""

    def cost(way):
        started = time.process_time()
        way()
        return (time.process_time() - started) * 1000

    return map(min, zip(*([cost(way) for way in ways] for _ in range(rounds)), strict=True))


def peak_kilobytes(way):
    tracemalloc.start()
    way()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1000


def line(title, ours, other, unit, target):
    verdict = f"{target}x{'' if ours / other <= target else ', missed'}"
    return [title, f"{ours:,.2f} {unit}", f"{other:,.2f} {unit}", f"{ours / other:.2f}x", verdict]


def paging(ask):
    for order in "id", "-placed_at":
        arguments = {"order_by": [order], "fields": ["id"], "limit": 1000}
        cursor = None
        for _ in range(ROWS // 1000 - 1):
            cursor = ask("query_records", cursor=cursor, **arguments)["next_cursor"]
        first, deep = (
            lambda cursor=start, order=order: ask("query_records", order_by=[order], cursor=cursor)
            for start in (None, cursor)
        )
        title = f"page at row 999,000 by {order}, against the first"
        yield line(f"Time of a {title}", *best_of(30, deep, first), "ms", 1.2)
    yield line(f"Memory of a {title}", *map(peak_kilobytes, (deep, first)), "KB", 1.2)


def aggregating(ask, sales):
    revenue = Sum(F("quantity") * F("price"))
    metrics = {"revenue": "sum(quantity * price)", "sales": "count()"}
    by = {"revenue": revenue, "sales": Count("*")}
    cases = {
        "Total revenue": ({}, lambda: [sales.aggregate(**by)]),
        "Top 5 customers": (
            {"group_by": ["customer__name"], "order_by": ["-revenue"], "limit": 5},
            lambda: list(sales.values("customer__name").annotate(**by).order_by("-revenue")[:5]),
        ),
        "Revenue by month": (
            {"group_by": ["month(placed_at)"]},
            lambda: list(sales.values(m=TruncMonth("placed_at")).annotate(**by).order_by("m")),
        ),
    }
    for title, (arguments, by_hand) in cases.items():
        found, expected = [], []

        def ours(arguments=arguments, found=found):
            found[:] = ask("aggregate_records", metrics=metrics, **arguments)["rows"]

        def theirs(by_hand=by_hand, expected=expected):
            expected[:] = by_hand()

        yield line(f"{title}, against the ORM", *best_of(2, ours, theirs), "ms", 1.2)
        for row, other in zip(found, expected, strict=True):
            assert row["sales"] == other["sales"]
            assert abs(float(row["revenue"]) - float(other["revenue"])) < 1

    def top(size):
        arguments = {"filter": {"id__lte": size}, "group_by": ["id"], "order_by": ["-revenue"]}
        return peak_kilobytes(
            lambda: ask("aggregate_records", metrics=metrics, limit=5, **arguments)
        )

    top(10)
    yield line(
        "Memory of a top 5 of 1,000,000 groups, against 1,000", top(ROWS), top(1000), "KB", 1.2
    )


def listing(server, client):
    options = {"operations": ["create", "update", "delete"], "writable_fields": ["name"]}
    for number in range(MODELS):
        model = make_model(f"Model{number}", name=models.CharField(max_length=20))
        server.model(model, fields="__all__", **options)
    size = len(json.dumps(client.request("tools/list"), separators=(",", ":"))) / 1000
    return line(f"tools/list with {MODELS} models, against its limit", size, 8, "KB", 1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        set_up(folder)
        from django.contrib.auth.models import User

        from mcp_app import Server
        from mcp_app.testing import Client

        server = Server("scale")
        customer, sale = make_tables()
        server.model(customer, fields="__all__")
        server.model(sale, fields="__all__")
        client = Client(User.objects.create_superuser("root"), server=server)

        def ask(tool, **arguments):
            result = client.call(tool, model="scale.sale", **arguments)
            assert not result.is_error, result.text
            return result.data

        rows = [*paging(ask), *aggregating(ask, sale.objects), listing(server, client)]
    print(table(["Work", "Ours", "Against", "Ratio", "Target"], rows))


if __name__ == "__main__":
    main()
