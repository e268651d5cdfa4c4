"""Each interface at its usual size and at ten times that, which should cost at most 10x."""

import json
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property

from benchmarks.report import table
from benchmarks.servers import OURS, Server
from benchmarks.wide.cases import CASES
from benchmarks.wire import CLIENT, Connection, WrongAnswer

REPEATS = 7
HELLO = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": CLIENT}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


class Site(ExitStack):
    """The project of benchmarks/wide on uvicorn, with its tables and tools at one scale."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def start(self):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        self.variables = {
            "BENCH_APPS": "mcp_app,benchmarks.wide",
            "BENCH_AUTH": "true",
            "BENCH_DATABASE_URL": f"sqlite:///{folder}/db.sqlite3",
            "BENCH_TOOLS": str(50 * self.scale),
            "BENCH_URLS": "benchmarks.wide.urls",
        }
        prepared = OURS.output("benchmarks.wide.prepare", str(self.scale), variables=self.variables)
        token, session = prepared.split()
        server = Server(OURS, self.variables)
        self.callback(server.stop)
        server.wait_until_ready()
        self.root = server.url.removesuffix("/mcp")
        self.http = self.enter_context(
            Connection(server.url, token=token, capabilities={"elicitation": {}})
        )
        self.cookie = {"Cookie": f"sessionid={session}"}

    def result(self, method, **params):
        return self.http.ask(method, params)[0]

    def data(self, tool, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)["structuredContent"]

    def text(self, tool, **arguments):
        block = self.result("tools/call", name=tool, arguments=arguments)["content"][-1]
        return block.get("resource", block)["text"]

    def page(self, path):
        return self.http.get(self.root + path, headers=self.cookie).text

    @cached_property
    def stdio(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = ["django", "mcp", "stdio", "--user", "root"]
        process = self.enter_context(OURS.spawn(*command, variables=self.variables, **pipes))
        self.callback(process.stdin.close)

        def exchange(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            return process.stdout.readline()

        exchange(INITIALIZE)
        return exchange

    @cached_property
    def old_sse(self):
        headers = {"Authorization": self.http.sent_headers["Authorization"]}
        stream = self.enter_context(
            self.http.stream("GET", f"{self.http.url}/sse", headers=headers)
        )
        events = (line[5:].strip() for line in stream.iter_lines() if line.startswith("data:"))
        endpoint = self.root + next(events)

        def exchange(message):
            self.http.post(endpoint, json=message, headers=headers).raise_for_status()
            return next(events)

        exchange(INITIALIZE)
        return exchange


def milliseconds(function, site, size):
    """The median time as the client sees it, after one call that warms everything up."""
    times = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        function(site, size)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1000


def main():
    rows, failures = [], []
    with Site(1) as usual, Site(10) as large:
        usual.start()
        large.start()
        for title, (size, function) in CASES.items():
            try:
                one, ten = (milliseconds(function, s, size * s.scale) for s in (usual, large))
            except WrongAnswer as error:
                failures.append(f"{title}: {error}")
            else:
                rows.append([title, f"{size:,}", f"{one:.1f}", f"{ten:.1f}", f"{ten / one:.1f}x"])
    print(table(["Interface", "Usual size", "ms", "ms at 10x the size", "Growth"], rows))
    if failures:
        raise SystemExit("\n".join(failures))
