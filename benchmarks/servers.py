"""Starting us and the peers, each pinned to the same core."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from tests.environments import ROOT, environment
from tests.services import free_port

UVICORN = "uvicorn --port {port} --log-level error --no-access-log --no-proxy-headers"
DAPHNE = "daphne --port {port} --verbosity 0"
# On one core, more threads only make granian slower.
GRANIAN = "granian --port {port} --log-level error --interface wsgi --blocking-threads 1 --no-ws"
SECRET_KEY = secrets.token_hex()


@cache
def peers_python():
    shared = [f"{name}=={version(name)}" for name in ("django", "granian", "uvicorn")]
    peers = ["django-mcpz>=1.2,<2", "mcp>=2.4,<3", "fastmcp>=4.2,<5"]
    support = ["django-environ", "psycopg[binary]", "uvicorn[standard]"]
    return environment("benchmark-peers", *peers, *shared, *support)


@dataclass(frozen=True, eq=False)
class Contestant:
    name: str
    web_server: str
    application: str
    variables: dict = field(default_factory=dict)
    is_peer: bool = False

    def __str__(self):
        return f"{self.name} on {self.web_server.split()[0]}"

    def spawn(self, *arguments, variables, **options):
        """Run a module in this contestant's environment."""
        python = peers_python() if self.is_peer else sys.executable
        variables = {
            "DJANGO_SETTINGS_MODULE": "benchmarks.host.settings",
            "BENCH_SECRET_KEY": SECRET_KEY,
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "FASTMCP_LOG_LEVEL": "ERROR",
            "PYTHONDONTWRITEBYTECODE": "",  # Or start-up times would include compiling.
            **self.variables,
            **variables,
        }
        return subprocess.Popen(
            [python, "-m", *arguments], cwd=ROOT, env=os.environ | variables, text=True, **options
        )

    def output(self, *arguments, variables):
        process = self.spawn(*arguments, variables=variables, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return output.strip()


OUR_APP = {"BENCH_APPS": "mcp_app"}
OURS = Contestant("mcp_app", UVICORN, "benchmarks.host.asgi", OUR_APP)
OURS_ON_DAPHNE = Contestant("mcp_app", DAPHNE, "benchmarks.host.asgi", OUR_APP)
OURS_ON_WSGI = Contestant("mcp_app", GRANIAN, "benchmarks.host.wsgi", OUR_APP)
OURS_WRAPPING_WSGI = Contestant("mcp_app", GRANIAN, "benchmarks.host.wrapped_wsgi", OUR_APP)
BARE = Contestant("bare ASGI", DAPHNE, "benchmarks.peers.bare")
MCPZ_APP = {"BENCH_APPS": "django_mcpz.bearer_tokens", "BENCH_URLS": "benchmarks.peers.mcpz"}
MCPZ = Contestant("django-mcpz", GRANIAN, "benchmarks.host.wsgi", MCPZ_APP, is_peer=True)
SDK = Contestant("official SDK", UVICORN, "benchmarks.peers.sdk", is_peer=True)
FASTMCP = Contestant("FastMCP", UVICORN, "benchmarks.peers.fast", is_peer=True)


class Server:
    def __init__(self, contestant, variables):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed by stop)
        self.process = contestant.spawn(
            *contestant.web_server.format(port=self.port).split(),
            f"{contestant.application}:application",
            variables=variables,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores()[:1]),
        )

    def wait_until_ready(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        self.log.seek(0)
        raise RuntimeError(f"{self.process.args} did not start:\n{self.log.read()}")

    def wait_until_idle(self):
        """Let it finish abandoned requests, so that they do not slow whoever is timed next."""
        for _ in range(600):
            before = self.cpu_seconds()
            time.sleep(0.05)
            if self.cpu_seconds() == before:
                return

    def cpu_seconds(self):
        return cpu_ticks(self.process.pid) / os.sysconf("SC_CLK_TCK")

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.log.close()


def cpu_ticks(pid):
    """User and system time of a process and its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(fields[11]) + int(fields[12]) + sum(map(cpu_ticks, children))


@cache
def cores():
    """The first is for the servers, and the last for the load."""
    return sorted(os.sched_getaffinity(0))


@contextmanager
def on_the_other_core():
    """Keep this process and what it starts, such as wrk and PostgreSQL, off the servers' core."""
    os.sched_setaffinity(0, cores()[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores())
