"""Races: between threads on SQLite, and between two server processes on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from tests.auth.flows import CALLBACK, CHALLENGE, VERIFIER
from tests.auth.site.project import oauth_project
from tests.live import Project
from tests.services import Postgres

HOST = {"Host": "localhost"}
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}


class Site:
    def __init__(self, http, bases):
        self.http, self.bases = http, bases
        metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        self.client_id = self.post(0, "/mcp/oauth/register", json=metadata).json()["client_id"]
        http.get(f"{bases[0]}/admin/login/")
        self.submit("/admin/login/", username="root", password="root")

    def base(self, process):
        return self.bases[process % len(self.bases)]

    def post(self, process, path, **options):
        return self.http.post(self.base(process) + path, **options)

    def submit(self, path, params=None, **form):
        form["csrfmiddlewaretoken"] = self.http.cookies["csrftoken"]
        return self.post(0, path, params=params, data=form)

    def approve(self):
        asked = {"client_id": self.client_id, "response_type": "code"}
        asked |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        location = self.submit("/mcp/oauth/authorize", asked, allow="write").headers["location"]
        code = dict(parse_qsl(urlsplit(location).query))["code"]
        return {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}

    def token(self, process, form):
        return self.post(process, "/mcp/oauth/token", data=form | {"client_id": self.client_id})

    def at_once(self, form):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda process: self.token(process, form), range(8)))

    def call(self, process, tokens):
        return self.post(process, "/mcp", json=CALL, headers=bearer(tokens)).status_code


def bearer(tokens):
    return {"Authorization": f"Bearer {tokens['access_token']}"}


@pytest.fixture(scope="module", params=[None, pytest.param(Postgres, marks=pytest.mark.services)])
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        url = request.param and stack.enter_context(request.param()).url
        folder = tmp_path_factory.mktemp("oauth")
        project = stack.enter_context(oauth_project(folder, database_url=url))
        http = stack.enter_context(httpx.Client(headers=HOST, timeout=30))
        yield Site(http, [project.serve("uvicorn").base for _ in range(2 if url else 1)])


def test_a_code_used_many_times_at_once_gives_one_token(site):
    for _ in range(3):
        assert sorted(r.status_code for r in site.at_once(site.approve())) == [200] + [400] * 7


def test_many_refreshes_at_once_all_work_and_are_revoked_together(site):
    first = site.token(0, site.approve()).json()
    replies = site.at_once({"grant_type": "refresh_token", "refresh_token": first["refresh_token"]})
    assert [reply.status_code for reply in replies] == [200] * 8
    assert [site.call(1, reply.json()) for reply in replies] == [200] * 8
    form = {"client_id": site.client_id, "token": replies[0].json()["access_token"]}
    site.post(0, "/mcp/oauth/revoke", data=form)
    assert [site.call(1, reply.json()) for reply in replies] == [401] * 8


@pytest.mark.parametrize("how", ["revocation", "a new password"])
def test_a_stream_in_another_process_ends(site, how):
    tokens = site.token(0, site.approve()).json()
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    message = CALL | {"method": "initialize", "params": hello}
    session = site.post(1, "/mcp", json=message, headers=bearer(tokens)).headers["mcp-session-id"]
    headers = bearer(tokens) | {"Mcp-Session-Id": session, "Accept": "text/event-stream"}
    with site.http.stream("GET", f"{site.base(1)}/mcp", headers=headers, timeout=10) as stream:
        assert stream.status_code == 200
        if how == "revocation":
            form = {"client_id": site.client_id, "token": tokens["refresh_token"]}
            site.post(0, "/mcp/oauth/revoke", data=form)
        else:
            form = dict.fromkeys(["old_password", "new_password1", "new_password2"], "root")
            assert site.submit("/admin/password_change/", **form).is_redirect
        assert b"jsonrpc" not in stream.read()  # It times out if the stream stays open.


def imported_by_check(project):
    code = "import sys, django.core.management as m; m.call_command('check'); print(*sys.modules)"
    return set(project.shell(code).split())


def test_checking_imports_nothing_that_can_wait(tmp_path):
    with ThreadPoolExecutor() as pool:
        projects = Project(tmp_path), oauth_project(tmp_path)
        without, with_oauth = pool.map(imported_by_check, projects)
    assert "mcp_app.pages.oauth.discovery" in without
    assert without.isdisjoint({"oauth2_provider", "oauthlib", "jwt", "rest_framework"})
    assert "mcp_app.pages.oauth.urls" in with_oauth
    assert "oauth2_provider.oauth2_validators" not in with_oauth
