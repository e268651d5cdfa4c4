"""Jobs beside FastMCP's tasks on the same Redis: the time to a result, the rate, and progress."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks.wire import Connection, expect
from tests.environments import environment
from tests.jobs.wire import TASKS, start_worker, until
from tests.live import Project
from tests.services import Redis, free_port

TIMED, BURST, SENDERS, REPORTS = 30, 200, 8, 20
# A coarser poll for one job would measure its own pause.
POLL, BURST_POLL, BURSTS = 0.001, 0.05, 3
# With a limit on prefetching, Celery's pool of threads stalls for a second whenever it is reached.
THREADS = ["--pool=threads", "--concurrency=8", "--prefetch-multiplier=0"]
PEER = """
import sys, uvicorn
from fastmcp import FastMCP
from fastmcp_tasks import TasksExtension

server = FastMCP("peer")
server.add_extension(TasksExtension(url=sys.argv[2]))

@server.tool(task=True)
async def count(to: int) -> int:
    return to

application = server.http_app(stateless_http=True, json_response=True)
uvicorn.run(application, port=int(sys.argv[1]), log_level="error")
"""


@contextmanager
def ours(broker, *worker_options):
    """Anonymous and unaudited, as the peer is. Yields the URL, and the processes that serve it."""
    with tempfile.TemporaryDirectory() as folder:
        database = {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": f"{folder}/db.sqlite3",
            "CONN_MAX_AGE": None,
            "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"},
        }
        mcp = {"ALLOW_ANONYMOUS": True, "AUDIT": False, "RATE_LIMIT": None}
        settings = {
            "MCP": mcp | {"MAX_JOBS_PER_USER": BURST},
            "DATABASES": {"default": database},
            "CELERY_BROKER_URL": broker,
            "CELERY_DB_REUSE_MAX": 1000,  # Or Celery closes the connection after every job.
        }
        with Project(folder, apps=["tests.jobs.works"], settings=settings) as project:
            web = project.serve("uvicorn")
            if broker:
                start_worker(project, *worker_options)
            yield web.url, [running.process.pid for running in project.running]


@contextmanager
def fastmcp(broker):
    python = environment("benchmark-tasks", "fastmcp[tasks]>=4.2,<5", "uvicorn[standard]")
    port = free_port()
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "ERROR"}
    process = subprocess.Popen([python, "-c", PEER, str(port), broker], env=os.environ | quiet)
    try:
        until(lambda: is_listening(port), 120)
        yield f"http://127.0.0.1:{port}/mcp", [process.pid]
    finally:
        process.kill()
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Caller:
    """On ``http.client``, which leaves most of the machine to the server."""

    def __init__(self, url):
        self.encode = Connection(url, capabilities=TASKS).__enter__().encode
        self.http = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)

    def send(self, method, **params):
        headers, body = self.encode(method, params)
        self.http.request("POST", "/mcp", body.encode(), headers)
        reply = json.load(self.http.getresponse())
        expect(reply.get("error"), None)
        return reply["result"]

    def submit(self):
        return self.send("tools/call", name="count", arguments={"to": 0})["taskId"]

    def collect(self, task_id, pause=POLL):
        while (task := self.send("tasks/get", taskId=task_id))["status"] == "working":
            time.sleep(pause)
        expect(task["result"]["structuredContent"], {"result": 0})

    def time_one(self):
        time.sleep(0.03)
        started = time.perf_counter()
        self.collect(self.submit())
        return time.perf_counter() - started

    def run_many(self):
        for task_id in [self.submit() for _ in range(BURST // SENDERS)]:
            self.collect(task_id, BURST_POLL)


def progress_delays(url):
    """Each report says when it was made."""
    with Connection(url) as connection:
        params = {"name": "count", "arguments": {"to": REPORTS, "pause": 0.07}}
        headers, body = connection.encode("tools/call", params | {"_meta": {"progressToken": 1}})
        with connection.stream("POST", url, headers=headers, content=body) as response:
            return [
                time.time() - float(json.loads(line[5:])["params"]["message"].split()[-1])
                for line in response.iter_lines()
                if "notifications/progress" in line
            ]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(cpu_seconds, children))


def burst(callers, pids):
    """Return the seconds that it took, and those of CPU."""
    started, cpu = time.perf_counter(), sum(map(cpu_seconds, pids))
    with ThreadPoolExecutor(SENDERS) as threads:
        list(threads.map(Caller.run_many, callers))
    return time.perf_counter() - started, sum(map(cpu_seconds, pids)) - cpu


def measure(name, url, pids):
    callers = [Caller(url) for _ in range(SENDERS)]
    latency = median([callers[0].time_one() for _ in range(TIMED + 5)][5:])
    seconds, cpu = map(median, zip(*(burst(callers, pids) for _ in range(BURSTS)), strict=True))
    line = (
        f"{name:<32}{1000 * latency:>10.1f} ms{BURST / seconds:>9.0f}{1000 * cpu / BURST:>9.1f} ms"
    )
    if name.startswith("mcp_app"):  # FastMCP streams no progress from a task.
        delays = progress_delays(url)
        line += f"{1000 * median(delays):>9.0f} ms, at worst {1000 * max(delays):.0f}"
    print(line, flush=True)


def main():
    print(f"{'Server':<32}{'to a result':>13}{'jobs/s':>9}{'CPU a job':>12}{'progress':>12}")
    with Redis() as redis:
        for name, contestant in {
            "mcp_app, no broker": ours(None),
            "mcp_app, Redis, threads pool": ours(redis.url, *THREADS),
            "mcp_app, Redis, prefork pool": ours(redis.url),
            "FastMCP, Redis": fastmcp(redis.url),
        }.items():
            with contestant as (url, pids):
                measure(name, url, [*pids, redis.process.pid])
