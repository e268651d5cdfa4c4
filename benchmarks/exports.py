"""Time and memory of an export, small and large."""

import re
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from benchmarks.host.sample import COUNT
from benchmarks.report import table
from benchmarks.servers import OURS, OURS_WRAPPING_WSGI, Server
from benchmarks.wire import Connection, expect

ROWS = 1_000_000
COLUMNS = "reference, customer, status, quantity, total, placed_at, archived, team"
MULTIPLY = f"""
WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {ROWS // COUNT})
INSERT INTO host_order ({COLUMNS}) SELECT {COLUMNS} FROM copies, host_order
"""
RUNS = [
    (OURS, "query_records", "csv", ROWS // 10),
    (OURS, "query_records", "csv", ROWS),
    (OURS_WRAPPING_WSGI, "query_sql", "csv", ROWS),
    (OURS, "query_records", "xlsx", ROWS),
]


def peak_megabytes(pid):
    own = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return max([own, *map(peak_megabytes, children)])


def export(connection, tool, form, rows):
    arguments = {"model": "host.order", "filter": {"id__lte": rows}}
    if tool == "query_sql":
        arguments = {"sql": f"SELECT * FROM host_order WHERE id <= {rows}"}
    result, _ = connection.ask(
        "tools/call", {"name": tool, "arguments": arguments | {"export": form}}
    )
    size = lines = 0
    with httpx.stream("GET", result["structuredContent"]["url"], timeout=600) as response:
        for chunk in response.raise_for_status().iter_bytes():
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
    if form == "csv":
        expect(lines, rows + 1)
    return size


def measure(contestant, tool, form, rows, variables, token):
    server = Server(contestant, variables)
    try:
        server.wait_until_ready()
        with Connection(server.url, token=token) as connection:
            export(connection, tool, form, 10)
            before, started = peak_megabytes(server.process.pid), time.monotonic()
            size = export(connection, tool, form, rows)
        seconds, growth = time.monotonic() - started, peak_megabytes(server.process.pid) - before
    finally:
        server.stop()
    title = f"{rows:,} rows, {tool}, {form}, {contestant.web_server.split()[0]}"
    return [title, f"{size / 1e6:.0f}", f"{seconds:.1f}", f"{growth:.0f}"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        variables = {"BENCH_DATABASE_URL": f"sqlite:///{folder}/db.sqlite3", "BENCH_AUTH": "true"}
        token = OURS.output("benchmarks.host.prepare", variables=variables)
        with closing(sqlite3.connect(f"{folder}/db.sqlite3", isolation_level=None)) as database:
            database.execute(MULTIPLY)
        rows = [measure(*run, variables, token) for run in RUNS]
    print(table(["Export", "File, MB", "Seconds", "Peak memory grows, MB"], rows))
