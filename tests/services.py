"""Throw-away PostgreSQL, MariaDB and Redis servers on free loopback ports.

    with Redis() as redis:
        connect(redis.url)
        redis.kill()
        redis.start()  # The same port and data.

``python -m tests.services postgres -- pytest tests/orm`` runs a command with the server's
address in ``$TEST_DATABASE_URL`` (``$TEST_REDIS_URL`` for Redis).
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    """Find a server's program, also in the folders that Debian keeps off the PATH."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, postgres)])
    if found := shutil.which(name, path=path):
        return found
    raise RuntimeError(f"{name} is not installed. `.ci/packages` lists the Debian packages.")


class Service:
    """A server with its own folder. Entering starts it; leaving removes every trace."""

    variable = "TEST_DATABASE_URL"
    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, *options):
        """``options`` are added to the server's command line."""
        self.options = options
        self.port = free_port()
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"mcp-{type(self).__name__.lower()}-"))
        # Database servers refuse to run as root.
        self.account = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self.account:
            shutil.chown(self.folder, **self.account)
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def create(self):
        """Lay out the data folder."""

    def run(self, name, *arguments, check=True):
        done = subprocess.run(
            [program(name), *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **self.account,
        )
        if check and done.returncode:
            raise RuntimeError(f"{name} failed:\n{done.stdout}{done.stderr}")
        return done

    def start(self, timeout=60):
        """Start the server, and return once it answers."""
        log = self.folder / "server.log"
        name, *arguments = self.command()
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [program(name), *map(str, arguments), *self.options],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self.account,
            )
        deadline = time.monotonic() + timeout
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def stop(self):
        """Shut down cleanly, keeping the data."""
        self.end(self.stop_signal)

    def kill(self):
        """End it as a crash would, keeping the data."""
        self.end(self.kill_signal)

    def restart(self):
        self.stop()
        self.start()

    def end(self, how):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)
            self.process = None


class Postgres(Service):
    stop_signal = signal.SIGINT
    # Takes the backends down too, with no checkpoint, so the next start is a crash recovery.
    kill_signal = signal.SIGQUIT

    @property
    def url(self):
        return f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def create(self):
        options = "--username=postgres --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync"
        self.run("initdb", "data", *options.split())

    def command(self):
        options = "-D data -h 127.0.0.1 -F --unix_socket_directories= --max_connections=300"
        return ["postgres", "-p", self.port, *options.split()]

    def is_ready(self):
        return not self.run("pg_isready", "--dbname", self.url, check=False).returncode

    def create_database(self, name):
        """Add an empty database, and return its URL."""
        self.run("createdb", "--maintenance-db", self.url, name)
        return f"{self.url.rpartition('/')[0]}/{name}"


class MariaDB(Service):
    @property
    def url(self):
        return f"mysql://root@127.0.0.1:{self.port}/mcp"

    def create(self):
        options = "--auth-root-authentication-method=normal --skip-test-db"
        self.run("mariadb-install-db", *self.storage(), *options.split())
        # Django's time zone conversions need the named zones.
        zones = self.run("mariadb-tzinfo-to-sql", "/usr/share/zoneinfo").stdout
        (self.folder / "setup.sql").write_text(f"CREATE DATABASE mcp; USE mysql;\n{zones}")
        self.start()
        self.client("SOURCE setup.sql")
        self.stop()

    def storage(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=16M"]

    def command(self):
        return [
            "mariadbd",
            *self.storage(),
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--bind-address=127.0.0.1",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=2",
        ]

    def client(self, sql, check=True):
        options = f"--no-defaults --host=127.0.0.1 --port={self.port} --user=root"
        return self.run("mariadb", *options.split(), "--execute", sql, check=check)

    def is_ready(self):
        return not self.client("SELECT 1", check=False).returncode


class Redis(Service):
    """Forgets everything when it ends, unless given ``"--appendonly", "yes"``."""

    variable = "TEST_REDIS_URL"

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--port", self.port, "--bind", "127.0.0.1", "--save", ""]

    def is_ready(self):
        return "PONG" in self.run("redis-cli", "-p", self.port, "ping", check=False).stdout


SERVICES = {"postgres": Postgres, "mariadb": MariaDB, "redis": Redis}


def main():
    parser = argparse.ArgumentParser(description="Run a command beside a throw-away server.")
    parser.add_argument("service", choices=SERVICES)
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the server is removed.
    with SERVICES[arguments.service]() as service:
        return subprocess.call(arguments.command, env={**os.environ, service.variable: service.url})


if __name__ == "__main__":
    sys.exit(main())
