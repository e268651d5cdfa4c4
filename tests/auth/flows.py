"""An OAuth client and its user, as plain requests."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from django.test import Client

SITE = "http://localhost"
CALLBACK = "https://assistant.example/callback"
VERIFIER = "v" * 64
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]
BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


def http(**options):
    return Client(headers={"host": "localhost"}, **options)


def given(parameters):
    return urlencode({k: v for k, v in parameters.items() if v is not None}, doseq=True)


def post_form(path, headers=None, **parameters):
    kind = "application/x-www-form-urlencoded"
    return http(enforce_csrf_checks=True).post(path, given(parameters), kind, headers=headers)


def register(**metadata):
    usual = {
        "client_name": "Assistant",
        "redirect_uris": [CALLBACK],
        "token_endpoint_auth_method": "none",
    }
    client = http(enforce_csrf_checks=True)
    return client.post("/mcp/oauth/register", usual | metadata, "application/json")


def call(token, tool="whoami", path="/mcp", client=None, **headers):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    return (client or http()).post(path, message, "application/json", headers=headers)


def said(response):
    assert response.status_code == 200, response.content
    return response.json()["result"]["content"][0]["text"]


def returned(response):
    return dict(parse_qsl(urlsplit(response["Location"]).query))


class Flow:
    def __init__(self, user, client_id=None):
        self.browser = http()
        self.browser.force_login(user)
        self.client_id = client_id or register().json()["client_id"]

    def url(self, path="/mcp/oauth/authorize", **changes):
        usual = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": CALLBACK,
            "state": "s t&ate",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": f"{SITE}/mcp",
            "scope": "mcp:read mcp:write",
        }
        return f"{path}?{given(usual | changes)}"

    def ask(self, **changes):
        return self.browser.get(self.url(**changes))

    def approve(self, choice="write", **changes):
        """Each by a link of its own, unless a state is given."""
        changes.setdefault("state", uuid4().hex)
        return returned(self.browser.post(self.url(**changes), {"allow": choice}))["code"]

    def token(self, **parameters):
        return post_form("/mcp/oauth/token", **{"client_id": self.client_id} | parameters)

    def redeem(self, code, **changes):
        usual = {"code": code, "redirect_uri": CALLBACK, "code_verifier": VERIFIER}
        return self.token(grant_type="authorization_code", **usual | changes)

    def sign_in(self, choice="write", **changes):
        response = self.redeem(self.approve(choice, **changes))
        assert response.status_code == 200, response.content
        return response.json()

    def refresh(self, tokens, **changes):
        secret = tokens["refresh_token"]
        return self.token(grant_type="refresh_token", refresh_token=secret, **changes)

    def revoke(self, secret):
        return post_form("/mcp/oauth/revoke", client_id=self.client_id, token=secret)
