"""What installing mcp_app, with a model and 50 tools declared, costs the project around it."""

import statistics
import tempfile

from benchmarks.load import children_cpu_seconds
from benchmarks.report import table
from benchmarks.servers import OURS


def check(variables):
    before = children_cpu_seconds()
    OURS.output("django", "check", variables=variables)
    return (children_cpu_seconds() - before) * 1000


def save(variables):
    return float(OURS.output("benchmarks.host.saves", variables=variables))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        installed = {"BENCH_DATABASE_URL": f"sqlite:///{folder}/db.sqlite3", "BENCH_AUTH": "true"}
        absent = {**installed, "BENCH_APPS": "", "BENCH_URLS": "benchmarks.host.no_urls"}
        for title, measure, repeats, target in (
            ("manage.py check, ms of CPU", check, 21, "under 100"),
            ("save() of an exposed model, µs", save, 2, ""),
        ):
            pairs = [(measure(absent), measure(installed)) for _ in range(repeats)]
            before, after = map(statistics.median, zip(*pairs, strict=True))
            rows.append([title, f"{before:.0f}", f"{after:.0f}", f"{after - before:+.0f}", target])
    print(table(["Cost to the host", "Without", "With", "Added", "Target"], rows))
