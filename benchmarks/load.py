"""Timing one request with wrk."""

import itertools
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from benchmarks.wire import WrongAnswer
from tests.services import program

CONNECTIONS = 16
SCRIPT = Path(__file__).with_suffix(".lua")

# A session may still be working on the last run's requests, so no id is used twice.
first_ids = itertools.count(10_000_000, 10_000_000)


class Timing(NamedTuple):
    rate: float  # Requests a second.
    p50: float  # Milliseconds.
    p99: float
    cpu: float  # The server's microseconds a request, which other programs disturb far less.


def median(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def run(server, headers, body, *, marker, seconds):
    """Load the server. Every reply must hold ``marker``, which no error does."""
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=60"]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    command += [f"--script={SCRIPT}", server.url, "--", body, marker, str(next(first_ids))]
    cpu_before = server.cpu_seconds()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    cpu = server.cpu_seconds() - cpu_before
    server.wait_until_idle()
    count, duration, p50, p99, failed = map(int, output.splitlines()[-1].split())
    if failed:
        raise WrongAnswer(f"{failed} of {count} timed requests failed.")
    if count < 2 * CONNECTIONS and seconds < 16:  # Too few to give a rate.
        return run(server, headers, body, marker=marker, seconds=seconds * 2)
    return Timing(count / duration * 1e6, p50 / 1000, p99 / 1000, cpu / count * 1e6)
