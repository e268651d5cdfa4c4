import base64
from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone
from rest_framework.authentication import BasicAuthentication, SessionAuthentication

from mcp_app import auth
from mcp_app.auth import Caller
from mcp_app.auth.tokens import token_authenticator
from mcp_app.exceptions import Refusal
from mcp_app.models import Token
from mcp_app.runtime.request import MCPRequest
from tests.auth.flows import call, http, said


@pytest.fixture
def use(route, configure):
    route()
    return lambda *authenticators: configure(AUTHENTICATORS=authenticators)


@pytest.mark.parametrize("fault", ["revoked_at", "expires_at"])
def test_a_token_works_until_it_is_revoked_or_expires(use, user, fault):
    secret = Token.objects.issue(user)[1]
    assert said(call(None, authorization=f"bearer  {secret} ")) == "clerk"
    Token.objects.update(**{fault: timezone.now() - timedelta(seconds=1)})
    assert call(secret).status_code == 401


def test_the_first_to_know_the_caller_decides(use, user):
    async def by_key(request):
        return user if request.headers.get("X-Key") == "open" else None

    use("mcp_app.auth.tokens.token_authenticator", by_key)
    assert said(call(None, x_key="open")) == said(call(Token.objects.issue(user)[1])) == "clerk"
    assert call(None, x_key="shut").status_code == 401
    user.is_active = False
    assert call(None, x_key="open").status_code == 401


def test_permission_denied_ends_the_search(use, user, configure):
    def refuse(request):
        raise PermissionDenied("hunter2")

    use(refuse, token_authenticator)
    configure(ALLOW_ANONYMOUS=True)
    for response in (call(Token.objects.issue(user)[1]), call(None)):
        assert response.status_code == 401
        assert "hunter2" not in response.text


@pytest.mark.parametrize("more", [[], ["django.middleware.locale.LocaleMiddleware"]])
def test_an_authenticators_exception_does_not_leak(use, settings, caplog, more):
    def broken(request):
        raise RuntimeError("hunter2")

    use(broken)
    settings.DEBUG, settings.MIDDLEWARE = True, [*settings.MIDDLEWARE, *more]
    response = call("token")
    assert response.status_code == 500
    assert "RuntimeError" in caplog.text
    assert "hunter2" not in response.text


@pytest.mark.parametrize("entry", [BasicAuthentication, BasicAuthentication()])
def test_a_drf_class_signs_in(use, user, entry):
    def basic(password):
        return f"Basic {base64.b64encode(b'clerk:' + password).decode()}"

    user.set_password("right")
    user.save()
    use(entry)
    assert said(call(None, authorization=basic(b"right"))) == "clerk"
    assert call(None, authorization=basic(b"wrong")).status_code == 401


def test_no_authenticator_sees_a_cookie(use, user):
    seen = []

    def spy(request):
        seen.append(str([request.COOKIES, request.META, request.header_map, request.headers]))

    use(SessionAuthentication, spy)
    browser = http()
    browser.force_login(user)
    assert call(None, client=browser).status_code == 401
    assert browser.session.session_key not in seen[0]


def test_a_streams_earlier_user_does_not_vouch_for_it(use, servers, user):
    use(token_authenticator, SessionAuthentication)
    token, secret = Token.objects.issue(user)
    request = MCPRequest.local("/mcp", headers={"authorization": f"Bearer {secret}"})
    request.caller = auth.authenticate(servers[0], request)
    assert request.user == user
    token.revoke()
    with pytest.raises(Refusal):
        auth.authenticate(servers[0], request)


@pytest.mark.parametrize("components", [None, frozenset({"tool:credential", "tool:a&b"})])
@pytest.mark.parametrize("name", ["", "key:what?"])
def test_a_callers_limits_hold_in_a_job(use, user, components, name):
    use(lambda request: Caller(user=user, credential=name, read_only=True, components=components))
    restored = auth.caller_for(str(user.pk), said(call(None, "credential")))
    assert (restored.user, restored.read_only, restored.components) == (user, True, components)


@pytest.mark.parametrize("name", ["token:{}", "token:key", "oauth:{}"])
def test_a_credentials_name_is_not_taken_for_one_of_ours(use, user, admin_user, name):
    name = name.format(Token.objects.issue(admin_user)[0].pk)
    use(lambda request: Caller(user=user, credential=name, read_only=True))
    restored = auth.caller_for(str(user.pk), said(call(None, "credential")))
    assert (restored.user, restored.read_only) == (user, True)


def test_a_token_that_an_authenticator_narrows_stays_narrow_in_a_job(use, user, admin_user):
    use(lambda request: replace(token_authenticator(request), user=user, read_only=True))
    token, secret = Token.objects.issue(admin_user, components=["tool:credential", "tool:change"])
    credential = said(call(secret, "credential"))
    Token.objects.update(components=["tool:credential", "tool:whoami"])
    restored = auth.caller_for(str(user.pk), credential)
    assert (restored.user, restored.read_only) == (user, True)
    assert restored.components == {"tool:credential"}
    token.revoke()
    with pytest.raises(Refusal):
        auth.caller_for(str(user.pk), credential)


@pytest.mark.parametrize("answer", [False, ""])
def test_any_false_answer_lets_the_next_try(use, user, answer):
    use(lambda request: answer, token_authenticator)
    assert said(call(Token.objects.issue(user)[1])) == "clerk"


def test_a_caller_that_has_expired_is_refused(use, user):
    use(lambda request: Caller(user=user, expires_at=timezone.now()))
    assert call(None).status_code == 401


@pytest.mark.parametrize("more", [[], ["django.middleware.locale.LocaleMiddleware"]])
def test_an_authenticator_sees_the_headers_and_not_the_body(use, user, settings, more):
    seen = []

    def spy(request):
        seen.append(str([request.body, request.read(), request.META, request.headers]))
        return user

    use(spy)
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, *more]
    assert said(call(None, mcp_name="whoami", x_key="open")) == "clerk"
    assert "open" in seen[0]
    assert "jsonrpc" not in seen[0]
