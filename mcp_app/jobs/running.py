"""One run of a job: claim it, make its call as its user, and record how that ended."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from datetime import datetime, timedelta
from functools import partial
from time import monotonic, sleep
from typing import Any

from django.db import close_old_connections, connections
from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone

from mcp_app import auth
from mcp_app.conf import conf
from mcp_app.core import calls
from mcp_app.core.components import Component
from mcp_app.core.content import Result
from mcp_app.core.context import Call, Peer
from mcp_app.core.gate import Gate
from mcp_app.core.questions import Answers, InputRequired
from mcp_app.core.registry import servers
from mcp_app.exceptions import (
    DATABASE_DOWN,
    ApprovalRequired,
    Cancelled,
    InternalError,
    Interruption,
    MissingCapability,
    ProtocolError,
    Refusal,
    ToolError,
)
from mcp_app.jobs import approvals, heartbeats, records
from mcp_app.jobs.reporting import InlineReporter, Reporter, WorkerReporter
from mcp_app.models import Job
from mcp_app.runtime import host, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.tenants import Tenant

logger = logging.getLogger("mcp_app.jobs")

State = Job.State
Fields = dict[str, Any]

MAX_ANSWERS = 100
# The sweep sends a job up to this late, so a shorter wait is spent on the worker.
LONGEST_WAIT = timedelta(seconds=1)
REFUSED = "The job did not run: its tool is unknown to the worker, switched off or not permitted."
ELSEWHERE = (
    "The job did not run: the project's middleware did not choose its tenant again. A job's "
    "request keeps its host, path and headers, but not those that look like credentials."
)


class Postponed(Interruption):
    """Ends a run, and asks for another in a while, which finds ``resume`` in the job's call."""

    def __init__(self, seconds: float, resume: str):
        self.seconds = seconds
        self.resume = resume


def run_on_worker(job_id: str, tenant: Tenant) -> None:
    try:
        close_old_connections()
        with tenant.enter():
            job = queued(job_id)
            if job and wait_for_start(job) and claim(job, conf.JOB_LEASE):
                Run(job, WorkerReporter(job)).perform()
    except Exception as error:  # The sweep sends it again, or finds it lost.
        log_failure(logger, "A job's bookkeeping", error)
    finally:
        close_old_connections()


def run_inline(job_id: str, tool: Component | None, listener: Peer) -> None:
    """As Celery's eager mode does, this waits for no retry's delay and no rate limit."""
    # No thread renews the lease, so it lasts for as long as the job may.
    while (job := queued(job_id)) and claim(job, records.time_limit(tool) + conf.JOB_LEASE):
        Run(job, InlineReporter(job, listener)).perform()


def queued(job_id: str) -> Job | None:
    return next((job for job in records.read(job_id) if job.state == State.QUEUED), None)


def ready_at(job: Job) -> datetime:
    """When a queued job became, or will become, free to run."""
    delayed = job.call.get("not_before")
    return max(datetime.fromisoformat(delayed), job.updated_at) if delayed else job.updated_at


def wait_for_start(job: Job) -> bool:
    """Wait out a retry's delay and a rate limit, or leave the job for the sweep to send again.

    The worker decides this, since a message can come early and more than once.
    """
    tool: Any = records.declared_tool(job)
    now = timezone.now()
    start, latest = ready_at(job) if "not_before" in job.call else now, now + LONGEST_WAIT
    if start <= latest and (interval := getattr(tool, "start_interval", None)):
        start = heartbeats.book_start(tool.celery_task.name, interval, max(start, now), latest)
    if start > latest:
        records.move(job, due_at=start - LONGEST_WAIT)
        return False
    sleep(max((start - timezone.now()).total_seconds(), 0))
    return True


def claim(job: Job, lease: float) -> bool:
    """However many copies of its message there are, one worker gets the job."""
    fields = {"state": State.RUNNING, "runs": job.runs + 1, "detail": ""}
    if not records.move(job, **fields, due_at=records.after(lease)):
        return False
    if not heartbeats.begin(job):
        records.verdicts.add(job.pk, urgent=True)
        return False
    return True


class Run:
    is_sealed = False
    is_recorded = False
    has_called = False  # Then the call has made its own entry in the audit log.

    def __init__(self, job: Job, reporter: Reporter):
        self.job = job
        self.reporter = reporter
        self.request = MCPRequest.restore(job.call["request"])

    def perform(self) -> None:
        with self.reporter:
            # A copy, so that a language or tenant that middleware activates does not outlast it.
            fields = copy_context().run(self.pass_middleware)
            if not self.has_called and fields["state"] == State.FAILED:
                records.log(self.job, records.Outcome.REFUSED, fields["detail"], self.job.call)
            if self.is_recorded and fields["state"] == State.SUCCEEDED:
                records.changed.send(Job, job_id=self.job.pk)
            else:
                self.persist(partial(self.record, fields))

    def pass_middleware(self) -> Fields:
        set_script_prefix(self.request.script_name or get_script_prefix())
        try:
            with tenants.observing():
                return host.run(self.request, self.authenticate, self.attempt)
        except Refusal as refusal:
            cause = getattr(self.request, "exception", None)
            return self.again_after(cause) or self.failed(f"The job was refused. {refusal}")
        except Exception as error:
            reference = log_failure(logger, "A job", error, request=self.request)
            detail = f"The job failed on the server (reference {reference})."
            return self.again_after(error) or self.failed(detail)

    def again_after(self, error: BaseException | None) -> Fields | None:
        """A run that lost the database is like one that lost its worker."""
        if not (self.job.spare_runs and isinstance(error, DATABASE_DOWN)):
            return None
        spare_runs = self.job.spare_runs - 1
        return {"state": State.QUEUED, "spare_runs": spare_runs, "due_at": timezone.now()}

    def authenticate(self) -> None:
        self.request.caller = auth.caller_for(self.job.user_id, self.job.credential)

    def attempt(self) -> Fields:
        job, request = self.job, self.request
        if tenants.current().name != self.reporter.tenant.name:
            return self.failed(ELSEWHERE)
        if (server := servers.get(job.server)) is None:
            return self.failed(REFUSED)
        request.gate = gate = Gate(server, request)
        tool = gate.declared("tool", job.tool)
        if tool is None or not gate.allows(tool):
            return self.failed(REFUSED)
        call, self.has_called = self.make_call(tool), True
        try:
            with self.reporter.watching(call):
                return self.finished(calls.run(server, call))
        except (ToolError, MissingCapability) as error:
            again = isinstance(error, InternalError) and self.again_after(error.__context__)
            return again or self.finished(Result.from_text(str(error), is_error=True))
        except ProtocolError as error:
            raised = {"code": error.code, "message": str(error), "data": error.data}
            return self.failed(str(error), outcome={"error": raised})
        except InputRequired as stop:
            return self.waiting(stop)
        except ApprovalRequired as needed:
            return approvals.request(job, call, needed)
        except Postponed as postponed:
            due_at = records.after(postponed.seconds)
            later = {"resume": postponed.resume, "not_before": due_at.isoformat()}
            return {"state": State.QUEUED, "call": job.call | later, "due_at": due_at}
        except Cancelled:  # If it was told to stop, that verdict prevails over this one.
            job.report, detail = self.reporter.report, records.LOST
            if monotonic() > call.deadline:
                detail = records.with_fate(job, records.overdue(tool))
            return self.again_after(self.reporter.outage) or self.failed(detail)
        except SystemExit:
            return self.failed(records.LOST)

    def make_call(self, tool: Component) -> Call:
        call = Call(
            request=self.request,
            component=tool,
            arguments=self.job.call["arguments"],
            meta=self.job.call["meta"],
            peer=self.reporter,
            answers=Answers(self.job.answers),
            deadline=monotonic() + records.time_limit(tool),
        )
        approvals.apply(self.job, call)
        call.before_commit.append(partial(self.commit, call))
        return call

    def commit(self, call: Call, wrote: bool) -> None:
        """Put the job's success into its own transaction, so that both stand or neither."""
        if not any(each.in_atomic_block for each in connections.all(initialized_only=True)):
            return
        self.is_sealed = self.reporter.seal()
        if not self.is_sealed:
            raise Cancelled("The job was stopped.")
        row = records.unchanged(self.job)
        if wrote and call.result and connections[row.db].in_atomic_block:
            if not row.update(**self.finished(call.result), updated_at=timezone.now()):
                raise Cancelled("The job was taken from this worker.")
            self.is_recorded = True

    def finished(self, result: Result) -> Fields:
        outcome = records.outcome_of(result)
        if result.is_error:
            return self.failed(result.text, outcome=outcome)
        report = self.reporter.report
        return records.ending(self.job, State.SUCCEEDED, outcome=outcome, report=report)

    def failed(self, detail: str, **fields: Any) -> Fields:
        return records.ending(self.job, State.FAILED, detail, report=self.reporter.report, **fields)

    def waiting(self, stop: InputRequired) -> Fields:
        if len(self.job.answers) >= MAX_ANSWERS:
            return self.failed(f"The job asked more than {MAX_ANSWERS} questions and was stopped.")
        # No key may be used twice in a job's life.
        suffix = "" if self.job.runs == 1 else f".{self.job.runs}"
        questions = {
            key + suffix: {"request": request, "digest": stop.digests[key]}
            for key, request in stop.requests.items()
        }
        fields = {"state": State.WAITING, "questions": questions, "report": self.reporter.report}
        return fields | {"due_at": records.after(conf.QUESTION_TIMEOUT)}

    def record(self, fields: Fields) -> None:
        if fields["state"] in Job.OPEN or self.is_sealed or heartbeats.seal(self.job):
            if records.move(self.job, **fields) and self.job.state == State.PENDING:
                approvals.announce(self.job)
        else:
            records.verdicts.add(self.job.pk, urgent=True)

    def persist(self, write: Callable[[], None]) -> None:
        """A finished job's result is worth waiting for the database, or for another job's lock."""
        deadline = monotonic() + conf.JOB_TIMEOUT
        while True:
            try:
                return write()
            except DATABASE_DOWN:
                if monotonic() > deadline or isinstance(self.reporter, InlineReporter):
                    raise
                close_old_connections()
                sleep(0.5)
