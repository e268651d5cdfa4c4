"""Jobs through the test client, where they run inline."""

import threading
from decimal import Decimal

import jsonschema
import pytest
from django.contrib.auth.models import AnonymousUser, Group
from django.core.exceptions import PermissionDenied
from django.http import JsonResponse
from django.utils import translation
from pydantic import BaseModel, ConfigDict

from mcp_app import Context, ProtocolError, Server, ToolError
from mcp_app.jobs import records
from mcp_app.models import AuditEntry, Change, Job, Token
from mcp_app.runtime.tenants import Tenant
from mcp_app.testing import Client
from tests.jobs.wire import TASKS

ERAS = ["2026-07-28", "2025-11-25", "2025-06-18"]


def submit(client, name, **arguments):
    return client.request("tools/call", name=name, arguments=arguments)["taskId"]


@pytest.fixture
def export(server):
    @server.tool(task=True, permission=lambda request: request.user.username != "gone")
    def export(ctx: Context, months: int = 3) -> str:
        Group.objects.create(name=f"{ctx.user} {Group.objects.count()}")
        for month in range(1, months + 1):
            ctx.progress(month, months, "month")
        ctx.log("exported")
        return f"for {ctx.user}"


@pytest.mark.parametrize("revision", ERAS)
def test_a_plain_call_gets_progress_and_the_result(server, user, export, revision):
    threads = set(threading.enumerate())
    client = Client(user, server=server, revision=revision)
    assert client.call("export").data == {"result": "for clerk"}
    assert [each["progress"] for each in client.progress] == [1, 2, 3]
    assert client.notifications[-1]["params"]["data"] == "exported"
    assert Job.objects.get().state == "succeeded"
    entry = AuditEntry.objects.get(component="tool:export")
    assert entry.wrote and Change.objects.get(pk=entry.change).counts["create"] == {"auth.group": 1}
    assert {each.name for each in set(threading.enumerate()) - threads} <= {"mcp_app.limits"}


def test_job_tools_and_capabilities_come_with_the_first_job(server, mcp_client):
    server.tool(name="plain")(lambda: 1)
    assert list(mcp_client.tools()) == ["plain"]
    assert "extensions" not in mcp_client.request("server/discover")["capabilities"]
    server.tool(name="slow", task=True)(lambda: 1)
    assert set(mcp_client.tools()) == {"plain", "slow", "get_job", "cancel_job"}
    assert (
        mcp_client.request("server/discover")["capabilities"]["extensions"] == TASKS["extensions"]
    )


@pytest.mark.parametrize("error", [ToolError("No such year."), KeyError("hunter2")])
def test_a_failed_job_leaves_no_writes_and_leaks_nothing(server, mcp_client, caplog, error):
    @server.tool(task=True)
    def fail(password: str) -> None:
        Group.objects.create(name="half")
        raise error

    result = mcp_client.call("fail", password="hunter2")
    assert result.is_error
    assert ("No such year." in result.text) == isinstance(error, ToolError)
    assert not Group.objects.exists()
    assert "hunter2" not in result.text + caplog.text + str(Job.objects.values().get())


def test_arguments_and_results_survive_the_row(server, mcp_client):
    @server.tool(task=True)
    def echo(text: str, amount: Decimal, big: int) -> dict[str, str | int]:
        return {"z": text, "a": str(amount), "big": big}

    given = {"text": "a\0'é😀", "amount": "0.12345678901234567890123", "big": 2**63 + 1}
    assert list(mcp_client.call("echo", given).data.items()) == [
        ("z", given["text"]),
        ("a", given["amount"]),
        ("big", given["big"]),
    ]


def test_a_view_runs_as_a_job(server, mcp_client):
    @server.view(task=True)
    def whoami(request):
        return JsonResponse({"user": request.user.username})

    assert mcp_client.call("whoami").data == {"user": "clerk"}
    assert Job.objects.get().tool == "whoami"


def test_a_mounted_job_runs(server, mcp_client):
    inner = Server("inner")
    inner.tool(name="slow", task=True)(lambda: "done")
    server.mount(inner, prefix="in_")
    assert mcp_client.call("in_slow").text == "done"


def closing(get_response):
    def middleware(request):
        if Group.objects.filter(name="closed").exists():
            raise PermissionDenied
        with translation.override(request.headers.get("X-Language", "en")):
            return get_response(request)

    return middleware


def test_the_hosts_middleware_runs_around_the_job(server, user, settings, no_worker):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.closing"]
    server.tool(name="language", task=True)(lambda: translation.get_language())
    client = Client(user, server=server, capabilities=TASKS, headers={"X-Language": "de"})
    first, second = submit(client, "language"), submit(client, "language")
    no_worker(first)
    assert records.result_of(Job.objects.get(pk=first)).text == "de"
    Group.objects.create(name="closed")
    no_worker(second)
    assert "middleware refused" in Job.objects.get(pk=second).detail


@pytest.mark.parametrize("change", ["permission", "inactive", "token"])
def test_the_gate_is_asked_again_at_the_start(server, user, export, no_worker, change):
    token, secret = Token.objects.issue(user)
    job_id = submit(Client(token=secret, server=server, capabilities=TASKS), "export")
    if change == "token":
        token.delete()
    else:
        vars(user).update({"username": "gone"} if change == "permission" else {"is_active": False})
        user.save()
    no_worker(job_id)
    assert Job.objects.get().state == "failed"
    assert not Group.objects.exists()


def test_a_job_runs_in_no_tenant_but_its_own(export, task_client, no_worker):
    job_id = submit(task_client, "export")
    with Tenant(name="east", tables="east").enter():  # No middleware here will choose it.
        no_worker(job_id)
    assert "did not choose its tenant" in Job.objects.get().detail
    assert AuditEntry.objects.get().outcome == "refused" and not Group.objects.exists()


def test_a_result_is_withheld_once_the_tool_is_forbidden(user, export, task_client):
    job_id = submit(task_client, "export")
    user.username = "gone"
    user.save()
    assert task_client.request("tasks/get", taskId=job_id)["result"]["isError"]
    said = task_client.call("get_job", job_id=job_id).text
    assert "for clerk" not in said and "The job succeeded." in said


def test_only_the_owner_reaches_a_job(server, export, task_client, admin_user, no_worker):
    job_id = submit(task_client, "export")
    modern = Client(admin_user, server=server, capabilities=TASKS)
    older = Client(admin_user, server=server, revision="2025-11-25")
    for client, method in [
        *((modern, name) for name in ("get", "update", "cancel")),
        *((older, name) for name in ("get", "result", "cancel")),
    ]:
        with pytest.raises(ProtocolError, match="Unknown task"):
            client.request(f"tasks/{method}", taskId=job_id)
    assert older.request("tasks/list") == {"tasks": []}
    assert modern.call("get_job").data == {"jobs": []}
    for tool in ("get_job", "cancel_job"):
        assert "Unknown job" in modern.call(tool, job_id=job_id).text
    assert task_client.request("tasks/get", taskId=job_id)["status"] == "working"


def test_anonymous_callers_cannot_list_each_others_jobs(db, server, export):
    client = Client(AnonymousUser(), server=server, revision="2025-11-25")
    client.request("tools/call", name="export", task={})
    assert client.request("tasks/list") == {"tasks": []}
    assert client.call("get_job").is_error


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")
    job_id: int


@pytest.mark.parametrize(
    ("hint", "value"), [(str, "a"), (Strict, {"job_id": 1}), (dict[str, int], {"job_status": 1})]
)
def test_a_handle_fits_the_output_schema(server, mcp_client, configure, no_worker, hint, value):
    configure(JOB_WAIT=0)

    @server.tool(task=True)
    def slow() -> hint:
        return value

    schema = mcp_client.tools()["slow"]["outputSchema"]
    handle = mcp_client.call("slow")
    assert not handle.is_error
    jsonschema.validate(handle.data, schema)
    job_id = handle.data["job_id"]
    assert mcp_client.call("get_job", job_id=f" {job_id.upper()} ").data == handle.data
    no_worker(job_id)
    result = mcp_client.call("get_job", job_id=job_id).data
    jsonschema.validate(result, schema)
    assert result in (value, {"result": value})


def test_the_cap_counts_open_jobs_of_one_user(
    server, export, task_client, admin_user, configure, no_worker
):
    configure(MAX_JOBS_PER_USER=2)
    first, _ = submit(task_client, "export"), submit(task_client, "export")
    assert "2 jobs open" in task_client.call("export").text
    submit(Client(admin_user, server=server, capabilities=TASKS), "export")
    assert task_client.call("cancel_job", job_id=first).data["job_status"] == "cancelled"
    submit(task_client, "export")
    no_worker(first)
    assert not Group.objects.exists()


def test_a_second_message_does_not_run_the_job_again(export, task_client, no_worker):
    job_id = submit(task_client, "export")
    no_worker(job_id)
    no_worker(job_id)
    assert Group.objects.count() == 1


def test_a_job_over_its_limit_is_undone(server, task_client):
    @server.tool(task=True, timeout=0.01)
    def endless(ctx: Context) -> None:
        Group.objects.create(name="half")
        while True:
            ctx.progress(1)

    task = task_client.request("tasks/get", taskId=submit(task_client, "endless"))
    assert task["status"] == "failed"
    assert "time limit of 0.01 seconds" in task["error"]["message"]
    assert not Group.objects.exists()


@pytest.mark.parametrize("revision", ERAS)
def test_a_job_asks_a_plain_client_twice(server, user, revision):
    @server.tool(task=True)
    def careful(ctx: Context) -> list[bool]:
        Group.objects.create(name="once")
        return [bool(ctx.elicit("Sure?")), bool(ctx.elicit("Really?"))]

    client = Client(user, server=server, revision=revision, answers=[True, False])
    assert client.call("careful").data == {"result": [True, False]}
    assert (Job.objects.get().runs, Group.objects.count()) == (3, 1)


@pytest.mark.parametrize("revision", ERAS)
def test_before_asks_while_no_job_exists(server, user, revision):
    def check(ctx, arguments):
        if not ctx.elicit(f"Export {arguments['year'] + 1}?", key="sure"):
            raise ToolError("Declined.")

    @server.tool(task=True, before=check)
    def export(year: int, ctx: Context) -> str:
        return ctx.elicit(f"Export {year + 1}?", key="sure").action

    client = Client(user, server=server, revision=revision, answers=[False, True])
    assert client.call("export", year="2025").text == "Declined."
    assert not Job.objects.exists()
    assert client.call("export", year=2025).text == "accept"
    assert Job.objects.get().runs == 1


def test_a_question_that_the_client_cannot_answer_ends_the_job(server, mcp_client):
    @server.tool(task=True)
    def careful(ctx: Context) -> None:
        ctx.elicit("Sure?")

    assert "elicitation" in mcp_client.call("careful").text


def test_an_async_before_guards_a_view(server, user):
    async def check(ctx, arguments):
        if not await ctx.elicit("Sure?"):
            raise ToolError("Declined.")

    server.view(name="page", task=True, before=check)(lambda request: JsonResponse({}))
    assert Client(user, server=server, answers=[False]).call("page").text == "Declined."
    assert not Job.objects.exists()


def test_any_report_can_be_stored(server, task_client):
    @server.tool(task=True)
    def odd(ctx: Context) -> None:
        ctx.progress(Decimal(2), float("inf"), "a\0\udc80" * 5000)
        ctx.progress(float("nan"))

    task_client.request("tools/call", name="odd", _meta={"progressToken": None})
    job = Job.objects.get()
    assert (job.state, job.report["progress"], job.report["total"]) == ("succeeded", 2, None)


def test_the_last_fifty_log_entries_are_kept(server, mcp_client):
    @server.tool(task=True)
    def chatter(ctx: Context) -> None:
        for number in range(60):
            ctx.log(number)

    mcp_client.call("chatter")
    assert [each["params"]["data"] for each in mcp_client.notifications] == list(range(10, 60))


def test_a_queued_job_keeps_headers_but_no_credentials(server, user, export, no_worker):
    headers = {"X-Tenant": "acme", "X-Api-Key": "hunter2", "Cookie": "id=hunter2"}
    _, secret = Token.objects.issue(user)
    submit(Client(token=secret, server=server, capabilities=TASKS, headers=headers), "export")
    row = str(Job.objects.values().get())
    assert "acme" in row and "hunter2" not in row and secret not in row


def test_jobs_stored_by_the_first_release_open_and_run(
    server, user, export, task_client, no_worker
):
    request = {"path": "/mcp", "header_map": {"host": "localhost"}, "scheme": "http"}
    request |= {"script_name": "", "query_string": "", "remote_addr": "127.0.0.1"}
    call = {"arguments": {}, "request": request, "meta": {}, "client": "old", "capabilities": {}}
    result = {"content": [], "structured": '{"result":1.10}', "is_error": False, "meta": None}
    stored = {"server": "test", "tool": "export", "user_id": str(user.pk), "retention": 60}
    stored["due_at"] = records.after(60)
    queued = Job.objects.create(**stored, slot=0, call=call)
    ended = Job.objects.create(**stored, state="succeeded", runs=1, outcome={"result": result})
    no_worker(queued.pk)
    assert task_client.call("get_job", job_id=queued.pk).text == "for clerk"
    assert float(task_client.call("get_job", job_id=ended.pk).data["result"]) == 1.1


def test_anonymous_callers_share_one_cap(db, server, export, no_worker, configure):
    configure(MAX_JOBS_PER_USER=1)
    first, second = (Client(AnonymousUser(), server=server, capabilities=TASKS) for _ in "12")
    submit(first, "export")
    assert "the limit" in second.call("export").text
