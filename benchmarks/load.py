"""Timing one request with wrk."""

import itertools
import resource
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
    wrk_load: float  # The share of its core that wrk used. Near 1, it was the limit.


def median(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(server, headers, body, *, marker, size, seconds, tokens=None):
    """Load the server. Every reply must hold ``marker``, which no error does.

    Without a marker, the replies must come to ``size`` bytes each, where an error is tiny.
    ``tokens`` is a file of them, which the requests take in turn.
    """
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout=60"]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    command += [f"--script={SCRIPT}", server.url, "--", body, marker, str(next(first_ids))]
    command += [tokens] if tokens else []
    before, wrk_before = server.cpu_seconds(), children_cpu_seconds()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    cpu, wrk_cpu = server.cpu_seconds() - before, children_cpu_seconds() - wrk_before
    server.wait_until_idle()
    count, duration, received, p50, p99, failed = map(int, output.splitlines()[-1].split())
    if failed:
        raise WrongAnswer(f"{failed} of {count} timed requests failed.")
    if not marker and received < count * size:
        raise WrongAnswer(f"{count} timed replies came to {received} bytes, not {size} each.")
    if not count:
        raise WrongAnswer(f"No reply came in {seconds} s.")
    return Timing(
        count / duration * 1e6, p50 / 1000, p99 / 1000, cpu / count * 1e6, wrk_cpu / seconds
    )
