import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oauth2_provider.models import Grant

from mcp_app import auth
from mcp_app.exceptions import Refusal
from tests.admin.pages import fields_of, parse, text, texts
from tests.auth.flows import BROWSER, CALLBACK, SITE, Flow, call, http, register, returned, said


def test_a_stranger_is_sent_to_the_projects_login_page(flow):
    response = http().get(flow.url())
    assert response["Location"].startswith("/accounts/login/?next=/mcp/oauth/authorize")


@pytest.mark.parametrize("path", ["/mcp/oauth/authorize", "/mcp/oauth/authorize/"])
def test_the_page_names_the_client_the_host_and_the_rights(flow, path):
    response = flow.ask(path=path)
    for words in ("Assistant", "Shop", "clerk", "assistant.example", "read and write"):
        assert words in response.text
    assert response["X-Frame-Options"] == "DENY"
    assert "write" not in flow.ask(scope="mcp:read").text
    assert not Grant.objects.exists()


def test_a_clients_name_stays_text(oauth, user):
    name = "<script>x</script>\u202e\n" + "n" * 500
    page = Flow(user, register(client_name=name).json()["client_id"]).ask().text
    assert "&lt;script&gt;x&lt;/script&gt; nnn" in page
    assert "n" * 100 not in page


def test_a_programs_scheme_cannot_pose_as_a_site(oauth, user):
    uri = "other://claude.ai/callback"
    page = Flow(user, register(redirect_uris=[uri]).json()["client_id"]).ask(redirect_uri=uri).text
    assert "other://" in page
    assert "claude.ai" not in page


def test_the_answer_carries_state_and_issuer(flow):
    expected = {"state": "s t&ate", "iss": f"{SITE}/mcp/oauth"}
    allowed = returned(flow.browser.post(flow.url(), {"allow": "write"}))
    assert allowed.pop("code") != Grant.objects.get().code
    assert allowed == expected
    denied = returned(flow.browser.post(flow.url(), {"deny": "deny"}))
    assert denied.items() >= (expected | {"error": "access_denied"}).items()


def test_another_site_cannot_approve_for_the_user(flow, user, settings):
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "csrf" not in name]
    browser = http(enforce_csrf_checks=True)
    browser.force_login(user)
    assert browser.post(flow.url(), {"allow": "write"}).status_code == 403
    assert browser.get(flow.url(allow="write", approval_prompt="auto")).status_code == 200
    assert not Grant.objects.exists()


@pytest.mark.parametrize(
    ("asked", "choice", "granted"),
    [
        ("mcp:read mcp:write", "read", "mcp:read"),
        ("mcp:read", "write", "mcp:read"),
        ("mcp:read offline_access", "write", "mcp:read"),
        ("mcp:write", "write", "mcp:read mcp:write"),
        ("openid profile admin", "write", "mcp:read mcp:write"),
        (None, "write", "mcp:read mcp:write"),
    ],
)
def test_the_grant_is_what_was_asked_for_and_approved(flow, asked, choice, granted):
    assert flow.sign_in(choice, scope=asked)["scope"] == granted


@pytest.mark.parametrize(
    "change",
    [
        {"client_id": "unknown"},
        {"client_id": None},
        {"client_id": "a\0"},
        {"redirect_uri": "https://other.example/callback"},
        {"redirect_uri": f"{CALLBACK}/more"},
        {"redirect_uri": f"{CALLBACK}?more"},
        {"redirect_uri": "https://assistant.example:8443/callback"},
    ],
)
def test_an_unknown_client_or_address_is_never_redirected_to(flow, change):
    for response in (flow.ask(**change), flow.browser.post(flow.url(**change), {"allow": "write"})):
        assert response.status_code == 400
        assert "Location" not in response
        assert "<a " not in response.text


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": "code token"}, "unauthorized_client"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"resource": [f"{SITE}/mcp", f"{SITE}/mcp/staff"]}, "invalid_target"),
    ],
)
def test_a_faulty_request_is_reported_to_the_client(flow, change, error):
    answer = returned(flow.browser.post(flow.url(**change), {"allow": "write"}))
    assert (answer["error"], answer["iss"]) == (error, f"{SITE}/mcp/oauth")
    assert not Grant.objects.exists()
    shown = flow.browser.get(flow.url(**change), headers=BROWSER)
    assert shown.status_code == 400
    assert "refresh" not in shown.text


NAMES = ["client_id", "redirect_uri", "scope", "state", "resource", "code_challenge", "user"]
NAMES += ["code", "code_verifier", "client_secret", "client", "response_mode"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.dictionaries(st.sampled_from(NAMES), st.text(max_size=9) | st.just("http://["), max_size=2)
)
def test_any_parameters_get_an_answer(flow, changes):
    assert flow.browser.post(flow.url(**changes), {"allow": "write"}).status_code in (302, 400)
    assert flow.redeem(**{"code": flow.approve()} | changes).status_code in (200, 400, 401)


def test_a_user_sees_and_ends_only_their_own_connections(flow, django_user_model):
    earlier, tokens = flow.sign_in("read"), flow.sign_in()
    address = flow.browser.get("/mcp/oauth/connections")["Location"]
    (connection,) = flow.browser.get(address).context["connections"]
    other = Flow(django_user_model.objects.create_user("other")).browser
    assert "Assistant" not in other.get(address).text
    other.post(address, {"client": connection.client.key})
    assert said(call(tokens["access_token"])) == "clerk"
    flow.browser.post(address, {"client": connection.client.key})
    assert call(tokens["access_token"]).status_code == 401
    assert flow.refresh(tokens).status_code == flow.refresh(earlier).status_code == 400


def can(tokens):
    """What a client's tokens can still do."""
    token = tokens.get("access_token")
    return [tool for tool in ("whoami", "change") if call(token, tool).status_code == 200]


@pytest.mark.parametrize("is_redeemed", [True, False])
@pytest.mark.parametrize("answer", [{"deny": "deny"}, {"allow": "read"}])
def test_a_later_answer_to_one_link_takes_back_the_first(flow, answer, is_redeemed):
    code = flow.approve(state="one link")
    first = flow.redeem(code).json() if is_redeemed else None
    again = returned(flow.browser.post(flow.url(state="one link"), answer))
    assert can(first or flow.redeem(code).json()) == []
    assert can(flow.redeem(again.get("code")).json()) == ["whoami"] * ("allow" in answer)


def test_one_link_leaves_one_grant(flow):
    first = flow.sign_in(state="one link")
    codes = [flow.approve(state="one link") for _ in range(2)]  # A double click.
    rest = [flow.redeem(code).json() for code in reversed(codes)]
    assert [can(tokens) for tokens in (first, *rest)] == [[], ["whoami", "change"], []]


def test_read_only_ends_what_could_write_at_that_server(flow, user, django_user_model):
    writer, code = flow.sign_in(), flow.approve()
    job = said(call(writer["access_token"], "credential"))
    elsewhere = flow.sign_in(resource=f"{SITE}/mcp/staff")
    another = Flow(django_user_model.objects.create_user("other"), flow.client_id).sign_in()
    assert "can no longer change anything" in flow.ask().text
    reader = flow.sign_in("read")
    assert (can(writer), can(reader), can(another)) == ([], ["whoami"], ["whoami", "change"])
    assert flow.refresh(writer).status_code == flow.redeem(code).status_code == 400
    assert said(call(elsewhere["access_token"], "change", "/mcp/staff")) == "changed"
    with pytest.raises(Refusal):
        auth.caller_for(str(user.pk), job)


def test_denying_a_step_up_leaves_the_connection(flow):
    tokens = flow.sign_in("read")
    flow.browser.post(flow.url(), {"deny": "deny"})
    assert can(tokens) == ["whoami"]


def test_disconnecting_ends_a_code_that_waits(flow):
    flow.sign_in()
    code, page = flow.approve(), flow.browser.get("/mcp/account/")
    flow.browser.post("/mcp/account/", {"client": parse(page).select_one("[name=client]")["value"]})
    assert flow.redeem(code).status_code == 400


def test_an_answer_counts_only_for_the_user_who_was_asked(flow, django_user_model):
    form = fields_of(flow.ask(), "form:has([name=allow])") | {"allow": "write"}
    flow.browser.force_login(django_user_model.objects.create_user("other"))
    page = flow.browser.post(flow.url(), form)
    assert (page.status_code, "now logged in as other" in page.text) == (403, True)
    assert not Grant.objects.exists()


def test_the_wrong_user_can_log_out_and_come_back(flow):
    assert flow.browser.post(flow.url(), {"log_out": ""})["Location"] == flow.url()
    assert flow.ask()["Location"].startswith("/accounts/login/?next=/mcp/oauth/authorize")


def test_each_answer_leads_to_its_own_words(flow):
    answers = [{"allow": "write"}, {"allow": "read"}, {"deny": "deny"}]
    said = [text(flow.browser.post(flow.url(), a, headers=BROWSER), "h1") for a in answers]
    assert [words.split()[-1] for words in said] == ["write", "only", "request"]


@pytest.mark.parametrize(
    "change", [{"client_id": "x"}, {"code_challenge": None}, {"resource": "x"}]
)
def test_a_failure_keeps_the_protocols_words_out_of_sight(flow, change):
    page = flow.browser.get(flow.url(**change), headers=BROWSER)
    shown, _, folded = page.text.partition("<main")[2].partition("<details>")
    assert not any(word in shown.lower() for word in ("client_id", "challenge", "resource"))
    assert any(word in folded.lower() for word in ("client_id", "challenge", "resource"))


def test_two_clients_of_one_name_are_told_apart(flow, user):
    twin = Flow(user)
    for each in (flow, twin):
        assert each.client_id[:8] in text(each.ask(), "dl")
        each.sign_in()
    first, second = texts(flow.browser.get("/mcp/account/"), "#connections section")
    assert (twin.client_id[:8] in first, flow.client_id[:8] in second) == (True, True)
