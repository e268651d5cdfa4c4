"""Calls that wait for a person, through the test client and Django's."""

import jsonschema
import pytest
from bs4 import BeautifulSoup
from django.contrib import admin
from django.contrib.auth.models import Group
from django.http import JsonResponse
from django.test import Client as Browser

from mcp_app import Context, signals
from mcp_app.core.switches import set_switches
from mcp_app.jobs import records, sweeping
from mcp_app.models import AuditEntry, Job, Token
from mcp_app.testing import Client
from tests.jobs.wire import TASKS

ERAS = ["2026-07-28", "2025-11-25", "2025-06-18"]


@pytest.fixture
def refund(server):
    @server.tool(approval=True, permission=lambda request: request.user.username != "gone")
    def refund(ctx: Context, name: str = "refund", password: str = "", amount: int = 1) -> str:
        """Give the money back."""
        Group.objects.create(name=name)
        return f"by {ctx.user}"


@pytest.fixture
def boss(django_user_model, grant):
    grant(boss := django_user_model.objects.create_user("boss"), "mcp_app.approve_job")
    return logged_in(boss)


def logged_in(user):
    browser = Browser()
    browser.force_login(user)
    return browser


def page_of(job_id):
    return f"/mcp/account/approvals/{job_id}/"


def decide(browser, job_id, **fields):
    runs = Job.objects.get(pk=job_id).runs
    return browser.post(page_of(job_id), {"round": runs, **(fields or {"approve": ""})})


def words(response, selector="main"):
    return " ".join(
        BeautifulSoup(response.content, "html.parser").select_one(selector).text.split()
    )


def written():
    return list(Group.objects.values_list("name", flat=True))


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("task", [False, True])
def test_it_waits_and_then_runs_once_as_the_caller(server, user, boss, revision, task):
    @server.tool(approval=True, task=task)
    def refund(name: str, ctx: Context) -> str:
        Group.objects.create(name=f"{name} {Group.objects.count()}")
        return f"by {ctx.user}"

    client = Client(user, server=server, revision=revision)
    handle = client.call("refund", name="lamp")
    job_id = handle.data["job_id"]
    jsonschema.validate(handle.data, client.tools()["refund"]["outputSchema"])
    assert handle.data["approval_url"].endswith(page_of(job_id))
    assert handle.data["approval_url"] in handle.text and not handle.is_error
    assert client.call("get_job", job_id=job_id, wait=False).data == handle.data
    assert written() == []

    assert [decide(boss, job_id).status_code for _ in "12"] == [302, 409]
    assert written() == ["lamp 0"]
    assert client.call("get_job", job_id=job_id).text == "by clerk"
    entry = AuditEntry.objects.get(wrote=True)
    assert (entry.username, entry.detail) == ("clerk", "Approved by boss.")


def test_a_client_that_speaks_tasks_gets_one(refund, task_client, boss):
    task = task_client.request("tools/call", name="refund")
    assert task["status"] == "working" and page_of(task["taskId"]) in task["statusMessage"]
    decide(boss, task["taskId"])
    done = task_client.request("tasks/get", taskId=task["taskId"])
    assert done["result"]["structuredContent"] == {"result": "by clerk"}


def test_a_view_can_need_it(server, mcp_client, boss):
    @server.view(approval=True)
    def whoami(request):
        return JsonResponse({"user": request.user.username})

    decide(boss, job_id := mcp_client.call("whoami").data["job_id"])
    assert mcp_client.call("get_job", job_id=job_id).data == {"user": "clerk"}


def test_an_admin_action_can_need_it(server, admin_user, boss, monkeypatch):
    @admin.action(permissions=["change"])
    def rename(model_admin, request, groups):
        groups.update(name="renamed")

    monkeypatch.setattr(admin.site.get_model_admin(Group), "actions", [rename])
    server.admin_action(Group, "rename", name="rename", approval=True)
    client, group = Client(admin_user, server=server), Group.objects.create(name="old")
    assert "Known: pks" in client.call("rename", ids=[group.pk]).text
    job_id = client.call("rename", pks=[group.pk]).data["job_id"]
    assert written() == ["old"]
    decide(boss, job_id)
    assert written() == ["renamed"]


@pytest.fixture
def groups(server, admin_user):
    writes = {"operations": ["create", "update", "delete"], "writable_fields": ["name"]}
    server.model(Group, fields=["id", "name"], approval=["update", "delete"], **writes)
    return Client(admin_user, server=server)


def rename(client, group, **more):
    changes = [
        {"op": "create", "model": "auth.group", "values": {"name": "extra"}},
        {"op": "update", "model": "auth.group", "pk": group.pk, "values": {"name": "new"}},
    ]
    return client.call("change_records", changes=changes, **more).data


def test_an_operation_holds_its_whole_batch_and_shows_its_rows(groups, boss):
    groups.call("create_record", model="auth.group", values={"name": "old"})
    group = Group.objects.get()
    confirm = rename(groups, group, preview=True)["confirm"]
    job_id = rename(groups, group, confirm=confirm)["job_id"]  # The user's yes is not enough.
    assert f'Update auth.group {group.pk} "old" name"old""new"' in words(boss.get(page_of(job_id)))
    assert words(boss.get(page_of(job_id)), "#totals").count("1 × auth.group") == 2  # noqa: RUF001
    assert written() == ["old"]
    decide(boss, job_id)
    assert sorted(written()) == ["extra", "new"]
    change = groups.call("get_job", job_id=job_id).data["change"]
    assert AuditEntry.objects.get(change=change).detail == "Approved by boss."

    decide(boss, groups.call("undo_change", change=change).data["job_id"])
    assert written() == ["old"]


def test_an_approval_is_for_the_rows_as_they_were_shown(groups, boss):
    job_id = rename(groups, Group.objects.create(name="old"))["job_id"]
    Group.objects.update(name="another's")
    decide(boss, job_id)
    assert "changed since this was approved" in groups.call("get_job", job_id=job_id).text
    assert written() == ["another's"]


@pytest.mark.parametrize("approval", [True, "delete", ["remove"]])
def test_a_misspelt_approval_is_refused(server, approval):
    with pytest.raises(TypeError, match="any of 'create', 'update', 'delete'"):
        server.model(Group, fields=["id"], operations=["delete"], approval=approval)


def test_a_switch_asks_for_it_on_a_server_that_has_no_jobs(server, mcp_client, boss):
    @server.tool
    def refund() -> str:
        return Group.objects.create(name="refund").name

    assert list(mcp_client.tools()) == ["refund"]
    set_switches("test", ["tool:refund"], approval=True)
    assert set(mcp_client.tools()) == {"refund", "get_job", "cancel_job"}
    answer, job_id = mcp_client.call("refund"), Job.objects.get().pk
    # Only an error is valid by the output schema that the client has.
    assert (answer.is_error, answer.data, written()) == (True, None, [])
    assert page_of(job_id) in answer.text
    set_switches("test", ["tool:refund"], approval=False)
    decide(boss, job_id)
    assert mcp_client.call("get_job", job_id=job_id).text == "refund"


def test_a_switch_also_holds_a_job_that_was_queued(server, task_client, no_worker):
    server.tool(name="slow", task=True)(lambda: Group.objects.create(name="slow").name)
    job_id = task_client.request("tools/call", name="slow")["taskId"]
    set_switches("test", ["tool:slow"], approval=True)
    no_worker(job_id)
    assert (Job.objects.get().state, written()) == ("pending", [])


def test_the_client_gets_the_reason_for_a_rejection(refund, mcp_client, boss):
    job_id = mcp_client.call("refund").data["job_id"]
    assert decide(boss, job_id, reject="", reason=" ").status_code == 400
    decide(boss, job_id, reject="", reason="Too late <now>.")
    assert decide(boss, job_id).status_code == 409
    result = mcp_client.call("get_job", job_id=job_id)
    assert result.is_error and "boss rejected" in result.text and "Too late <now>." in result.text
    assert AuditEntry.objects.get(outcome="refused").detail == result.text
    assert written() == []


def test_bad_arguments_trouble_nobody(refund, mcp_client):
    assert "amount" in mcp_client.call("refund", amount="many").text
    assert not Job.objects.exists()


@pytest.mark.parametrize("change", ["permission", "inactive", "token", "off", "read-only"])
def test_permissions_are_checked_again(server, refund, user, boss, change):
    token, secret = Token.objects.issue(user)
    job_id = Client(token=secret, server=server).call("refund").data["job_id"]
    if change == "token":
        token.revoke()
    elif change in ("off", "read-only"):
        set_switches("test", ["tool:refund" if change == "off" else "server:writes"], enabled=False)
    else:
        vars(user).update({"username": "gone"} if change == "permission" else {"is_active": False})
        user.save()
    decide(boss, job_id)
    assert (Job.objects.get().state, written()) == ("failed", [])
    assert AuditEntry.objects.filter(outcome="refused", component="tool:refund").count() == 1


@pytest.mark.parametrize("end", ["expired", "cancelled"])
def test_a_request_that_has_ended_cannot_be_approved(refund, mcp_client, boss, end):
    job_id = mcp_client.call("refund").data["job_id"]
    if end == "expired":
        Job.objects.update(due_at=records.after(-1))
    else:
        mcp_client.call("cancel_job", job_id=job_id)
    assert decide(boss, job_id).status_code == 409
    sweeping.give_up()
    assert Job.objects.values_list("slot", "call").get() == (None, {})
    expected = "in time" if end == "expired" else "cancelled"
    assert expected in mcp_client.call("get_job", job_id=job_id).text
    assert expected in AuditEntry.objects.get(outcome="cancelled").detail
    assert written() == []


def test_who_may_see_and_decide(refund, mcp_client, user, django_user_model, grant, boss):
    job_id = mcp_client.call("refund").data["job_id"]
    stranger = logged_in(django_user_model.objects.create_user("stranger", is_staff=True))
    assert decide(Browser(), job_id).status_code == 302
    assert stranger.get(page_of(job_id)).status_code == decide(stranger, job_id).status_code == 404
    assert "refund" not in words(stranger.get("/mcp/account/approvals/"))
    assert "refund" in words(boss.get("/mcp/account/approvals/"))
    grant(user, "mcp_app.approve_job")
    assert "cannot approve your own" in words(logged_in(user).get(page_of(job_id)))
    assert (decide(logged_in(user), job_id).status_code, written()) == (403, [])
    grant(user, "mcp_app.approve_own_job")
    decide(logged_in(user), job_id)
    assert written() == ["refund"]


def trusting(get_response):
    """As middleware does that takes an API key for a login."""

    def middleware(request):
        if key := request.headers.get("X-Api-Key"):
            request.user = Token.objects.get(pk=key).user
        return get_response(request)

    return middleware


def test_no_token_and_no_tool_can_approve(server, refund, mcp_client, boss, admin_user, settings):
    job_id = mcp_client.call("refund").data["job_id"]
    server.tool(name="click")(lambda: decide(boss, job_id).status_code)
    assert Client(admin_user, server=server).call("click").text == "403"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.trusting"]
    token, secret = Token.objects.issue(admin_user)
    assert decide(Browser(headers={"X-Api-Key": str(token.pk)}), job_id).status_code == 403
    decide(Browser(headers={"Authorization": f"Bearer {secret}"}), job_id)
    assert (Job.objects.get().state, written()) == ("pending", [])


def test_the_page_shows_arguments_as_text_and_no_secret(refund, mcp_client, boss):
    name = "<b>lamp</b>\u202e"
    job_id = mcp_client.call("refund", name=name, password="hunter2").data["job_id"]
    page = boss.get(page_of(job_id))
    assert "clerk asks to run refund" in words(page) and "Give the money back." in words(page)
    assert words(page, "#arguments") == r'name"<b>lamp</b>\u202e"password"[redacted]"'
    decide(boss, job_id)
    assert written() == [name] and "hunter2" not in str(Job.objects.values().get())


def test_what_the_client_adds_later_needs_approving_too(server, user, boss):
    @server.tool(approval=True)
    def pay(ctx: Context) -> None:
        schema = {"type": "object", "properties": {"to": {"type": "string"}}}
        Group.objects.create(name=ctx.elicit("To whom?", schema).data["to"])

    client = Client(user, server=server, answers=[{"to": "Mallory"}])
    decide(boss, job_id := client.call("pay").data["job_id"])
    assert client.call("get_job", job_id=job_id).data["job_status"] == "pending"
    assert "Mallory" in words(boss.get(page_of(job_id)), "#answers") and written() == []
    assert decide(boss, job_id, approve="", round=0).status_code == 409  # The earlier page.
    decide(boss, job_id)
    assert written() == ["Mallory"]


def test_signals_tell_the_project(refund, mcp_client, boss):
    heard = []

    def hear(job, signal, sender, **details):
        heard.append((job.tool, {name: str(value) for name, value in details.items()}))
        raise OSError("The mail server is down.")

    signals.approval_requested.connect(hear)
    signals.approval_decided.connect(hear)
    try:
        handle = mcp_client.call("refund").data
        decide(boss, handle["job_id"])
    finally:
        signals.approval_requested.disconnect(hear)
        signals.approval_decided.disconnect(hear)
    assert heard == [
        ("refund", {"url": handle["approval_url"]}),
        ("refund", {"user": "boss", "approved": "True", "reason": ""}),
    ]
    assert written() == ["refund"]


def test_an_approved_call_is_not_run_again_though_it_is_idempotent(server, user, boss):
    server.tool(name="pay", approval=True, idempotent=True)(lambda: None)
    Client(user, server=server, capabilities=TASKS).request("tools/call", name="pay")
    assert Job.objects.get().spare_runs == 0
