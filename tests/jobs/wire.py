"""A project with jobs on real processes, and a bare client for it."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

import environ
import httpx

from tests.live import Project

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {}}
LEASE = 3  # Only for tests that wait one out: a busy machine can stall for that long.


def project(folder, *, broker=None, database_url=None, settings=None, **keys):
    mcp = {"RATE_LIMIT": "100000/minute", **keys}
    settings = {"MCP": mcp, "CELERY_BROKER_URL": broker, **(settings or {})}
    if database_url:
        settings["DATABASES"] = {"default": (database := environ.Env.db_url_config(database_url))}
        if database_url.startswith("postgres"):  # Celery closes the pool after every task.
            database["OPTIONS"] = {"pool": {"min_size": 1, "max_size": 10}}
    return Project(folder, apps=["tests.jobs.works"], settings=settings)


def start_worker(project, *options):
    quick = ["--without-gossip", "--without-mingle", "--concurrency=2"]
    worker = project.start("celery", "-A", "tests.jobs.works", "worker", *quick, *options)
    until(lambda: "Ready." in worker.log.read_text())
    return worker


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.03)
    return value


class Note:
    """The trace of one job, and the signal that lets it finish."""

    def __init__(self, path):
        self.path = str(path)

    @property
    def events(self):
        return Path(self.path).read_text().split() if Path(self.path).exists() else []

    def wait_for(self, event, times=1):
        until(lambda: self.events.count(event) >= times)

    def release(self):
        Path(f"{self.path}.go").touch()


class Wire:
    """Speaks the stateless revision."""

    meta = {"progressToken": 1}

    def __init__(self, running, token):
        self.url = running.url
        self.http = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=30)

    @contextmanager
    def stream(self, method, capabilities=TASKS, **params):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
            **self.meta,
        }
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
        if name := params.get("name") or params.get("taskId"):
            headers["Mcp-Name"] = name
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        with self.http.stream("POST", self.url, json=body, headers=headers) as response:
            lines = (line.removeprefix("data: ") for line in response.iter_lines())
            yield (json.loads(line) for line in lines if line.startswith("{"))

    def send(self, method, capabilities=TASKS, **params):
        with self.stream(method, capabilities, **params) as messages:
            return list(messages)

    def call(self, tool, /, **arguments):
        """Call as a client that knows no tasks. Return the progress, and the result."""
        *notifications, reply = self.send("tools/call", {}, name=tool, arguments=arguments)
        return [each["params"] for each in notifications], reply["result"]

    def submit(self, tool, **arguments):
        result = self.send("tools/call", name=tool, arguments=arguments)[-1]["result"]
        assert result["resultType"] == "task", result
        return result["taskId"]

    def get(self, task_id):
        return self.send("tasks/get", taskId=task_id)[-1]["result"]

    def cancel(self, task_id):
        assert "result" in self.send("tasks/cancel", taskId=task_id)[-1]

    def settled(self, task_id):
        until(lambda: self.get(task_id)["status"] != "working")
        return self.get(task_id)

    def written(self, note):
        return self.call("written", note=note.path)[1]["structuredContent"]["result"]
