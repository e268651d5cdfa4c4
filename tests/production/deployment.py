"""The configuration in docs/deployment.md, read from that page and run on loopback."""

import argparse
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.live import ROOT, Running
from tests.production.hosts import APPS, Ledger
from tests.production.wire import Wire
from tests.services import Postgres, Redis, Service, free_port

PAGE = (ROOT / "docs" / "deployment.md").read_text()
LAYERS = {
    "pubsub": "channels_redis.pubsub.RedisPubSubChannelLayer",
    "core": "channels_redis.core.RedisChannelLayer",
}
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    {temporary_folders}
    {site}
}}
"""


def block(start):
    """Return the page's first code block that starts so."""
    return next(b for b in re.findall(r"```\w+\n(.*?)```", PAGE, re.S) if b.startswith(start))


def command(program):
    return re.search(rf"^{program} .*mysite.*$", PAGE, re.M)[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Nginx(Service):
    def __init__(self, upstream_ports):
        super().__init__()
        self.upstream_ports = upstream_ports

    def create(self):
        options = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
            "-addext subjectAltName=IP:127.0.0.1 -out example.com.crt -keyout example.com.key"
        )
        self.run("openssl", *options.split())
        self.certificate = self.folder / "example.com.crt"
        site = block("upstream").replace("/etc/ssl", str(self.folder))
        site = site.replace("listen 443", f"listen 127.0.0.1:{self.port}")
        for documented, port in self.upstream_ports.items():
            site = site.replace(f":{documented} ", f":{port} ")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(NGINX.format(site=site, temporary_folders=folders))

    def command(self):
        return ["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def is_ready(self):
        return is_listening(self.port)


class Deployment(Ledger):
    """``keys`` are added to ``MCP``."""

    def __init__(self, folder, postgres, redis, nginx, layer, keys):
        super().__init__(folder, database_url=postgres.url, module="mysite.settings")
        self.postgres, self.redis, self.nginx = postgres, redis, nginx
        self.env |= {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url}
        if keys.get("OAUTH"):
            self.env["LIVE_APPS"] = json.dumps([*APPS, "oauth2_provider"])
            self.env["LIVE_SETTINGS"] = json.dumps({"LOGIN_URL": "admin:login"})
        self.url = f"https://127.0.0.1:{nginx.port}/shop/mcp"
        self.tls = ssl.create_default_context(cafile=nginx.certificate)
        settings = block("# settings.py").replace(LAYERS["pubsub"], LAYERS[layer])
        settings = settings.replace("https://example.com/shop/mcp", self.url)
        settings = settings.replace("example.com", "127.0.0.1")
        package = self.folder / "mysite"
        package.mkdir()
        for name in ("asgi.py", "celery.py", "__init__.py"):
            (package / name).write_text(block(f"# {name}"))
        (package / "settings.py").write_text(
            f"from tests.live_settings import *\n{settings}\nMCP |= {keys!r}\n"
            + block("# settings.py, for logging")
        )

    def run(self, program):
        """Start "uvicorn", "daphne" or "celery" by the page's command, in a process group."""
        arguments, port = command(program).split(), 0
        if "--port" in arguments:
            place = arguments.index("--port") + 1
            port = self.nginx.upstream_ports[arguments[place]]
            arguments[place] = str(port)
        log = self.folder / f"{program}-{len(self.running)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                env=self.env,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self.running.append(running := Group(process, port, log))
        return running

    def connect(self, token):
        return Wire(self.url, token, tls=self.tls)

    def connect_directly(self, web, token):
        """Speak to one web process, as nginx does."""
        return Wire(f"{web.base}/shop/mcp", token, headers={"X-Forwarded-Proto": "https"})

    def __exit__(self, *exception):
        for running in self.running:
            running.kill()


class Group(Running):
    def kill(self):
        if self.process.returncode is None:  # A worker's children die with it, as on a power cut.
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_until_ready(self):
        deadline = time.monotonic() + 90
        while not (is_listening(self.port) if self.port else "celery@" in self.log.read_text()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)
        return self


@contextmanager
def deployment(layer="pubsub", **keys):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="mcp-deployment-")))
        nginx = Nginx({"8001": free_port(), "8002": free_port()})
        services = [stack.enter_context(service) for service in (Postgres(), Redis(), nginx)]
        project = stack.enter_context(Deployment(folder, *services, layer, keys))
        try:
            yield project
        except Exception:
            for running in project.running:
                print(f"--- {running.log.name}\n{running.log.read_text()[-1500:]}", file=sys.stderr)
            raise


def run_script(scenario, **defaults):
    """Run a scenario with options from the command line, and print its figures."""
    parser = argparse.ArgumentParser(description=sys.modules[scenario.__module__].__doc__)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the services are removed.
    figures = scenario(**vars(parser.parse_args()))
    for name, figure in (figures | {"load average": os.getloadavg()[0]}).items():
        print(f"{name}: {round(figure, 2) if isinstance(figure, float) else figure}")
    return figures
