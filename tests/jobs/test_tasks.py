"""The two spellings of tasks."""

import pytest

from mcp_app import Context, Elicit, ProtocolError, ToolError
from mcp_app.core.switches import set_switches
from mcp_app.protocol import tasks
from mcp_app.testing import Client

YES = {"action": "accept"}


@pytest.fixture(autouse=True)
def tools(server):
    server.tool(name="plain")(lambda: 1)
    server.tool(name="slow", task=True)(lambda: 1)
    server.tool(name="strict", task="required")(lambda: 1)

    @server.tool(task=True)
    def refuse() -> None:
        raise ToolError("No.")

    @server.tool(task=True)
    def broken() -> None:
        raise ProtocolError("Broken.", code=4000, data={"why": 1})

    @server.tool(task=True)
    def curious(ctx: Context) -> str:
        ctx.ask(a=Elicit("A?"), b=Elicit("B?"))
        return ctx.ask(a=Elicit("A again?"))["a"].action


@pytest.fixture
def older(server, user):
    return Client(user, server=server, revision="2025-11-25", answers=lambda question: True)


def start(client, name, **task):
    result = client.request("tools/call", name=name, task=task)
    return result.get("task", result)["taskId"]


def error_of(request, *args, **params):
    with pytest.raises(ProtocolError) as raised:
        request(*args, **params)
    return raised.value


def test_a_tools_error_is_a_result_in_the_extension_and_a_failure_before(task_client, older):
    task = task_client.request("tasks/get", taskId=(task_id := start(task_client, "refuse")))
    assert (task["status"], task["result"]["isError"]) == ("completed", True)
    assert older.request("tasks/get", taskId=task_id)["status"] == "failed"
    result = older.request("tasks/result", taskId=task_id)
    assert result["content"][0]["text"] == "No."
    assert result["_meta"][tasks.RELATED_TASK] == {"taskId": task_id}


def test_a_protocol_error_is_kept_whole(task_client, older, mcp_client):
    task = task_client.request("tasks/get", taskId=(task_id := start(task_client, "broken")))
    assert task["status"] == "failed"
    assert task["error"] == {"code": 4000, "message": "Broken.", "data": {"why": 1}}
    assert error_of(older.request, "tasks/result", taskId=task_id).code == 4000
    assert error_of(mcp_client.call, "broken").data == {"why": 1}


def test_answers_may_be_partial_and_keys_are_never_reused(task_client):
    task_id = start(task_client, "curious")

    def answer(**responses):
        task_client.request("tasks/update", taskId=task_id, inputResponses=responses)
        return task_client.request("tasks/get", taskId=task_id)

    assert list(answer(unknown=YES)["inputRequests"]) == ["a", "b"]
    assert list(answer(a=YES)["inputRequests"]) == ["b"]
    (key,) = answer(b=YES)["inputRequests"]
    assert answer(a=YES)["status"] == "input_required"
    assert answer(**{key: {"action": "decline"}})["result"]["content"][0]["text"] == "decline"


def test_tasks_result_carries_the_questions(older):
    task_id = start(older, "curious")
    assert older.request("tasks/get", taskId=task_id)["status"] == "input_required"
    assert older.request("tasks/result", taskId=task_id)["content"][0]["text"] == "accept"
    related = [asked["params"]["_meta"][tasks.RELATED_TASK] for asked in older.questions]
    assert related == [{"taskId": task_id}] * 3
    assert older.notifications[-1]["params"]["status"] == "completed"


def test_get_job_carries_the_questions_too(server, user, task_client, mcp_client, configure):
    configure(JOB_WAIT=0)
    task_id = start(task_client, "curious")
    assert mcp_client.call("get_job", job_id=task_id).data["job_status"] == "waiting"
    able = Client(user, server=server, answers=lambda question: True)
    assert able.call("get_job", job_id=task_id).text == "accept"


def test_tools_say_whether_they_run_as_tasks(older, mcp_client):
    modes = {name: tool.get("execution") for name, tool in older.tools().items()}
    assert modes["plain"] is None
    assert modes["slow"] == {"taskSupport": "optional"}
    assert modes["strict"] == {"taskSupport": "required"}
    assert error_of(start, older, "plain").code == error_of(older.call, "strict").code == -32601
    assert error_of(mcp_client.call, "strict").code == -32021


def test_cancelling_an_ended_task(task_client, older):
    task_id = start(older, "curious")
    assert older.request("tasks/cancel", taskId=task_id)["status"] == "cancelled"
    assert error_of(older.request, "tasks/cancel", taskId=task_id).code == -32602
    assert task_client.request("tasks/cancel", taskId=task_id)["resultType"] == "complete"


def test_the_list_has_pages(older, monkeypatch):
    monkeypatch.setattr(tasks, "PAGE_SIZE", 2)
    made = [start(older, "slow") for _ in range(5)]
    assert [task["taskId"] for task in older.list_all("tasks/list", "tasks")] == made[::-1]
    assert error_of(older.request, "tasks/list", cursor="x").code == -32602


@pytest.mark.parametrize(("asked", "given"), [(5000, 5000), (10**30, 86_400_000), (0, 86_400_000)])
def test_a_requested_ttl_is_capped(older, no_worker, asked, given):
    task = older.request("tools/call", name="slow", task={"ttl": asked})["task"]
    assert given <= task["ttl"] < given + 5000


@pytest.mark.parametrize("task_id", ["", "\0", "é" * 5000, "0" * 32, 7, None])
def test_a_bad_id_is_invalid_params(older, task_id):
    assert error_of(older.request, "tasks/get", taskId=task_id).code == -32602


@pytest.mark.parametrize(("name", "status"), [("broken", "failed"), ("slow", "completed")])
def test_withholding_an_outcome_leaves_the_final_status(server, task_client, name, status):
    task_id = start(task_client, name)
    set_switches(server.name, [f"tool:{name}"], enabled=False)
    task = task_client.request("tasks/get", taskId=task_id)
    assert task["status"] == status
    assert "switched off" in str(task) and "Broken" not in str(task) and "why" not in str(task)
