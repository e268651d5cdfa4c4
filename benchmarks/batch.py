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
    from django.db.models.signals import post_save, pre_save
    from django.utils import timezone

    from benchmarks.host.models import Order
    from mcp_app import Server
    from mcp_app.testing import Client

    call_command("migrate", verbosity=0)  # The users come first, since the other tables need them.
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

    def medians():
        # Taking turns spreads a slow spell of the machine over all.
        ways = [batch, one_by_one, lambda quantity: loop(Order.objects.all(), quantity)]
        rounds = [list(map(seconds, ways)) for _ in range(ROUNDS)]
        return list(map(statistics.median, zip(*rounds, strict=True)))

    yield "A stock model", medians()
    post_save.connect(lambda **kwargs: None, Order, weak=False)
    yield "With a post_save receiver", medians()
    pre_save.connect(lambda **kwargs: None, Order, weak=False)  # Each row must now be saved.
    yield "With a pre_save receiver, or its own save()", medians()


def compare(ours, theirs):
    return f"{theirs * 1000:,.0f} ({ours / theirs:.2f}x{', missed' * (ours / theirs > TARGET)})"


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
        rows = [
            [name, f"{ours * 1000:,.0f}", *(compare(ours, theirs) for theirs in loops)]
            for name, (ours, *loops) in measure()
        ]
    heads = ["change_records", "Loop, get() for each", "Loop over a queryset"]
    print(table([f"{ROWS} updates, CPU in ms (target {TARGET}x)", *heads], rows))


if __name__ == "__main__":
    main()
