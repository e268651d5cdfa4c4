import base64
import socket
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oauth2_provider import cimd
from oauth2_provider.models import AccessToken, Application

from mcp_app.pages.oauth import clients
from mcp_app.pages.oauth.retention import prune
from tests.auth.flows import CALLBACK, Flow, call, http, register, said

DOCUMENT = "https://assistant.example/client.json"


@pytest.mark.parametrize(
    ("registered", "used"),
    [
        (CALLBACK, CALLBACK),
        (f"{CALLBACK}?tenant=1", f"{CALLBACK}?tenant=1"),
        ("http://localhost:3000/cb", "http://localhost:51234/cb"),
        ("http://127.0.0.1/cb", "http://127.0.0.1:51234/cb"),
        ("http://[::1]:1/cb", "http://[::1]:2/cb"),
        ("cursor://anysphere.cursor-mcp/oauth/callback",) * 2,
        ("com.example.app:/callback",) * 2,
    ],
)
def test_real_clients_redirects_work(oauth, user, registered, used):
    flow = Flow(user, register(redirect_uris=[registered]).json()["client_id"])
    tokens = flow.redeem(flow.approve(redirect_uri=used), redirect_uri=used).json()
    assert said(call(tokens["access_token"])) == "clerk"


@pytest.mark.parametrize(
    "uri",
    [
        *("http://assistant.example/cb", "http://localhost.example/cb", "HTTP://a.example/"),
        *("http://localhost@a.example/", "https://a.example\\@b.example/", "https:///cb"),
        *("javascript:alert(1)", "JavaScript://a/%0aalert(1)", "data:text/html,x", "file:///x"),
        *(f"{CALLBACK}#x", f"{CALLBACK} http://a.example", f"{CALLBACK}\n", "/cb", "", None),
        *("https://a.example:99999/", "https://[/", "https://bücher.example/", CALLBACK * 100),
    ],
)
def test_an_unsafe_redirect_is_not_registered(oauth, uri):
    assert register(redirect_uris=[CALLBACK, uri]).json()["error"] == "invalid_redirect_uri"
    assert not Application.objects.exists()


def test_a_registration_gives_no_access_by_itself(oauth, user):
    assert register(grant_types=["client_credentials"]).status_code == 400
    grants = ["authorization_code", "refresh_token", "client_credentials", "password"]
    client = register(grant_types=grants, token_endpoint_auth_method="client_secret_post").json()
    assert client["grant_types"] == ["authorization_code", "refresh_token"]
    for grant in grants[2:]:
        response = Flow(user, client["client_id"]).token(
            grant_type=grant, client_secret=client["client_secret"]
        )
        assert response.json()["error"] == "unsupported_grant_type"
    assert not AccessToken.objects.exists()


def test_a_confidential_client_must_prove_its_secret(oauth, user):
    client = register(token_endpoint_auth_method=None).json()
    flow, secret = Flow(user, client["client_id"]), client["client_secret"]
    assert secret not in Application.objects.get().client_secret
    for wrong in (None, "wrong", Application.objects.get().client_secret):
        assert flow.redeem(flow.approve(), client_secret=wrong).status_code == 401
    assert flow.redeem(flow.approve(), client_secret=secret).status_code == 200
    basic = base64.b64encode(f"{flow.client_id}:{secret}".encode()).decode()
    headers = {"authorization": f"Basic {basic}"}
    assert flow.redeem(flow.approve(), client_id=None, headers=headers).status_code == 200


def test_registrations_are_limited_for_each_address(oauth, configure):
    configure(REGISTRATION_RATE_LIMIT="2/hour")
    clients.registrations.windows.clear()
    assert [register().status_code for _ in range(3)] == [201, 201, 429]
    assert 3500 < int(register()["Retry-After"]) <= 3600
    assert Application.objects.count() == 2
    other = http(REMOTE_ADDR="192.0.2.1")
    body = {"redirect_uris": [CALLBACK]}
    assert other.post("/mcp/oauth/register", body, "application/json").status_code == 201


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 60_000, b" " * 70_000], ids=len)
def test_a_malformed_body_is_named_as_such(oauth, body):
    response = http().post("/mcp/oauth/register", body, "application/json")
    assert response.json()["error"] == "invalid_client_metadata"


TEXT = st.text(st.characters(), max_size=20)
VALUES = st.recursive(st.none() | st.integers() | TEXT | TEXT.map("https://".__add__), st.lists)
MEMBERS = ["client_name", "redirect_uris", "grant_types", "token_endpoint_auth_method"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.dictionaries(st.sampled_from(MEMBERS), VALUES, max_size=2))
def test_any_metadata_is_accepted_or_refused(oauth, metadata):
    assert register(**metadata).status_code in (201, 400)


def test_only_clients_that_nobody_approved_are_forgotten(flow):
    tokens = flow.sign_in()
    register()
    hosts = Application.objects.create(client_id="the-hosts")
    Application.objects.update(updated=timezone.now() - timedelta(days=8))
    recent = register().json()["client_id"]
    prune()
    kept = set(Application.objects.values_list("client_id", flat=True))
    assert kept == {flow.client_id, hosts.client_id, recent}
    assert said(call(tokens["access_token"])) == "clerk"


class Publisher:
    def __init__(self):
        self.fetches = 0
        self.document = {
            "client_id": DOCUMENT,
            "client_name": "Assistant",
            "redirect_uris": [CALLBACK],
        }

    def fetch(self, client_id):
        self.fetches += 1
        if self.document is None:
            raise cimd.CIMDError("an internal address")
        return self.document, 300


@pytest.fixture
def publisher(oauth, monkeypatch):
    """Stands in for the network."""
    publisher = Publisher()
    monkeypatch.setattr(cimd.SafeMetadataFetcher, "fetch", publisher.fetch)
    return publisher


def test_a_metadata_document_stands_in_for_registration(publisher, user):
    flow = Flow(user, DOCUMENT)
    assert "Described by" in flow.ask().text
    assert said(call(flow.sign_in()["access_token"])) == "clerk"
    assert publisher.fetches == 1


def test_a_stale_document_is_read_again(publisher, user):
    flow = Flow(user, DOCUMENT)
    assert flow.ask().status_code == 200
    publisher.document["redirect_uris"] = ["https://assistant.example/new"]
    Application.objects.update(cimd_expires_at=timezone.now())
    assert flow.ask().status_code == 400
    assert flow.ask(redirect_uri="https://assistant.example/new").status_code == 200


def test_no_stranger_can_cause_a_fetch(publisher, user):
    flow = Flow(user, DOCUMENT)
    assert http().get(flow.url()).status_code == 302
    assert flow.redeem("code").status_code == 401
    assert publisher.fetches == 0


@pytest.mark.parametrize(
    "fault",
    [
        {"client_id": "https://other.example/client.json"},
        {"redirect_uris": ["http://assistant.example/cb"]},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"client_secret": "x"},
        {"client_name": None},
        None,
    ],
)
def test_a_faulty_document_registers_nothing(publisher, user, fault):
    publisher.document = fault and publisher.document | fault
    response = Flow(user, DOCUMENT).ask()
    assert response.status_code == 400
    assert "internal" not in response.text
    assert not Application.objects.exists()


def test_a_document_on_a_private_address_is_not_fetched(oauth, user):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"https://127.0.0.1:{listener.getsockname()[1]}/client.json"
        assert Flow(user, address).ask().status_code == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_host_that_reads_documents_itself_keeps_doing_so(publisher, user, settings):
    settings.OAUTH2_PROVIDER = {"CIMD_ENABLED": True}
    assert said(call(Flow(user, DOCUMENT).sign_in()["access_token"])) == "clerk"
    assert Application.objects.get().authorization_grant_type == "authorization-code"


def test_the_hosts_list_of_publishers_holds(publisher, user, settings):
    settings.OAUTH2_PROVIDER = {
        "CIMD_REGISTRATION_PERMISSION_CLASSES": [
            "oauth2_provider.cimd.HostAllowlistCIMDPermission"
        ],
        "CIMD_ALLOWED_HOSTS": ["other.example"],
    }
    assert Flow(user, DOCUMENT).ask().status_code == 400
    assert publisher.fetches == 0
