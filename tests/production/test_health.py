from io import StringIO

import pytest
from django.core import checks
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from mcp_app.checks.health import checkup
from tests.production.deployment import LAYERS

SOUND = {
    "PUBLIC_URL": "https://localhost/mcp",
    "RATE_LIMIT": "600/minute",
    "SIGN_IN_RATE_LIMIT": "60/minute",
}


def faults():
    return {finding.name: finding for finding in checkup() if not finding.ok}


@pytest.fixture
def ids_with(configure, monkeypatch):
    """The ids of our deployment checks, for changes to a sound configuration."""

    def ids_with(vendor="sqlite", options=None, **keys):
        configure(**SOUND | keys)
        options = {"transaction_mode": "IMMEDIATE"} if options is None else options
        with monkeypatch.context() as patch:
            patch.setattr(connection, "vendor", vendor)
            patch.setitem(connection.settings_dict, "OPTIONS", options)
            messages = checks.run_checks(tags=["mcp"], include_deployment_checks=True)
        ours = [message for message in messages if message.id[-3] == "6"]
        assert all(message.hint for message in ours)
        return [message.id.removeprefix("mcp_app.") for message in ours]

    return ids_with


@pytest.mark.parametrize(
    ("change", "ids"),
    [
        ({}, []),
        ({"TRUSTED_PROXIES": ["nginx"]}, ["E601"]),
        ({"PUBLIC_URL": "https://example.com/mcp"}, ["E602"]),
        ({"PUBLIC_URL": None}, ["W601"]),
        ({"PUBLIC_URL": "http://example.com/mcp"}, ["W602", "E602"]),
        ({"PUBLIC_URL": "http://localhost:8000/mcp"}, []),
        ({"RATE_LIMIT": None}, ["W603"]),
        ({"ALLOW_ANONYMOUS": True}, ["W604"]),
        ({"options": {}}, ["W606"]),
        ({"vendor": "postgresql", "options": {"pool": True}}, ["W607"]),
        ({"vendor": "postgresql", "options": {"pool": {"max_size": 40}}}, []),
        ({"vendor": "postgresql", "options": {}}, ["W608"]),
    ],
)
def test_check_deploy_names_each_fault(ids_with, change, ids):
    assert ids_with(**change) == ids


def test_check_deploy_asks_which_proxy_to_trust(ids_with, settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    assert ids_with() == ["W605"]
    assert ids_with(TRUSTED_PROXIES=["10.0.0.0/8"]) == []


def test_check_deploy_finds_that_approvers_cannot_log_in(ids_with, settings):
    settings.LOGIN_URL = "/nowhere/"
    assert ids_with() == ["W609"]


def test_the_doctor_passes_a_sound_project(db):
    call_command("mcp", "doctor", stdout=(output := StringIO()))
    assert "ok      Migrations" in output.getvalue()


def test_the_doctor_names_each_fault_and_its_mend(db, configure):
    configure(RATE_LIMT="1/day")
    MigrationRecorder.Migration.objects.filter(app="mcp_app").delete()
    with pytest.raises(CommandError, match="2 to fix"):
        call_command("mcp", "doctor", stdout=(output := StringIO()))
    assert "Run 'manage.py migrate'." in output.getvalue()
    assert "Did you mean 'RATE_LIMIT'" in output.getvalue()


def test_a_layer_that_cannot_be_loaded_is_a_finding(db, settings):
    settings.CHANNEL_LAYERS = {"default": {"BACKEND": "missing.Layer"}}
    assert "CHANNEL_LAYERS" in faults()["Channel layer"].mend


@pytest.mark.services
@pytest.mark.parametrize("layer", LAYERS.values())
def test_a_dead_redis_is_found_and_its_address_not_shown(db, settings, redis, layer):
    settings.CHANNEL_LAYERS = {"default": {"BACKEND": layer, "CONFIG": {"hosts": [redis.url]}}}
    assert faults() == {}
    redis.kill()
    found = faults()
    assert list(found) == ["Channel layer", "Rate limits"]
    assert str(redis.port) not in repr(found)
