import pytest
from django.contrib.auth.models import Group
from django.db import InterfaceError

from mcp_app import Context, ProtocolError, jobs
from mcp_app.jobs import brokers, heartbeats, records, running, sweeping
from mcp_app.jobs.reporting import InlineReporter
from mcp_app.models import AuditEntry, Heartbeat, Job


@pytest.fixture
def job_id(server, task_client, no_worker, monkeypatch):
    monkeypatch.setattr(brokers, "send", lambda job: True)

    @server.tool(task=True, idempotent=True)
    def work(ctx: Context) -> None:
        Group.objects.create(name=str(Group.objects.count()))

    return task_client.request("tools/call", name="work")["taskId"]


def claim(job_id):
    job = running.queued(job_id)
    return job if job and running.claim(job, 30) else None


def logged():
    return list(AuditEntry.objects.values_list("outcome", "username", "component"))


def sweep_a_week_later():
    past = records.after(-7 * 24 * 3600)
    Job.objects.update(due_at=past, updated_at=past)
    Heartbeat.objects.update(beat_at=past)
    sweeping.give_up()
    sweeping.send_again()


def test_an_ended_job_expires(job_id, task_client, no_worker):
    no_worker(job_id)
    sweeping.keep_house()
    assert task_client.request("tasks/get", taskId=job_id)["status"] == "completed"
    Job.objects.update(due_at=records.after(-1))
    with pytest.raises(ProtocolError, match="expired"):
        task_client.request("tasks/get", taskId=job_id)
    sweeping.keep_house()
    assert not Job.objects.exists() and not Heartbeat.objects.exists()


def test_a_job_that_no_worker_takes_fails_in_the_end(job_id):
    sweep_a_week_later()
    assert jobs.get(job_id).detail == records.UNCLAIMED
    assert logged() == [("lost", "clerk", "tool:work")]


def test_a_job_that_is_cancelled_in_the_queue_is_logged_once(job_id, no_worker):
    assert jobs.cancel(jobs.get(job_id))
    no_worker(job_id)
    sweep_a_week_later()
    assert logged() == [("cancelled", "clerk", "tool:work")]


def test_with_no_unfinished_job_the_sweep_ends(job_id, no_worker):
    assert sweeping.give_up() == sweeping.INTERVAL
    no_worker(job_id)
    assert sweeping.give_up() is None


def test_a_retry_after_a_week_is_not_taken_for_unclaimed(job_id):
    Job.objects.update(call=Job.objects.get().call | {"not_before": records.after(0).isoformat()})
    sweep_a_week_later()
    assert jobs.get(job_id).state == "queued"


def test_an_unanswered_question_ends_the_job(job_id):
    Job.objects.update(state="waiting")
    sweep_a_week_later()
    assert Job.objects.values_list("state", "slot").get() == ("failed", None)


def test_a_worker_that_was_taken_for_dead_cannot_commit(job_id, no_worker):
    stale = claim(job_id)
    sweep_a_week_later()
    no_worker(job_id)
    running.Run(stale, InlineReporter(stale, running.Peer())).perform()
    assert (Group.objects.count(), jobs.get(job_id).state) == (1, "succeeded")


def test_a_job_that_kills_every_worker_is_not_run_for_ever(job_id):
    while claim(job_id):
        sweep_a_week_later()
    job = jobs.get(job_id)
    assert (job.runs, job.state, job.detail) == (3, "failed", records.LOST)
    assert logged() == [("lost", "clerk", "tool:work")] * 3


@pytest.mark.parametrize(("idempotent", "runs"), [(True, 3), (False, 1)])
def test_losing_the_database_is_like_losing_the_worker(server, mcp_client, idempotent, runs):
    @server.tool(task=True, idempotent=idempotent)
    def work() -> None:
        raise InterfaceError

    assert mcp_client.call("work").is_error
    assert Job.objects.values_list("state", "runs").get() == ("failed", runs)


def test_a_job_can_be_cancelled_after_a_run_that_failed_to_commit(job_id):
    first = claim(job_id)
    assert heartbeats.seal(first)
    records.move(first, state="queued")
    assert jobs.cancel(claim(job_id))
