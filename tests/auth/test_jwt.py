import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from mcp_app.auth.jwt import JWTAuthenticator
from tests.auth.flows import SITE, call, http, said

KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("first", "second")}


class KeySet(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        public = jwt.algorithms.RSAAlgorithm.to_jwk(
            KEYS[self.server.key].public_key(), as_dict=True
        )
        if self.server.is_silent:
            self.rfile.read()  # Until the client gives up.
            return
        self.send_response(self.server.status)
        self.end_headers()
        keys = {"keys": [public | {"kid": self.server.key}]}
        self.wfile.write(self.server.body or json.dumps(keys).encode())


class Provider(HTTPServer):
    key, status, fetches = "first", 200, 0
    body, is_silent = None, False

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def claims(self, **changes):
        usual = {"iss": self.url, "aud": f"{SITE}/mcp", "sub": "clerk", "exp": time.time() + 60}
        claims = usual | {"scope": "mcp:read mcp:write"} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def issue(self, **changes):
        return jwt.encode(self.claims(**changes), KEYS[self.key], "RS256", {"kid": self.key})


@pytest.fixture
def provider(route, configure, user):
    def trust(**options):
        authenticator = JWTAuthenticator(issuer=server.url, jwks_url=server.url, **options)
        configure(AUTHENTICATORS=[authenticator], PUBLIC_URL=SITE)
        return authenticator

    with Provider(("127.0.0.1", 0), KeySet) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.trust = trust
        trust()
        route()
        yield server
        server.shutdown()


def test_clients_are_sent_to_the_provider_and_come_back_signed_in(provider):
    assert "resource_metadata" in call(None)["WWW-Authenticate"]
    document = http().get("/.well-known/oauth-protected-resource/mcp").json()
    assert document["authorization_servers"] == [provider.url]
    assert said(call(provider.issue())) == said(call(provider.issue(iat=2**32))) == "clerk"
    assert provider.fetches == 1


@pytest.mark.parametrize(
    "fault",
    [
        *({"aud": value} for value in (None, "https://other.example/mcp", f"{SITE}/mcp/staff")),
        *({"iss": value} for value in (None, "https://other.example")),
        *({"sub": value} for value in (None, "", "nobody", "CLERK", "clérk")),
        *({"exp": value} for value in (None, 1)),
        {"nbf": 2**32},
    ],
)
def test_a_token_for_another_place_time_or_user_is_refused(provider, fault):
    assert call(provider.issue(**fault)).status_code == 401


def test_only_the_providers_signature_counts(provider):
    claims, header = provider.claims(), {"kid": "first"}
    for token in (
        jwt.encode(claims, KEYS["second"], "RS256", header),
        jwt.encode(claims, "k" * 32, "HS256", header),
        jwt.encode(claims, None, "none", header),
        *("a.b.c", "é"),
    ):
        assert call(token).status_code == 401


def test_unknown_keys_do_not_flood_the_provider_and_a_new_one_is_found(provider):
    authenticator = provider.trust()
    assert said(call(provider.issue())) == "clerk"
    provider.key = "second"
    assert {call(provider.issue()).status_code for _ in range(5)} == {401}
    assert provider.fetches == 1
    authenticator.keys.cooldown_duration = 0
    assert said(call(provider.issue())) == "clerk"


def test_scopes_limit_the_caller(provider):
    provider.trust(audience="api://shop", read_scope="Shop.Read", write_scope="Shop.Write")
    reader = provider.issue(aud="api://shop", scope=None, scp=["Shop.Read"])
    assert said(call(reader)) == "clerk"
    for refused in (call(reader, "change"), call(provider.issue(aud="api://shop"))):
        assert refused.status_code == 403
        assert 'scope="Shop.Read Shop.Write"' in refused["WWW-Authenticate"]


def test_an_address_must_be_verified_and_name_one_user(provider, django_user_model):
    provider.trust(user_claim="email", user_field="email")
    django_user_model.objects.update(email="clerk@shop.example")
    verified = provider.issue(email="clerk@shop.example", email_verified=True)
    assert said(call(verified)) == "clerk"
    assert call(provider.issue(email="clerk@shop.example")).status_code == 401
    django_user_model.objects.create_user("twin", "clerk@shop.example")
    assert call(verified).status_code == 401


def test_an_outage_is_not_blamed_on_the_token(provider):
    provider.status = 500
    assert call(provider.issue()).status_code == 503
    provider.status = 200
    assert said(call(provider.issue())) == "clerk"


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}", b"\x80\x81"])
def test_nor_is_a_key_set_that_cannot_be_read(provider, body):
    provider.body = body
    assert call(provider.issue()).status_code == 503


def test_requests_do_not_each_wait_for_a_silent_provider(provider):
    provider.trust().keys.timeout = 0.1
    provider.is_silent = True
    assert [call(provider.issue()).status_code for _ in range(3)] == [503] * 3
    assert provider.fetches == 1


@pytest.mark.parametrize("public_url", [SITE, None])
def test_a_request_cannot_choose_the_audience(provider, configure, public_url):
    configure(PUBLIC_URL=public_url)
    token = provider.issue(aud=f"{SITE}:9000/mcp")
    assert call(token, host="localhost:9000").status_code == (401 if public_url else 500)


def test_a_token_may_last_past_the_end_of_the_calendar(provider):
    assert said(call(provider.issue(exp=10**13))) == "clerk"
