"""What a release stored opens, whole, in this code. The release itself writes it, from git."""

import base64
import hashlib
import io
import subprocess
import tarfile
import time
from contextlib import ExitStack

import httpx
import pytest

from tests.demo.users import Terminal
from tests.environments import ROOT
from tests.management.sites import Site
from tests.services import Postgres

pytestmark = pytest.mark.services

RELEASES = {"0.1.0": "446daca"}

SETTINGS = """
import environ
INSTALLED_APPS += ["notes", "oauth2_provider"]
DATABASES = {"default": environ.Env().db("DATABASE_URL")}
MCP = {"OAUTH": True, "JOB_THREADS": 1, "JOB_WAIT": 0.5, "JOB_LEASE": 2}
LOGIN_URL = "/admin/login/"
"""
FILES = {
    "config/asgi.py": "from mcp_app.asgi import with_mcp\napplication = with_mcp(application)",
    "notes/models.py": """
from django.db import models
class Note(models.Model):
    text = models.CharField(max_length=20)
    class Meta:
        ordering = [models.functions.Lower("text"), "-id"]
""",
    "notes/mcp.py": """
import os, time
from mcp_app import mcp
from notes.models import Note

mcp.model(Note, fields="__all__", operations=["update"], writable_fields=["text"])

@mcp.tool(task=True, read_only=True)
def echo(text: str) -> str:
    while text == "stuck" and os.environ["IS_OLD"]:
        time.sleep(0.1)
    return text

@mcp.tool(read_only=True)
def hidden() -> None: ...
""",
}
FILL = """
import json
from django.contrib.auth.models import User
from django.utils import timezone
from mcp_app.models import Switch, Token
from notes.models import Note

Note.objects.bulk_create(Note(text=text) for text in "badc")
user = User.objects.create_superuser("ann", None, "ann")
Switch.objects.create(server="default", key="tool:hidden", enabled=False)
Switch.objects.create(server="default", key="tool:echo", description="Reworded")
limits = {
    "whole": {},
    "reader": {"read_only": True, "components": ["model:notes.note"]},
    "revoked": {"revoked_at": timezone.now()},
}
print(json.dumps({name: Token.objects.issue(user, **limits[name])[1] for name in limits}))
"""
DUMP = """
import json
from django.apps import apps
models = (apps.get_model("mcp_app", name) for name in "AuditEntry Job Session Switch Token".split())
rows = {model.__name__: list(model.objects.order_by("pk").values()) for model in models}
print(json.dumps(rows, default=str))
"""
VERIFIER = "v" * 64
PAGE = {"model": "notes.note", "order_by": ["text"], "limit": 2}


class Caller:
    def __init__(self, site, token):
        self.url = f"{site}/mcp"
        self.headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}

    def post(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx.post(self.url, json=message, headers=self.headers, timeout=30)

    def tools(self):
        return {tool["name"]: tool for tool in self.post("tools/list").json()["result"]["tools"]}

    def call(self, name, **arguments):
        result = self.post("tools/call", name=name, arguments=arguments).json()["result"]
        return result.get("structuredContent") or result["content"][0]["text"]

    def outcome(self, job):
        deadline = time.monotonic() + 60
        while "job_status" in (answer := self.call("get_job", job_id=job["job_id"])):
            assert time.monotonic() < deadline, answer
        return answer


def sign_in(site):
    """Return a client's id and its OAuth tokens."""
    with httpx.Client(base_url=site) as browser:

        def submit(url, **fields):
            browser.get(url)
            guard = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            return browser.post(url, data=guard | fields)

        back = "https://assistant.example/callback"
        metadata = {"redirect_uris": [back], "token_endpoint_auth_method": "none"}
        client_id = browser.post("/mcp/oauth/register", json=metadata).json()["client_id"]
        digest = hashlib.sha256(VERIFIER.encode()).digest()
        common = {"client_id": client_id, "redirect_uri": back}
        asked = common | {
            "response_type": "code",
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
            "resource": f"{site}/mcp",
        }
        submit("/admin/login/", username="ann", password="ann")
        answer = submit(httpx.URL("/mcp/oauth/authorize", params=asked), allow="read")
        code = httpx.URL(answer.headers["Location"]).params["code"]
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
        return client_id, browser.post("/mcp/oauth/token", data=common | grant).json()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    with ExitStack() as stack:
        is_sqlite = request.param == "sqlite"
        yield f"sqlite:///{tmp_path}/db" if is_sqlite else stack.enter_context(Postgres()).url


@pytest.mark.parametrize("release", RELEASES)
def test_tokens_switches_jobs_sessions_cursors_and_the_log_survive(release, database, tmp_path):
    archive = subprocess.check_output(["git", "archive", RELEASES[release], "mcp_app"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path / "release", filter="data")
    urls = 'urlpatterns += [path("", include("mcp_app.urls"))]'
    (folder := tmp_path / "site").mkdir()
    site = Site(folder, SETTINGS, urls=urls, files=FILES)
    site.env |= {"DATABASE_URL": database, "PYTHONPATH": str(tmp_path / "release"), "IS_OLD": "1"}
    terminal = Terminal(folder)
    terminal.options["env"] = site.env
    site.manage("migrate", "--run-syncdb")
    tokens = site.evaluate(FILL)
    whole, reader, revoked, in_session = (
        Caller(terminal.site, tokens[name]) for name in (*tokens, "whole")
    )

    with terminal.serving():
        assert "query_sql" not in whole.tools()
        whole.call("update_record", model="notes.note", pk=4, values={"text": "cc"})
        cursor = reader.call("query_records", **PAGE)["next_cursor"]
        by_default = reader.call("query_records", model="notes.note", limit=1)["next_cursor"]
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a"}}
        session = in_session.post("initialize", **hello).headers["Mcp-Session-Id"]
        in_session.headers["Mcp-Session-Id"] = session
        client_id, grant = sign_in(terminal.site)
        whole.call("echo", text="done")
        running, queued = whole.call("echo", text="stuck"), whole.call("echo", text="queued")
    before = site.evaluate(DUMP)
    (done,) = ({"job_id": job["id"]} for job in before["Job"] if job["state"] == "succeeded")

    site.env |= {"PYTHONPATH": str(ROOT), "IS_OLD": ""}
    site.manage("migrate")

    for model, rows in site.evaluate(DUMP).items():
        assert before[model]
        kept = [{name: row[name] for name in before[model][0]} for row in rows]
        assert kept == before[model]
    with terminal.serving():
        tools = whole.tools()
        assert tools["echo"]["description"] == "Reworded" and "hidden" not in tools
        assert {"echo", "update_record"}.isdisjoint(reader.tools())
        assert revoked.post("tools/list").status_code == 401
        assert in_session.post("ping").json()["result"] == {}
        rest = reader.call("query_records", **PAGE, cursor=cursor)["rows"]
        assert rest == [{"id": 4, "text": "cc"}, {"id": 3, "text": "d"}]
        for pk in 3, 2, 1:  # In the order that it began in.
            page = reader.call("query_records", model="notes.note", limit=1, cursor=by_default)
            by_default = page["next_cursor"]
            assert page["rows"][0]["id"] == pk
        assert whole.outcome(done) == {"result": "done"}
        assert whole.outcome(queued) == {"result": "queued"}
        assert "worker stopped" in whole.outcome(running)
        refresh = {"grant_type": "refresh_token", "refresh_token": grant["refresh_token"]}
        assert "query_records" in Caller(terminal.site, grant["access_token"]).tools()
        renewed = httpx.post(
            f"{terminal.site}/mcp/oauth/token", data=refresh | {"client_id": client_id}
        )
        tools = Caller(terminal.site, renewed.json()["access_token"]).tools()
        assert "query_records" in tools and "update_record" not in tools
