import pytest
from django.http import JsonResponse
from django.urls import path, re_path

from tests.auth.flows import SITE, Flow, call, http, said

RESOURCE = "/.well-known/oauth-protected-resource"
SERVER = "/.well-known/oauth-authorization-server"


def test_the_challenge_says_where_to_sign_in_and_for_what(oauth):
    where = f'resource_metadata="{SITE}{RESOURCE}/mcp", scope="mcp:read mcp:write"'
    assert call(None).status_code == 401
    assert call(None)["WWW-Authenticate"] == f"Bearer {where}"
    assert call("wrong")["WWW-Authenticate"] == f'Bearer error="invalid_token", {where}'


def test_nothing_is_offered_until_oauth_is_turned_on(route):
    route()
    assert call(None)["WWW-Authenticate"] == "Bearer"
    for address in (RESOURCE, f"{RESOURCE}/mcp", SERVER, "/mcp/oauth/register"):
        assert http().get(address).status_code == 404


@pytest.mark.parametrize("suffix", ["", "/", "/mcp", "/mcp/"])
def test_the_resource_is_described_with_and_without_its_path(oauth, suffix):
    document = http().get(RESOURCE + suffix).json()
    assert document["resource"] == f"{SITE}/mcp"
    assert document["authorization_servers"] == [f"{SITE}/mcp/oauth"]


def test_a_further_server_is_described_as_itself(oauth):
    assert f"{RESOURCE}/mcp/staff" in call(None, path="/mcp/staff")["WWW-Authenticate"]
    assert http().get(f"{RESOURCE}/mcp/staff").json()["resource"] == f"{SITE}/mcp/staff"
    assert http().get(f"{RESOURCE}/elsewhere").status_code == 404


@pytest.mark.parametrize(
    "address",
    [
        *(SERVER + suffix for suffix in ("", "/", "/mcp", "/mcp/oauth", "/mcp/oauth/")),
        "/.well-known/openid-configuration/mcp/oauth",
        "/mcp/oauth/.well-known/openid-configuration",
    ],
)
def test_the_authorization_server_is_described_wherever_clients_look(oauth, address):
    document = http().get(address).json()
    assert document["issuer"] == f"{SITE}/mcp/oauth"
    assert document["code_challenge_methods_supported"] == ["S256"]
    assert document["grant_types_supported"] == ["authorization_code", "refresh_token"]
    assert "none" in document["token_endpoint_auth_methods_supported"]


@pytest.mark.parametrize("slash", ["", "/"])
@pytest.mark.parametrize("name", ["register", "token", "revoke"])
def test_endpoints_answer_either_spelling_and_any_origin(oauth, name, slash):
    address = f"/mcp/oauth/{name}{slash}"
    preflight = http().options(address, headers={"origin": "https://assistant.example"})
    assert (preflight.status_code, preflight["Access-Control-Allow-Origin"]) == (204, "*")
    assert http().post(address).status_code == 400
    assert http().get(address).status_code == 405


def test_the_public_url_is_named_under_a_prefix(oauth, configure, user):
    configure(PUBLIC_URL="https://shop.example/erp/mcp")
    for suffix in ("/mcp", "/erp/mcp"):
        assert http().get(RESOURCE + suffix).json()["resource"] == "https://shop.example/erp/mcp"
    document = http().get(f"{SERVER}/erp/mcp/oauth").json()
    assert document["token_endpoint"] == "https://shop.example/erp/mcp/oauth/token"
    tokens = Flow(user).sign_in(resource="https://shop.example/erp/mcp")
    assert said(call(tokens["access_token"])) == "clerk"


def test_a_site_that_requires_login_everywhere_can_still_be_discovered(oauth, settings, user):
    required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, required]
    assert http().get(RESOURCE).status_code == http().get(SERVER).status_code == 200
    assert said(call(Flow(user).sign_in()["access_token"])) == "clerk"


def test_the_hosts_own_documents_keep_their_addresses(oauth, route):
    def own(request):
        return JsonResponse({"own": True})

    route(after=[path(RESOURCE[1:], own), path(SERVER[1:], own)])
    assert http().get(RESOURCE).json() == http().get(SERVER).json() == {"own": True}
    assert "resource" in http().get(f"{RESOURCE}/mcp").json()
    route(after=[re_path("", own)])
    assert "resource" in http().get(RESOURCE).json()


def test_a_public_site_signs_nobody_in_over_plain_http(flow, configure, settings):
    configure(PUBLIC_URL="http://shop.example")
    for response in (http().get(SERVER), flow.ask(resource=None), flow.redeem("code")):
        assert response.status_code == 403
        assert "PUBLIC_URL" in response.text
    settings.DEBUG = True
    assert http().get(SERVER).status_code == 200


def test_a_host_may_have_the_name_of_the_path(oauth, configure):
    configure(PUBLIC_URL="https://mcp")
    assert http().get(RESOURCE).json()["resource"] == "https://mcp/mcp"
