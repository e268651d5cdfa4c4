from datetime import timedelta
from unittest.mock import patch

import pytest
from django.core.management.sql import emit_post_migrate_signal
from django.db.migrations import Migration
from django.utils import timezone
from oauth2_provider.models import (
    AccessToken,
    Application,
    Grant,
    RefreshToken,
    revoke_access_token,
)

from mcp_app import auth
from mcp_app.auth import users
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.runtime import tenants
from tests.auth.flows import SITE, Flow, call, http, register, said


def ago(**span):
    return timezone.now() - timedelta(**span)


def test_a_token_signs_in_and_only_its_hash_is_kept(flow):
    tokens = flow.sign_in()
    assert said(call(tokens["access_token"], "change")) == "changed"
    stored = str([*AccessToken.objects.values(), *RefreshToken.objects.values()])
    assert tokens["access_token"] not in stored
    assert tokens["refresh_token"] not in stored
    assert call(tokens["refresh_token"]).status_code == 401
    assert call(None, path=f"/mcp?access_token={tokens['access_token']}").status_code == 401


@pytest.mark.parametrize("ending", ["revoked", "refreshed", "by an operator", "new password"])
def test_a_call_with_a_token_that_has_ended_names_it(flow, user, ending):
    tokens = flow.refresh(first := flow.sign_in()).json()
    assert said(call(tokens["access_token"])) == "clerk"
    if ending == "revoked":
        flow.revoke(tokens["refresh_token"])
    elif ending == "refreshed":
        tokens = first
    elif ending == "by an operator":
        revoke_access_token(AccessToken.objects.get())
    else:
        user.set_password("new")
        user.save()
    for token in (tokens["access_token"], tokens["access_token"] + "0"):
        assert call(token).status_code == 401
    used, refused, unknown = AuditEntry.objects.order_by("pk")
    assert refused.username == "clerk"
    assert refused.credential_name == f"Assistant ({flow.client_id[:8]})"
    assert refused.error == call(tokens["access_token"]).json()["error"]["message"]
    assert refused.credential == used.credential
    assert "revoked" in refused.detail
    assert unknown.username == unknown.credential == ""


def test_no_secret_reaches_the_most_talkative_log(flow, caplog):
    caplog.set_level(1)
    code = flow.approve()
    first = flow.redeem(code).json()
    second = flow.refresh(first).json()
    assert said(call(second["access_token"])) == "clerk"
    flow.revoke(second["access_token"])
    assert flow.refresh(second).status_code == 400
    secrets = [
        tokens[f"{kind}_token"] for tokens in (first, second) for kind in ("access", "refresh")
    ]
    assert [secret for secret in (code, *secrets) if secret in caplog.text] == []


def test_a_client_need_not_repeat_its_redirect(oauth, user):
    client = register(redirect_uris=["http://localhost/a", "http://localhost/b"]).json()
    flow = Flow(user, client["client_id"])
    code = flow.approve(redirect_uri="http://localhost:5000/b")
    assert flow.redeem(code, redirect_uri=None).status_code == 200


def test_an_empty_list_leaves_only_oauth(flow, user, configure, servers):
    own, token = Token.objects.issue(user)[1], flow.sign_in()["access_token"]
    servers[1].authenticators = []
    assert call(own, path="/mcp/staff").status_code == 401
    configure(AUTHENTICATORS=[])
    assert (call(own).status_code, call(token).status_code) == (401, 200)


def test_a_user_whom_the_default_manager_hides_cannot_sign_in(flow, user, monkeypatch):
    """Projects delete users softly in this way, and Django's login honours it."""
    tokens, code, (row, own) = flow.sign_in(), flow.approve(), Token.objects.issue(user)
    manager = type(type(user)._default_manager)
    every = manager.get_queryset
    monkeypatch.setattr(manager, "get_queryset", lambda self: every(self).exclude(last_name="gone"))
    monkeypatch.setattr(users, "has_plain_manager", plain := users.has_plain_manager.__wrapped__)
    monkeypatch.setattr(auth.tokens, "has_plain_manager", plain)  # Without its cache.
    assert said(call(own)) == said(call(tokens["access_token"])) == "clerk"
    user.last_name = "gone"
    user.save()
    assert call(own).status_code == call(tokens["access_token"]).status_code == 401
    assert flow.refresh(tokens).status_code == flow.redeem(code).status_code == 400
    with pytest.raises(Refusal):
        auth.caller_for(str(user.pk), f"token:{row.pk}")


def test_our_own_tokens_work_beside_oauth(oauth, user):
    assert said(call(Token.objects.issue(user)[1])) == "clerk"


@pytest.mark.parametrize(
    "change",
    [
        {"code_verifier": None},
        {"code_verifier": "w" * 64},
        {"redirect_uri": "https://other.example/callback"},
        {"resource": f"{SITE}/mcp/staff"},
        {"resource": "https://other.example/mcp"},
    ],
)
def test_a_code_is_bound_to_its_request(flow, change):
    assert flow.redeem(flow.approve(), **change).status_code == 400
    assert not AccessToken.objects.exists()


def test_a_code_serves_its_own_client_once_and_briefly(flow, user):
    code = flow.approve()
    assert Flow(user).redeem(code).status_code == 400
    assert [flow.redeem(code).status_code for _ in range(2)] == [200, 400]
    code = flow.approve()
    Grant.objects.update(expires=ago(seconds=1))
    assert flow.redeem(code).status_code == 400


@pytest.mark.parametrize("resource", [None, SITE, f"{SITE}/mcp/", "HTTP://LOCALHOST:80/mcp"])
def test_any_spelling_of_the_default_server_binds_to_it_alone(flow, resource):
    tokens = flow.redeem(flow.approve(resource=resource), resource=resource).json()
    tokens = flow.refresh(tokens, resource=resource).json()
    assert said(call(tokens["access_token"], path="/mcp/")) == "clerk"
    assert call(tokens["access_token"], path="/mcp/staff").status_code == 401


def test_a_further_server_has_its_own_audience(flow):
    tokens = flow.sign_in(resource=f"{SITE}/mcp/staff")
    assert flow.refresh(tokens, resource=f"{SITE}/mcp").json()["error"] == "invalid_target"
    tokens = flow.refresh(tokens).json()
    assert said(call(tokens["access_token"], path="/mcp/staff")) == "clerk"
    assert call(tokens["access_token"]).status_code == 401


def test_a_server_with_its_own_authenticators_takes_no_part(flow, servers):
    token = flow.sign_in(resource=f"{SITE}/mcp/staff")["access_token"]
    servers[1].authenticators = ["mcp_app.auth.tokens.token_authenticator"]
    assert call(token, path="/mcp/staff").status_code == 401
    assert "invalid_target" in flow.ask(resource=f"{SITE}/mcp/staff")["Location"]


@pytest.mark.parametrize("fault", [{"resource": []}, {"scope": "read"}, {"expires": ago(days=1)}])
def test_a_token_needs_our_audience_our_scope_and_time_left(flow, fault):
    token = flow.sign_in()["access_token"]
    AccessToken.objects.update(**fault)
    assert call(token).status_code == 401


def test_a_deactivated_user_can_neither_call_nor_renew(flow, user):
    tokens, code = flow.sign_in(), flow.approve()
    user.is_active = False
    user.save()
    assert call(tokens["access_token"]).status_code == 401
    assert flow.refresh(tokens).json()["error"] == "invalid_grant"
    assert flow.redeem(code).json()["error"] == "invalid_grant"


def test_a_refresh_replaces_both_tokens(flow):
    first = flow.sign_in()
    AccessToken.objects.update(expires=ago(days=1))
    second = flow.refresh(first).json()
    assert second["refresh_token"] != first["refresh_token"]
    assert said(call(second["access_token"])) == "clerk"
    assert AccessToken.objects.count() == 1


def test_a_repeated_refresh_leaves_both_replies_working(flow):
    first = flow.sign_in()
    for tokens in [flow.refresh(first).json() for _ in range(2)]:
        assert said(call(tokens["access_token"])) == "clerk"
        assert flow.refresh(tokens).status_code == 200


def test_an_old_refresh_token_ends_its_grant_and_no_other(flow):
    first, other = flow.sign_in(), flow.sign_in()
    second = flow.refresh(first).json()
    RefreshToken.objects.update(created=ago(minutes=1))
    assert flow.refresh(first).json()["error"] == "invalid_grant"
    assert call(second["access_token"]).status_code == 401
    assert flow.refresh(second).status_code == 400
    assert said(call(other["access_token"])) == "clerk"


def test_another_client_can_neither_use_nor_revoke_a_grant(flow, user):
    tokens, other = flow.sign_in(), Flow(user)
    assert other.refresh(tokens).status_code == 400
    assert other.revoke(tokens["access_token"]).status_code == 200
    assert said(call(tokens["access_token"])) == "clerk"


def test_an_idle_grant_ends(flow):
    tokens = flow.sign_in()
    RefreshToken.objects.update(created=ago(days=31))
    assert flow.refresh(tokens).status_code == 400


def test_a_refresh_can_narrow_the_scope_but_never_widen_it(flow):
    tokens = flow.refresh(flow.sign_in(), scope="mcp:read").json()
    tokens = flow.refresh(tokens, scope="mcp:read mcp:write offline_access").json()
    assert tokens["scope"] == AccessToken.objects.get().scope == "mcp:read"


REVOCATIONS = {
    "access token": lambda flow, tokens: flow.revoke(tokens["access_token"]),
    "refresh token": lambda flow, tokens: flow.revoke(tokens["refresh_token"]),
    "admin's action": lambda flow, tokens: revoke_access_token(AccessToken.objects.get()),
    "deleted token": lambda flow, tokens: AccessToken.objects.all().delete(),
    "deleted client": lambda flow, tokens: Application.objects.all().delete(),
}


@pytest.mark.parametrize("how", REVOCATIONS)
def test_a_revoked_grant_ends_calls_renewals_and_jobs(flow, user, how):
    first = flow.sign_in()
    credential = said(call(first["access_token"], "credential"))
    second = flow.refresh(first).json()
    assert auth.caller_for(str(user.pk), credential).user == user
    REVOCATIONS[how](flow, second)
    assert call(second["access_token"]).status_code == 401
    assert "access_token" not in flow.refresh(first).json() | flow.refresh(second).json()
    with pytest.raises(Refusal):
        auth.caller_for(str(user.pk), credential)


def test_a_new_password_ends_calls_renewals_jobs_and_codes(flow, user):
    tokens, code = flow.sign_in(), flow.approve()
    credential = said(call(tokens["access_token"], "credential"))
    type(user).objects.update(password="changed with no signal")
    assert call(tokens["access_token"]).status_code == 401
    assert "access_token" not in flow.refresh(tokens).json() | flow.redeem(code).json()
    with pytest.raises(Refusal):
        auth.caller_for(str(user.pk), credential)
    user.refresh_from_db()
    flow.browser.force_login(user)
    assert "No application is connected" in flow.browser.get("/mcp/account/").text
    assert said(call(flow.sign_in()["access_token"])) == user.username


def test_a_connection_outlasts_a_change_of_secret_key_as_a_session_does(flow, settings):
    tokens = flow.sign_in()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    tokens = flow.refresh(tokens).json()
    settings.SECRET_KEY_FALLBACKS = []
    assert call(tokens["access_token"]).status_code == 200


def test_a_grant_without_a_seal_works_and_gets_one(flow, user):
    tokens = flow.sign_in()
    for model in (AccessToken, RefreshToken):
        model.objects.update(resource=[f"{SITE}/mcp"])
    assert call(tokens["access_token"]).status_code == 200
    tokens = flow.refresh(tokens).json()
    type(user).objects.update(password="another")
    assert call(tokens["access_token"]).status_code == 401


@pytest.mark.parametrize(("password", "status"), [(None, 200), ("another", 401)])
def test_migrating_binds_a_grant_without_a_seal_to_the_password(flow, user, password, status):
    tokens = flow.sign_in()
    for model in (AccessToken, RefreshToken):
        model.objects.update(resource=[f"{SITE}/mcp"])
    emit_post_migrate_signal(0, False, "default", plan=[(Migration("0002", "mcp_app"), False)])
    type(user).objects.update(password=password or user.password)
    assert call(tokens["access_token"]).status_code == status
    assert ("access_token" in flow.refresh(tokens).json()) == (status == 200)


def test_a_grant_counts_only_in_its_own_tenant(flow):
    def within(name):
        return patch.object(tenants, "current", lambda: tenants.Tenant(name=name))

    with within("north"):
        first = flow.sign_in()
    token = flow.refresh(first).json()["access_token"]
    with within("south"):
        assert call(token).status_code in (401, 403)
        assert "No application is connected" in flow.browser.get("/mcp/account/").text
    with within("north"):
        assert call(token).status_code == 200


def test_a_family_is_a_uuid_that_every_database_takes(flow):
    for _ in range(4):
        flow.sign_in()
    assert {token.token_family.version for token in RefreshToken.objects.all()} == {4}


def test_a_call_counts_as_a_use(flow):
    token = flow.sign_in()["access_token"]
    RefreshToken.objects.update(updated=ago(days=1))
    call(token)
    assert RefreshToken.objects.get().updated > ago(minutes=1)


@pytest.mark.parametrize("choice", ["read", "write"])
def test_a_job_has_the_scope_of_its_call(flow, user, choice):
    credential = said(call(flow.sign_in(choice)["access_token"], "credential"))
    assert auth.caller_for(str(user.pk), credential).read_only is (choice == "read")


def test_a_reader_is_asked_to_step_up(flow):
    response = call(flow.sign_in("read")["access_token"], "change")
    assert response.status_code == 403
    for part in ('error="insufficient_scope"', 'scope="mcp:read mcp:write"', "resource_metadata="):
        assert part in response["WWW-Authenticate"]


def test_all_else_that_is_forbidden_looks_unknown(flow, user):
    def looks_unknown(token, tool):
        response = call(token, tool)
        return "WWW-Authenticate" not in response and "Unknown tool" in response.text

    reader = flow.sign_in("read")["access_token"]
    assert looks_unknown(reader, "forbidden")
    assert looks_unknown(reader, "missing")
    assert looks_unknown(Token.objects.issue(user, read_only=True)[1], "change")
    Switch.objects.create(server="default", key=Switch.WRITES, enabled=False)
    assert looks_unknown(reader, "change")


def test_a_browsers_session_is_no_credential(oauth, user):
    browser = http()
    browser.force_login(user)
    assert call(None, client=browser).status_code == 401
