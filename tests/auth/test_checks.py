import pytest
from django.urls import include, path

from mcp_app.auth.authenticators import OAUTH
from mcp_app.auth.checks import check_authenticators
from mcp_app.auth.jwt import JWTAuthenticator


def found(check=check_authenticators):
    messages = check()
    assert all(message.hint for message in messages)
    return {message.id.removeprefix("mcp_app.") for message in messages}


def test_a_right_set_up_passes(oauth, configure):
    configure(PUBLIC_URL="https://shop.example")
    assert found() == set()


def test_the_toolkit_must_be_installed(oauth, settings):
    settings.INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
    assert found() == {"E080"}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("no.such.thing", "E081"),
        (42, "E081"),
        (JWTAuthenticator, "E081"),
        (OAUTH, "E082"),
        ("rest_framework.authentication.SessionAuthentication", "W080"),
        (JWTAuthenticator(issuer="i", jwks_url="http://127.0.0.1/", audience="shop"), "W081"),
        (JWTAuthenticator(issuer="i", jwks_url="http://127.0.0.1/"), "E085"),
    ],
)
def test_a_wrong_authenticator_is_named(route, configure, entry, expected):
    route()
    configure(AUTHENTICATORS=[entry])
    assert found() == {expected}


def test_our_urls_must_be_reached(oauth, route, settings):
    route(before=[path("", include("oauth2_provider.urls"))])
    assert found() == {"E083"}
    settings.ROOT_URLCONF, settings.LOGIN_URL = (path("x", print),), "/x"
    assert found() == {"E083"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("LOGIN_URL", "/nowhere/", "W082"),
        ("LOGIN_URL", "no-such-name", "W082"),
    ],
)
def test_what_would_stop_a_user_is_named(oauth, settings, name, value, expected):
    setattr(settings, name, value)
    assert found() == {expected}
