"""On SQLite with Django's defaults, our own writes fail neither the host's nor our calls."""

import asyncio
import json

from tests.production.hosts import Ledger
from tests.production.wire import Wire, in_loop, until

# A transaction that reads and then writes does not wait for a lock: it fails at once.
HOST = """
import json, time
from django.db import OperationalError, transaction
from tests.production.ledger.models import Entry

outcomes, end = {"done": 0, "failed": 0}, time.monotonic() + %f
while time.monotonic() < end:
    try:
        with transaction.atomic():
            key = str(Entry.objects.count())
            time.sleep(0.002)
            Entry.objects.create(key=key)
        outcomes["done"] += 1
    except OperationalError:
        outcomes["failed"] += 1
    time.sleep(0.001)
print(json.dumps(outcomes))
"""


@in_loop
async def test_bookkeeping_and_the_hosts_transactions_share_the_file(tmp_path):
    async def use(host):
        calls = 0
        while not host.done():
            with Wire(web.url, project.token()) as wire:
                assert (await wire.initialize()).status == 200
                assert (await wire.call("echo", text=".")).succeeded
                calls += 1
        return calls

    with Ledger(tmp_path) as project:
        web = project.serve("uvicorn")
        host = asyncio.create_task(asyncio.to_thread(project.shell, HOST % 2))
        calls = sum(await asyncio.gather(*(use(host) for _ in range(4))))
        outcomes = json.loads(host.result())
        assert outcomes["done"] > 0
        assert outcomes["failed"] == 0, outcomes
        audited = "SELECT count(*) FROM mcp_app_auditentry"
        await until(lambda: project.sql(audited) == [(calls,)], "every call is in the audit log")


# Django asks whether anyone listens before it deletes, inside its transaction.
DELETING = """
import sqlite3, threading
from django.db import connection, transaction
from tests.production.ledger.models import Entry

other = sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)
other.execute("BEGIN %s")
threading.Timer(0.4, other.rollback).start()
with transaction.atomic():
    print(Entry.objects.all().delete()[0])
"""


def test_looking_for_subscribers_does_not_keep_the_host_from_waiting_for_the_lock(tmp_path):
    with Ledger(tmp_path) as project:
        for lock in ("IMMEDIATE", "EXCLUSIVE"):
            assert project.shell(DELETING % lock).strip() == "0"
