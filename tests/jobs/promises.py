"""What must hold wherever jobs run. A subclass gives the ``wire`` fixture."""

import time
from uuid import uuid4

import pytest

from tests.jobs.wire import Wire, until


class Promises:
    paced = 3

    def test_progress_is_live_while_the_jobs_transaction_is_open(self, wire, note):
        arguments = {"note": note.path, "rows": 1}
        with wire.stream("tools/call", {}, name="hold", arguments=arguments) as messages:
            seen = [next(messages)["params"]["progress"] for _ in range(3)]
            assert seen == sorted(set(seen))
            assert wire.written(note) == 0
            note.release()
            assert list(messages)[-1]["result"]["content"][0]["text"].startswith("root on")
        assert wire.written(note) == 1

    def test_a_flood_of_progress_is_coalesced_and_the_last_arrives(self, wire):
        progress, result = wire.call("count", to=100_000)
        assert progress[-1]["progress"] == result["structuredContent"]["result"] == 100_000
        assert len(progress) < 1000

    def test_cancel_stops_it_at_the_next_ctx_call_and_undoes_it(self, wire, note):
        task_id = wire.submit("hold", note=note.path, rows=1, quiet=True)
        note.wait_for("holding")
        wire.cancel(task_id)
        assert wire.get(task_id)["status"] == "cancelled"
        note.release()
        note.wait_for("end")
        assert "passed" not in note.events
        assert wire.call("count", to=1)[1]["structuredContent"] == {"result": 1}
        assert (wire.written(note), wire.get(task_id)["status"]) == (0, "cancelled")

    def test_a_job_past_its_limit_fails_though_it_never_calls_ctx(self, wire, note):
        task = wire.settled(wire.submit("hold_briefly", note=note.path, rows=1, quiet=True))
        assert "time limit" in task["error"]["message"]
        note.release()
        note.wait_for("end")
        assert wire.written(note) == 0

    @pytest.mark.parametrize("what", ["token", "user", "tool", "writes"])
    @pytest.mark.parametrize("tool", ["write_unawares", "commit_unawares"])
    def test_a_job_commits_nothing_once_it_is_withdrawn(self, wire, note, what, tool):
        name = uuid4().hex
        own = Wire(wire, wire.call("enrol", name=name)[1]["content"][0]["text"])
        own.submit(tool, note=note.path)
        note.wait_for("holding")
        assert not wire.call("withdraw", what=what, name=name, tool=tool)[1]["isError"]
        note.release()
        note.wait_for("end")
        until(lambda: wire.call("state_of", name=name)[1]["content"][0]["text"] == "failed")
        wire.call("withdraw", what=what, name=name, tool=tool, back=True)
        until(lambda: "result" in wire.send("tools/call", {}, name=tool)[-1])
        assert wire.written(note) == 0

    def test_a_job_that_is_withdrawn_stops_before_it_writes(self, wire, note):
        name = uuid4().hex
        own = Wire(wire, wire.call("enrol", name=name)[1]["content"][0]["text"])
        own.submit("read_forever", note=note.path)
        note.wait_for("start")
        wire.call("withdraw", what="user", name=name, tool="")
        note.wait_for("end")

    def test_an_async_job_reports_and_reads(self, wire):
        progress, result = wire.call("count_async", to=3)
        assert progress[-1]["progress"] == result["structuredContent"]["result"] == 3

    def test_a_waiting_job_holds_no_worker(self, wire):
        waiting = [wire.submit("confirm") for _ in range(10)]
        for task_id in waiting:
            (key,) = wire.settled(task_id)["inputRequests"]
        for task_id in waiting:
            wire.send("tasks/update", taskId=task_id, inputResponses={key: {"action": "accept"}})
        until(lambda: all(wire.get(task_id)["status"] == "completed" for task_id in waiting))

    def test_cancel_job_is_as_prompt(self, wire, note):
        job_id = wire.submit("hold", note=note.path, rows=1, quiet=True)
        note.wait_for("holding")
        stopped = wire.call("cancel_job", job_id=job_id)[1]["structuredContent"]
        note.release()
        note.wait_for("end")
        assert stopped["job_status"] == "cancelled" and "passed" not in note.events

    def test_a_celery_task_keeps_to_its_rate_limit(self, wire):
        began = time.time()
        tasks = [wire.submit("clock") for _ in range(self.paced)]
        starts = sorted(wire.settled(t)["result"]["structuredContent"]["result"] for t in tasks)
        assert all(start >= began + turn / 5 for turn, start in enumerate(starts))
