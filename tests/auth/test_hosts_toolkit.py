"""A project that already has an authorization server keeps it as it was."""

import pytest
from django.http import HttpResponse
from django.urls import include, path
from oauth2_provider.models import Application, Grant
from oauth2_provider.views.generic import ClientProtectedResourceView, ProtectedResourceView

from mcp_app import auth
from tests.auth.flows import (
    CALLBACK,
    SITE,
    VERIFIER,
    Flow,
    call,
    http,
    post_form,
    register,
    returned,
    said,
)


class ForUsers(ProtectedResourceView):
    def get(self, request):
        return HttpResponse()


class ForClients(ClientProtectedResourceView):
    def get(self, request):
        return HttpResponse()


@pytest.fixture
def hosts(oauth, route, user):
    """A flow for a client that the host made, and trusts."""
    toolkit = path("", include("oauth2_provider.urls"))
    route(after=[toolkit, path("api", ForUsers.as_view()), path("b2b", ForClients.as_view())])
    client = Application.objects.create(
        client_type="public",
        authorization_grant_type="authorization-code",
        redirect_uris=CALLBACK,
        skip_authorization=True,
    )
    return Flow(user, client.client_id)


def hosts_code(flow, resource=None):
    return returned(flow.ask(path="/authorize/", scope="read", resource=resource))["code"]


def hosts_tokens(flow, resource=None):
    form = {"redirect_uri": CALLBACK, "code_verifier": VERIFIER, "client_id": flow.client_id}
    code = hosts_code(flow, resource)
    return post_form("/token/", grant_type="authorization_code", code=code, **form).json()


def api(token):
    return http().get("/api", headers={"authorization": f"Bearer {token}"}).status_code


def test_the_hosts_server_is_unchanged(hosts):
    assert api(hosts_tokens(hosts)["access_token"]) == 200
    document = http().get("/.well-known/oauth-authorization-server").json()
    assert (document["issuer"], document["scopes_supported"]) == (SITE, ["read", "write"])
    assert http().post("/register/", {}, "application/json").status_code == 404
    ours = http().get("/.well-known/oauth-authorization-server/mcp/oauth").json()
    assert ours["token_endpoint"] == f"{SITE}/mcp/oauth/token"


@pytest.mark.parametrize("resource", [None, f"{SITE}/mcp"])
def test_the_hosts_tokens_and_codes_count_for_nothing_here(hosts, resource):
    tokens = hosts_tokens(hosts, resource)
    assert call(tokens["access_token"]).status_code == 401
    assert hosts.refresh(tokens).status_code == 400
    assert hosts.redeem(hosts_code(hosts, resource)).status_code == 400
    form = {"client_id": hosts.client_id, "refresh_token": tokens["refresh_token"]}
    assert post_form("/token/", grant_type="refresh_token", **form).status_code == 200


def test_the_hosts_client_may_sign_in_here_after_consent(hosts):
    assert hosts.ask().status_code == 200
    token = hosts.sign_in()["access_token"]
    assert said(call(token)) == "clerk"
    assert api(token) == 403


def test_our_codes_and_tokens_count_for_nothing_at_the_host(hosts, route):
    form = {"client_id": hosts.client_id, "redirect_uri": CALLBACK, "code_verifier": VERIFIER}
    code = hosts.approve()
    assert (
        post_form("/token/", grant_type="authorization_code", code=code, **form).status_code == 400
    )
    tokens = hosts.redeem(code).json()
    form = {"client_id": hosts.client_id, "refresh_token": tokens["refresh_token"]}
    assert post_form("/token/", grant_type="refresh_token", **form).status_code == 400
    # The toolkit takes an audience to cover every path below it.
    route(after=[path("mcp/reports", ForUsers.as_view())])
    headers = {"authorization": f"Bearer {tokens['access_token']}"}
    assert http().get("/mcp/reports", headers=headers).status_code == 403


def test_no_token_can_stand_in_for_the_user_on_our_pages(hosts, settings):
    tokens = hosts_tokens(hosts)["access_token"], hosts.sign_in("read")["access_token"]
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "oauth2_provider.middleware.OAuth2TokenMiddleware"]
    settings.AUTHENTICATION_BACKENDS = [
        "oauth2_provider.backends.OAuth2Backend",
        *settings.AUTHENTICATION_BACKENDS,
    ]
    for token in tokens:
        headers = {"authorization": f"Bearer {token}"}
        for url in (hosts.url(), "/mcp/account/"):
            response = http().post(url, {"allow": "write"}, headers=headers)
            assert response["Location"].startswith("/accounts/login/")
        assert not Grant.objects.exists()
        # A proxy may add a token to the requests of a user who has logged in.
        assert hosts.browser.get(hosts.url(), headers=headers).status_code == 200


@pytest.mark.parametrize("method", ["none", "client_secret_post"])
def test_a_client_that_registered_here_gets_nothing_from_the_host(hosts, user, method):
    client = register(token_endpoint_auth_method=method).json()
    flow = Flow(user, client["client_id"])
    for uri in (CALLBACK, None):
        assert flow.ask(path="/authorize/", scope="read", redirect_uri=uri).status_code == 400
    assert not Grant.objects.exists()
    # With this grant type, the toolkit takes any public client at its word.
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code"}
    form |= {"client_id": flow.client_id, "client_secret": client.get("client_secret", "")}
    assert http().get("/b2b", form).status_code == 403


def test_the_hosts_lax_settings_do_not_loosen_ours(flow, settings):
    settings.OAUTH2_PROVIDER = {"PKCE_REQUIRED": False, "ROTATE_REFRESH_TOKEN": False}
    assert returned(flow.ask(code_challenge=None))["error"] == "invalid_request"
    tokens = flow.sign_in()
    assert flow.refresh(tokens).json()["refresh_token"] != tokens["refresh_token"]


@pytest.mark.filterwarnings("ignore:Presenting an OAuth 2.0 access token")
def test_the_toolkits_drf_class_does_not_widen_our_tokens(flow, configure, servers):
    configure(AUTHENTICATORS=["oauth2_provider.contrib.rest_framework.OAuth2Authentication"])
    token = flow.sign_in("read")["access_token"]
    assert call(token, "change").status_code == 403
    assert call(token, path="/mcp/staff").status_code == 401
    assert call(None, "change", path=f"/mcp?access_token={token}").status_code == 401
    servers[1].authenticators = ["oauth2_provider.contrib.rest_framework.OAuth2Authentication"]
    assert call(token, "change", path="/mcp/staff").status_code == 401


def test_the_hosts_test_of_a_client_is_given_a_request(flow, user, monkeypatch):
    token = flow.sign_in()["access_token"]
    monkeypatch.setattr(
        Application, "is_usable", lambda app, request: "HTTP_X_BAN" not in request.headers
    )
    assert auth.caller_for(str(user.pk), said(call(token, "credential"))).user == user
    assert call(token, x_ban="1").status_code == 401
