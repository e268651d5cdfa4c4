"""500 updates in one change_records call, against a plain loop of full_clean() and save().

BENCH_DATABASE_URL names another database than SQLite. It must be an empty one.
"""

import os
import statistics
import tempfile
import time
from itertools import count

import django

from benchmarks.report import table

TARGET = 1.5
ROWS, ROUNDS = 500, 9


def measure():
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.db import transaction
    from django.utils import timezone

    from benchmarks.host.models import Order
    from mcp_app import Server
    from mcp_app.testing import Client

    call_command("migrate", run_syncdb=True, verbosity=0)
    values = {"customer": "Acme", "status": "new", "quantity": 0, "total": 5}
    Order.objects.bulk_create(
        Order(pk, f"R{pk}", placed_at=timezone.now(), **values) for pk in range(1, ROWS + 1)
    )
    server, quantities = Server("batch"), count(1)
    server.model(Order, fields="__all__", operations=["update"], writable_fields=["quantity"])
    client = Client(User.objects.create_superuser("root"), server=server)

    def loop(rows, quantity):
        with transaction.atomic():
            for order in rows:
                order.quantity = quantity
                order.full_clean()
                order.save()

    def one_by_one(quantity):
        loop((Order.objects.get(pk=pk) for pk in range(1, ROWS + 1)), quantity)

    def batch(quantity):
        change = {"op": "update", "model": "host.order", "values": {"quantity": quantity}}
        client.call("change_records", changes=[change | {"pk": pk} for pk in range(1, ROWS + 1)])

    def seconds(way):
        quantity, start = next(quantities), time.process_time()
        way(quantity)
        spent = time.process_time() - start
        assert Order.objects.filter(quantity=quantity).count() == ROWS
        return spent

    ways = {
        "Loop that gets each row by its key": one_by_one,
        "Loop over one queryset": lambda quantity: loop(Order.objects.all(), quantity),
        "change_records": batch,
    }
    # Taking turns spreads a slow spell of the machine over all.
    rounds = [list(map(seconds, ways.values())) for _ in range(ROUNDS)]
    return dict(zip(ways, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("BENCH_DATABASE_URL", f"sqlite:///{folder}/db.sqlite3")
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": "benchmarks.host.settings",
            "BENCH_APPS": "mcp_app",
            "BENCH_AUTH": "True",
            "BENCH_SECRET_KEY": "only-for-benchmarks",
        }
        django.setup()
        *loops, (name, ours) = measure().items()
    rows = [[name, f"{ours * 1000:,.0f}", "", ""]]
    for name, theirs in loops:
        verdict = f"{TARGET}x{'' if ours / theirs <= TARGET else ', missed'}"
        rows.append([name, f"{theirs * 1000:,.0f}", f"{ours / theirs:.2f}x", verdict])
    print(table([f"{ROWS} updates", "CPU (ms)", "Ours costs", "Target"], rows))


if __name__ == "__main__":
    main()
