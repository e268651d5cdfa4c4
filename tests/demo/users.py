"""What a user has at hand: a terminal, an MCP client and a browser."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx

from tests.environments import ROOT
from tests.services import free_port

# The developer's own settings must not reach the projects under test.
PRIVATE = {"DJANGO_SETTINGS_MODULE", "PYTHONPATH", "MAKEFLAGS", "VIRTUAL_ENV", "DEBUG"}
PRIVATE |= {"DATABASE_URL", "REDIS_URL", "CELERY_BROKER_URL", "PUBLIC_URL", "SECRET_KEY"}


class Terminal:
    def __init__(self, folder, python=sys.executable, **variables):
        self.python = python
        inherited = {name: value for name, value in os.environ.items() if name not in PRIVATE}
        self.options = {"cwd": folder, "env": inherited | variables, "text": True}
        self.port = free_port()
        self.site = f"http://127.0.0.1:{self.port}"

    @classmethod
    def in_demo(cls, data, **variables):
        """A terminal in the checkout, with the demo's .env and database kept in ``data``."""
        database = f"sqlite:///{data}/db.sqlite3"
        return cls(ROOT, ENV_FILE=str(data / ".env"), DATABASE_URL=database, **variables)

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), capture_output=True, **self.options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def manage(self, *arguments):
        return self.run(self.python, "manage.py", *arguments)

    @contextmanager
    def running(self, *command, **options):
        """Run a program, and give a function that returns what it has printed while it runs."""
        with tempfile.NamedTemporaryFile("a") as log:
            options = self.options | options | {"stdout": log, "stderr": log}
            process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)

            def printed():
                assert process.poll() is None, Path(log.name).read_text()
                return Path(log.name).read_text()

            try:
                yield printed
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                print(Path(log.name).read_text())  # Shown when the test fails.

    @contextmanager
    def serving(self, *command):
        """Run a server, by default `mcp serve`, and give what it printed before it answered."""
        command = command or [self.python, "manage.py", "mcp", "serve", "--port", self.port]
        with self.running(*command) as printed:
            while not self.is_answering():
                printed()
                time.sleep(0.1)
            yield printed()

    def is_answering(self):
        with suppress(httpx.TransportError):
            return httpx.post(f"{self.site}/mcp", timeout=30).status_code == 401


def read_welcome(text):
    return SimpleNamespace(
        text=text,
        tour=re.search(r"\S+/tour/\S+", text)[0],
        token=re.search(r"Token +(\S+)", text)[1],
        password=re.search(r"password (\w+)", text)[1],
    )


class OfficialClient(subprocess.Popen):
    def __init__(self, site, token, python=sys.executable):
        script = Path(__file__).with_name("official_client.py")
        command = [python, script, f"{site}/mcp", token]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.revision = json.loads(self.stdout.readline())["revision"]

    def attempt(self, *command):
        print(json.dumps(command), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def do(self, *command):
        answer = self.attempt(*command)
        assert not is_failure(answer), answer
        return answer

    def read(self, uri):
        return json.loads(self.do("read_resource", uri)["contents"][0]["text"])

    def data(self, tool, **arguments):
        return self.do("call_tool", tool, arguments)["structuredContent"]

    def text(self, tool, **arguments):
        blocks = self.do("call_tool", tool, arguments)["content"]
        return "\n".join(block.get("resource", block).get("text", "") for block in blocks)

    def refusal(self, tool, **arguments):
        answer = self.attempt("call_tool", tool, arguments)
        assert is_failure(answer), answer
        return answer.get("raised") or answer["content"][0]["text"]

    def tools(self):
        return {tool["name"] for tool in self.do("list_tools")["tools"]}


def is_failure(answer):
    return "raised" in answer or answer.get("isError")


@contextmanager
def browser(site, username, password, login="/admin/login/"):
    with httpx.Client(base_url=site, timeout=30) as session:
        session.get(login)
        response = submit(session, login, username=username, password=password)
        assert response.status_code == 302, response.text
        yield session


def submit(session, path, **fields):
    return session.post(path, data={"csrfmiddlewaretoken": session.cookies["csrftoken"], **fields})
