import secrets
from datetime import datetime
from typing import Any

import msgspec
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from mcp_app.inputs import codec
from mcp_app.models.base import TenantModel

encode = msgspec.json.Encoder(enc_hook=codec.plain, decimal_format="number").encode


def job_id() -> str:
    return secrets.token_hex(16)


class JSONText(models.TextField):
    """JSON that comes back as it went in. ``jsonb`` reorders keys and refuses some strings."""

    def from_db_value(self, value: str, *args: Any) -> Any:
        return codec.decode(value)

    def get_prep_value(self, value: Any) -> str:
        return encode(value).decode()

    # For dumpdata and loaddata.
    def value_to_string(self, obj: models.Model) -> str:
        return self.get_prep_value(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        return codec.decode(value) if isinstance(value, str) else value


class Job(TenantModel):
    """A call that runs later. This row decides its fate; the broker only carries its id."""

    class State(models.TextChoices):
        PENDING = "pending", _("waiting for approval")
        QUEUED = "queued", _("queued")
        RUNNING = "running", _("running")
        WAITING = "waiting", _("waiting for an answer")
        SUCCEEDED = "succeeded", _("succeeded")
        FAILED = "failed", _("failed")
        CANCELLED = "cancelled", _("cancelled")

    OPEN = (State.PENDING, State.QUEUED, State.RUNNING, State.WAITING)
    LARGE_FIELDS = ("call", "answers", "questions", "outcome", "approval")

    id = models.CharField(primary_key=True, max_length=32, default=job_id)
    server = models.CharField(_("server"), max_length=100)
    tool = models.CharField(_("tool"), max_length=255)
    user_id = models.CharField(max_length=255)
    username = models.CharField(_("user"), max_length=255)
    credential = models.TextField(_("credential"))
    # Each open job holds one of its user's slots, so that no race gets past their limit.
    slot = models.PositiveIntegerField(null=True)

    # All that a worker needs to make the call, which may hold secrets: erased when the job ends.
    call: Any = JSONText(default=dict)
    # Where its notifications go: a session, the client's token for progress, an approval page.
    audience: Any = JSONText(default=dict)
    # By key, each open question's ``request`` and the ``digest`` for its answer.
    questions: Any = JSONText(default=dict)
    answers: Any = JSONText(default=dict)
    # What an approver is shown, without secrets, and then their decision. See ``jobs.approvals``.
    approval: Any = JSONText(default=dict)

    state = models.CharField(_("state"), max_length=10, choices=State, default=State.QUEUED)
    runs = models.PositiveIntegerField(_("runs"), default=0)
    # How many more times it may be run again after losing its worker.
    spare_runs = models.PositiveSmallIntegerField(default=0)
    # The last ``progress``, ``total`` and ``message``, and recent ``logs``.
    report: Any = JSONText(default=dict)
    # The tool's ``result``, or the JSON-RPC ``error`` that it raised.
    outcome: Any = JSONText(default=dict)
    detail = models.TextField(_("detail"), blank=True)

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now)
    # The seconds for which it is kept once it has ended.
    retention = models.FloatField()
    # When the sweeper is to look: to send it again, check on its worker, give up, or delete it.
    due_at = models.DateTimeField(db_index=True)

    beat: datetime | None = None  # When its worker was last heard of; read with its progress.

    class Meta:
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        default_permissions = ("view",)
        permissions = [
            ("cancel_job", _("Can cancel job")),
            ("view_job_result", _("Can view the results of others' jobs")),
            ("approve_job", _("Can approve and reject others' calls")),
            ("approve_own_job", _("Can approve and reject their own calls")),
        ]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "user_id", "slot"], name="mcp_app_job_slot")
        ]

    def __str__(self) -> str:
        return f"{self.tool} {self.id[:8]}"

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def summary(self) -> str:
        """How it stands, for people: its progress, or why it did not succeed."""
        if self.state != self.State.RUNNING or "progress" not in self.report:
            return self.detail or f"{self.State(self.state).label.capitalize()}."
        numbers = [self.report["progress"], self.report["total"]]
        count = "/".join(f"{number:.12g}" for number in numbers if number is not None)
        return f"{self.report['message']} ({count})" if self.report["message"] else count


class Heartbeat(models.Model):
    """What must get through while a job's own transaction is open. See ``jobs.heartbeats``."""

    id = models.CharField(primary_key=True, max_length=32)  # The job's.
    run = models.PositiveIntegerField(default=0)
    beat_at = models.DateTimeField(default=timezone.now)
    report: Any = JSONText(default=dict)
    # Either the run seals it, and may commit; or someone stops the job, with this state.
    sealed = models.BooleanField(default=False)
    verdict = models.CharField(max_length=10, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id
