"""Memory follows the answer, on a server that is capped at less than its table holds."""

import resource
import sys
from contextlib import ExitStack

import pytest

from tests.live import Project
from tests.production.hosts import status
from tests.production.wire import Wire, in_loop, message
from tests.services import Postgres

pytestmark = [
    pytest.mark.services,
    pytest.mark.skipif(sys.platform != "linux", reason="Caps and reads another process."),
]

CAP = 300_000_000  # Threads' stacks count towards it, though they are hardly touched.
FILL = """
from django.db import connection, transaction
from tests.production.archive.models import Box, Scan, Stamp

if connection.vendor == "sqlite":  # Syncing so much would stall the tests beside these.
    connection.cursor().execute("PRAGMA synchronous = OFF")
with transaction.atomic(), connection.cursor() as cursor:
    Box.objects.bulk_create([Box(1), Box(2)])
    for pk in range(1, 321):
        Scan.objects.create(pk=pk, box_id=1, text=f"{pk:04}" * 250_000)
    table = Scan._meta.db_table
    cursor.execute(f"INSERT INTO archive_stamp (box_id) SELECT 2 FROM {table} a, {table} b")
    cursor.execute("INSERT INTO archive_stamp (box_id) SELECT 2 FROM archive_stamp")
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def project(request, tmp_path_factory):
    with ExitStack() as stack:
        url = request.param == "postgres" and stack.enter_context(Postgres()).url
        folder = tmp_path_factory.mktemp("memory")
        project = Project(folder, apps=["tests.production.archive"], database_url=url)
        stack.enter_context(project).shell(FILL)
        project.web = project.serve("uvicorn")
        resource.prlimit(project.web.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        yield project
    project.database.unlink(missing_ok=True)


@pytest.fixture
def connect(project):
    yield lambda: Wire(project.web.url, project.token())
    assert "MemoryError" not in project.web.log.read_text()
    assert status(project.web, "VmHWM") < 250_000


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("query_records", {"model": "scan", "fields": ["text"], "limit": 1000}),
        ("query_records", {"model": "scan", "limit": 1000}),
        ("query_records", {"model": "box", "fields": ["scans__text"]}),
        ("aggregate_records", {"model": "scan", "group_by": ["text"], "limit": 1000}),
        ("query_sql", {"sql": "SELECT text FROM archive_scan"}),
    ],
    ids=["rows", "rows with a property", "a nested list", "groups", "SQL"],
)
@in_loop
async def test_rows_of_a_megabyte_come_as_their_beginnings(connect, tool, arguments):
    with connect() as wire:
        reply = await wire.call(tool, **arguments)
    assert reply.succeeded, reply.body
    assert b"00010001" in reply.body
    assert b"cut at" in reply.body


@pytest.mark.parametrize(
    "change",
    [
        {"op": "delete", "model": "box", "pk": 1},
        {"op": "delete", "model": "box", "pk": 2},
        {"op": "delete", "model": "scan", "filter": {"box": 1}},
        {"op": "update", "model": "scan", "filter": {"box": 1}, "values": {"box": 2}},
    ],
    ids=["a parent of large rows", "a parent of 200,000", "a delete by filter", "an update"],
)
@in_loop
async def test_a_change_to_too_much_is_refused(connect, change):
    with connect() as wire:
        reply = await wire.call("change_records", changes=[change])
    assert b"more than one call may" in reply.body


@in_loop
async def test_a_batch_stops_once_its_replies_are_large(connect):
    with connect() as wire:
        await wire.initialize("2025-03-26")
        reply = await wire.post([message("tools/call", {"name": "large"}) for _ in range(50)])
    assert ["result" in each for each in reply.json] == [True] * 5 + [False] * 45
    assert "Send it again" in reply.json[-1]["error"]["message"]
