"""A throw-away project on real servers.

with Project(folder, apps=["tests.protocol.exhibits"]) as project:
    url, token = project.serve("daphne").url, project.token("root")
"""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.services import free_port

ROOT = Path(__file__).parent.parent
GUNICORN = "gunicorn --threads 8 --keep-alive 75 -b 127.0.0.1:{port}"
UVICORN = "uvicorn --log-level warning --timeout-keep-alive 75 --port {port}"
SERVERS = {
    "serve": "django mcp serve --port {port}",
    "daphne": "daphne -v 0 -p {port} tests.live_entry:asgi",
    "uvicorn": f"{UVICORN} tests.live_entry:asgi",
    "gunicorn": f"{GUNICORN} tests.live_entry:wsgi",
    "wrapped": f"{GUNICORN} tests.live_entry:wrapped_wsgi",
}
SET_UP = """
import json
from django.contrib.auth import get_user_model
from django.core.management import call_command
from mcp_app.models import Token

call_command("migrate", run_syncdb=True, verbosity=0)
users = get_user_model().objects
made = [users.create_superuser("root", None, "root"), users.create_user("clerk", None, "clerk")]
print(json.dumps({user.username: Token.objects.issue(user)[1] for user in made}))
"""


@dataclass
class Running:
    process: subprocess.Popen
    port: int
    log: Path

    @property
    def base(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.base}/mcp"

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(3)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Project:
    """Has the users "root", a superuser, and "clerk"; each password is the name.

    ``settings`` must be JSON. For more, write a module that imports tests.live_settings.
    """

    def __init__(
        self, folder, *, apps=(), settings=None, database_url=None, module="tests.live_settings"
    ):
        self.folder = Path(folder)
        self.database = self.folder / "db.sqlite3"
        self.running = []
        self.env = os.environ | {
            "DJANGO_SETTINGS_MODULE": module,
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(folder)]),
            "LIVE_APPS": json.dumps(list(apps)),
            "LIVE_SETTINGS": json.dumps(settings or {}),
            "LIVE_DATABASE_URL": database_url or f"sqlite:///{self.database}",
        }

    def __enter__(self):
        self.tokens = json.loads(self.shell(SET_UP))
        return self

    def __exit__(self, *exception):
        for running in self.running:
            running.process.terminate()
        for running in self.running:
            running.stop()

    def token(self, username="root"):
        return self.tokens[username]

    def manage(self, *arguments):
        command = [sys.executable, "-m", "django", *arguments]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=100)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def shell(self, code):
        return self.manage("shell", "--no-imports", "-c", code)

    def start(self, *arguments, port=0):
        """Run ``python -m`` with these arguments until the project closes."""
        log = self.folder / f"process-{len(self.running)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", *arguments]
            process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        self.running.append(running := Running(process, port, log))
        return running

    def serve(self, server="daphne", port=None):
        port = port or free_port()
        running = self.start(*SERVERS[server].format(port=port).split(), port=port)
        deadline = time.monotonic() + 90
        while running.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return running
            time.sleep(0.05)
        raise RuntimeError(f"{server} did not start:\n{running.log.read_text()}")
