"""Through nginx, over TLS and under a path prefix."""

import httpx
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.production.deployment import deployment
from tests.production.wire import LIST_CHANGED, in_loop

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def project():
    with deployment(OAUTH=True, SIGN_IN_RATE_LIMIT="4/minute") as project:
        project.manage("mcp", "disable", "spare")
        for web in [project.run("uvicorn"), project.run("daphne")]:
            web.wait_until_ready()
        yield project


def browser(project, address="127.0.0.1"):
    transport = httpx.HTTPTransport(verify=project.tls, local_address=address)
    return httpx.Client(transport=transport, trust_env=False, timeout=30)


def test_the_documented_settings_pass_our_deployment_checks(project):
    project.manage("check", "--deploy", "--tag", "mcp", "--fail-level", "WARNING")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@in_loop
async def test_the_official_client_needs_no_sticky_session(project, mode):
    headers = {"Authorization": f"Bearer {project.token()}"}
    async with (
        httpx2.AsyncClient(
            headers=headers, verify=project.tls, trust_env=False, timeout=30
        ) as http,
        Client(streamable_http_client(project.url, http_client=http), mode=mode) as client,
    ):
        for text in "abcd":
            result = await client.call_tool("echo", {"text": text})
            assert result.structured_content == {"result": f"root {text}"}


@in_loop
async def test_notifications_are_not_held_back(project):
    with project.connect(project.token()) as wire:
        await wire.listen()
        project.flip_switch()
        assert await wire.next(timeout=10) == LIST_CHANGED


def test_a_client_finds_its_way_to_sign_in(project):
    with browser(project, "127.0.0.2") as http:
        challenge = http.post(project.url, json={}).headers["WWW-Authenticate"]
        resource = http.get(challenge.partition('resource_metadata="')[2].partition('"')[0]).json()
        assert resource["resource"] == project.url
        issuer = httpx.URL(resource["authorization_servers"][0])
        path = f"/.well-known/oauth-authorization-server{issuer.path}".rstrip("/")
        endpoint = http.get(issuer.copy_with(path=path)).json()["token_endpoint"]
        assert endpoint.startswith(project.url.removesuffix("mcp"))
        assert "error" in http.post(endpoint).json()


def test_both_processes_count_one_clients_failures_whatever_address_it_claims(project):
    def guess(address, claimed):
        headers = {"Authorization": "Bearer mcp_wrong", "X-Forwarded-For": claimed}
        with browser(project, address) as http:
            return http.post(project.url, json={}, headers=headers).status_code

    assert [guess("127.0.0.3", f"192.0.2.{n}") for n in range(8)] == [401] * 4 + [429] * 4
    assert guess("127.0.0.4", "127.0.0.3") == 401
