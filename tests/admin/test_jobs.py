import pytest
from django.contrib.admin.models import LogEntry

from mcp_app import Context, ToolError
from mcp_app.models import Job
from mcp_app.testing import Client
from tests.admin.pages import MARKUP, ROOT, assert_inert, parse, text, texts
from tests.admin.test_try_it import answer, run

JOBS = f"{ROOT}job/"
CAPABILITIES = {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}


@pytest.fixture
def start(server, user):
    @server.tool(task=True)
    def export(ctx: Context, fail: bool = False, ask: bool = False) -> list[dict]:
        if fail:
            raise ToolError(MARKUP)
        if ask and not ctx.elicit("Sure?"):
            return []
        return [{"month": "March"}]

    def start(**arguments):
        client = Client(user, server=server, capabilities=CAPABILITIES)
        return client.exchange("tools/call", {"name": "export", "arguments": arguments})["taskId"]

    return start


def test_result_is_for_its_owner_and_those_permitted(staff_client, start, operator):
    page = f"{JOBS}{start()}/change/"
    assert staff_client("view_job_result").get(page).status_code == 403
    assert "March" not in text(staff_client("view_job").get(page))
    assert texts(staff_client("view_job", "view_job_result").get(page), "#job td") == ["March"]
    Job.objects.update(user_id=operator.pk)
    assert "March" in text(staff_client("view_job").get(page))


@pytest.mark.parametrize(
    ("value", "suffix", "content"),
    [("a,b\n1,2", ".txt", b"a,b\n1,2"), ({"n": 1}, ".json", b'{\n  "n": 1\n}')],
)
def test_a_result_is_a_download(server, user, staff_client, value, suffix, content):
    server.tool(name="export", task=True)(lambda: value)
    client = Client(user, server=server, capabilities=CAPABILITIES)
    page = f"{JOBS}{client.request('tools/call', name='export')['taskId']}/download/"
    assert staff_client("view_job").get(page).status_code == 403
    download = staff_client("view_job", "view_job_result").get(page)
    assert download["Content-Disposition"].endswith(f'{suffix}"')
    assert download.getvalue() == content


def test_error_is_shown_as_text(admin_client, start):
    assert_inert(admin_client.get(f"{JOBS}{start(fail=True)}/change/"))
    assert_inert(admin_client.get(JOBS))


def test_list_follows_a_job_until_it_is_cancelled(staff_client, start):
    start()
    job_id = start(ask=True)
    client = staff_client("view_job")
    (followed,) = parse(client.get(JOBS)).select("#jobs[data-poll]")
    assert "Waiting" in followed.text
    assert client.post(f"{JOBS}{job_id}/cancel/").status_code == 403

    client = staff_client("view_job", "cancel_job")
    everything = list(Job.objects.values_list("pk", flat=True))
    data = {"action": "cancel", "index": 0, "_selected_action": everything}
    assert "Cancelled 1 job." in text(client.post(JOBS, data, follow=True), ".messagelist")
    assert LogEntry.objects.get().object_id == job_id
    update = parse(client.get(followed["data-poll"])).find(id=followed["id"])
    assert "Cancelled" in update.text
    assert staff_client().get(followed["data-poll"]).status_code == 403


def test_a_call_that_waits_for_approval_links_to_its_page(server, mcp_client, admin_client):
    server.tool(name="refund", approval=True)(lambda: None)
    handle = mcp_client.call("refund").data
    for page in (JOBS, f"{JOBS}{handle['job_id']}/change/"):
        assert parse(admin_client.get(page)).find("a", href=handle["approval_url"])
    assert "/approvals/" in str(parse(run(admin_client, "tool:refund")).select_one("#trial"))


def test_trying_a_job_carries_its_question(admin_client, start):
    asked = run(admin_client, "tool:export", ask="true")
    assert "Sure?" in text(asked, "#trial")
    assert texts(answer(admin_client, "tool:export", asked), "#trial td") == ["March"]


def test_filters_cannot_probe_arguments_or_results(staff_client, start):
    start()
    client = staff_client("view_job")
    assert texts(client.get(JOBS, {"state__exact": "succeeded", "tool": "export"}), ".field-tool")
    for field in ("outcome", "call", "answers", "report"):
        assert client.get(JOBS, {f"{field}__contains": "March"}).status_code == 400
