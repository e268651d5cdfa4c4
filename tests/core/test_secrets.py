"""What must reach neither the audit log, nor a job's row, nor a client's form."""

import pydantic
import pytest
from django import forms
from django.db import models
from hypothesis import assume, given
from hypothesis import strategies as st

from mcp_app import Context, ProtocolError
from mcp_app.inputs.secrets import is_secret_field, is_secret_name, redact, redact_text
from mcp_app.models import AuditEntry
from mcp_app.runtime.request import MCPRequest
from mcp_app.testing import Client


def logged():
    return str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize(
    "value",
    [
        {"userPin": "hunter2"},
        {"name": "password", "value": "hunter2"},
        [["Authorization", "hunter2"]],
        ["--password", "hunter2"],
        "postgres://shop:hunter2@db/shop",
        "https://example.com/hook?a=1&access_token=hunter2",
        "Bearer hunter2",
        "DB_PASSWORD = hunter2",
        "Token: hunter2",
        "Authorization: Basic hunter2",
        '{"user": "rep", "password": "two words hunter2"}',
        '{"cut off": {"password": "two words hunter2',
        {"customer__ssn__startswith": "hunter2"},
    ],
)
def test_a_secret_is_redacted_in_any_usual_shape(server, mcp_client, value):
    server.tool(lambda value, note: None, name="take")
    mcp_client.call("take", value=value, note="Ask for a new password")
    assert "hunter2" not in logged() and "Ask for a new password" in logged()


@pytest.mark.parametrize(
    "text",
    [
        "Signature: required on delivery",
        "Key: left with the neighbour. Cookies: 12 boxes",
        "The Bearer of this note has a Basic plan",
        '{"note": "Ask for the secret menu"}',
        ["cookie", "cake", "tart"],
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


SECRETS = """password passwordHash client_secret signing_key stripe_key license_key recovery_code
    backup_code mfa_code totp card_number cardNo ssn social_security_number authorization cookie
    access_token session_id api_key apikey pin cvv sentry_dsn auth"""
ORDINARY = """name author authority keyword keywords sort_key monkey secretary passenger passport
    compass shipping spin email_signature key_features country_code order_number session hashtag"""


@pytest.mark.parametrize("name", [*SECRETS.split(), *ORDINARY.split()])
def test_fields_arguments_and_headers_agree_on_a_name(name):
    field = models.TextField(name=name)
    header = f"x-{name.replace('_', '-')}"
    snapshot = MCPRequest(path="/", header_map={header: "value"}).snapshot()
    verdicts = {
        is_secret_field(field),
        redact({name: "value"}) != {name: "value"},
        header not in snapshot["header_map"],
    }
    assert verdicts == {name in SECRETS.split()}


class EncryptedField(models.TextField):
    pass


class Diagnosis(EncryptedField):
    pass


@pytest.mark.parametrize(
    ("field", "is_secret"),
    [
        (Diagnosis(name="diagnosis"), True),
        (models.IntegerField(name="pin"), True),
        (models.BigIntegerField(name="card_number"), True),
        (models.UUIDField(name="token"), True),
        (models.IntegerField(name="tokens_used"), False),
        (models.DecimalField(name="salt"), False),
        (models.DateTimeField(name="password_changed"), False),
        (models.CharField(name="auth_method", choices={"sso": "Single sign-on"}), False),
    ],
)
def test_a_field_is_judged_by_what_it_can_hold(field, is_secret):
    assert is_secret_field(field) is is_secret


@given(st.text(), st.from_regex(r"[a-z]{4}[0-9]{4}", fullmatch=True), st.text())
def test_a_labelled_secret_is_found_in_any_text(before, secret, after):
    assume(secret not in before + after)
    assert secret not in redact_text(f"{before}\n api_key={secret} {after}")


def test_an_unknown_uri_is_recorded_without_its_password(server, mcp_client):
    server.resource("a:b", name="b")(lambda: "")
    with pytest.raises(ProtocolError):
        mcp_client.read("db://shop:hunter2@host/orders")
    assert "hunter2" not in logged() and "host/orders" in logged()


def test_a_snapshot_holds_no_credentials():
    headers = {"x-jwt-assertion": "hunter2", "x-tenant": "ours"}
    request = MCPRequest(path="/", header_map=headers, query_string="api_key=hunter2&shop=a+b")
    restored = MCPRequest.restore(request.snapshot())
    assert (restored.header_map, restored.GET.dict()) == ({"x-tenant": "ours"}, {"shop": "a b"})


class SignIn(forms.Form):
    word = forms.CharField(widget=forms.PasswordInput)


@pytest.mark.parametrize("schema", [SignIn, pydantic.SecretStr])
def test_a_form_never_asks_for_a_password(server, user, schema):
    @server.tool
    def sign_in(ctx: Context):
        ctx.elicit("Sign in.", schema)

    client = Client(user, server=server, answers=[False])
    assert client.call("sign_in").is_error and not client.questions


def test_the_page_that_takes_a_secret_has_a_whole_url(server, user):
    @server.tool
    def sign_in(ctx: Context):
        ctx.elicit("Sign in.", url="/connect/")

    client = Client(user, server=server, answers=[True])
    client.call("sign_in")
    assert client.questions[0]["params"]["url"] == "http://localhost/connect/"


def test_more_names_of_secrets():
    names = "smtp_pw pswd passwort mnemonic seed_phrase activation_code security_answer"
    assert all(map(is_secret_name, f"{names} connection_string database_url keystore".split()))
