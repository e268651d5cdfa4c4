"""A failure is logged as Django logs a view's, with no credential in it."""

import logging
import traceback
from contextlib import suppress

import django
import pytest
from django.core.signals import got_request_exception
from django.db import OperationalError, transaction
from django.utils.log import AdminEmailHandler
from pydantic import SecretStr

from mcp_app import Context, ProtocolError
from mcp_app.models import Token
from mcp_app.runtime import mode
from mcp_app.signals import call_finished, call_started
from mcp_app.testing import Client


@pytest.fixture
def mail(settings, mailoutbox, monkeypatch):
    settings.ADMINS = [("Ops", "ops@example.com")] if django.VERSION < (6,) else ["ops@example.com"]
    handler = AdminEmailHandler(include_html=True)
    monkeypatch.setattr(logging.getLogger("django.request"), "handlers", [handler])
    return mailoutbox


def test_admins_get_the_whole_failure_but_for_its_secrets(server, user, mail, caplog):
    @server.tool
    def pay(ctx: Context, phrase: SecretStr, password: str, amount: int):
        header, copy, doubled = ctx.request.headers["Authorization"], password, 2 * amount
        raise KeyError(f"{doubled} {header} {copy} {phrase.get_secret_value()}")

    token, secrets = Token.objects.issue(user)[1], {"phrase": "open" * 2, "password": "hunter" * 2}
    result = Client(token=token, server=server).call("pay", amount=21212, **secrets)
    (record,) = (record for record in caplog.records if record.name == "mcp_app.calls")
    assert isinstance(record.exc_info[1], KeyError) and record.request.user == user
    assert "42424" not in result.text and record.args[1] in result.text
    (page,) = (page.content for message in mail for page in message.alternatives)
    for text in (caplog.text, mail[0].body, page):
        assert "42424" in text and "pay" in text
        assert not [secret for secret in (token, *secrets.values()) if secret in text]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("place", [call_started, call_finished, "on_commit"])
def test_code_around_a_call_fails_without_its_secrets(server, mcp_client, caplog, place):
    def fail(**kwargs):
        raise KeyError(f"{6 * 7}424 {phrase}")

    @server.tool
    def pay(phrase: SecretStr):
        if place == "on_commit":
            transaction.on_commit(fail)

    phrase = "open" * 2
    if place != "on_commit":
        place.connect(fail)
    try:
        with suppress(ProtocolError):
            mcp_client.call("pay", phrase=phrase)
    finally:
        call_started.disconnect(fail)
        call_finished.disconnect(fail)
    assert caplog.text.count("42424") == 1 and phrase not in caplog.text


def test_a_broken_signature_is_logged_too(server, mcp_client, caplog):
    @server.prompt
    def pay(phrase: "Missing"):  # noqa: F821
        pass

    with pytest.raises(ProtocolError, match="reference"):
        mcp_client.request("prompts/get", name="pay", arguments={"phrase": "open" * 2})
    assert "Missing" in caplog.text and "open" * 2 not in caplog.text


def test_a_log_handler_that_fails_changes_no_reply(server, mcp_client, monkeypatch, capsys):
    class InTheDatabase(logging.Handler):
        def emit(self, record):
            raise OperationalError("secret")

    monkeypatch.setattr(logging.getLogger("django.request"), "handlers", [InTheDatabase()])
    server.tool(lambda: 1 / 0, name="divide")
    assert "failed on the server" in mcp_client.call("divide").text
    printed = capsys.readouterr().err
    assert "ZeroDivisionError" in printed and "secret" not in printed


def test_error_reporters_hear_of_a_failure_without_its_secrets(
    server, mcp_client, user, monkeypatch
):
    def report(request, **kwargs):
        heard.append((request.user, traceback.format_exc()))

    @server.tool
    def pay(password: str):
        raise KeyError(f"{6 * 7}424 {password}")

    heard, password = [], "hunter" * 2
    monkeypatch.setattr(mode, "current", lambda: mode.Mode.COMMAND)
    got_request_exception.connect(report)
    try:
        mcp_client.call("pay", password=password)
    finally:
        got_request_exception.disconnect(report)
    [(who, text)] = heard
    assert who == user and "42424" in text and "in pay" in text and password not in text
