"""Jobs: their live progress, their results, and cancelling them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.views.main import ChangeList
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from mcp_app.admin.base import BaseAdmin, ServerFilter, badge, can, require
from mcp_app.admin.results import readable
from mcp_app.lazy import LazyModule
from mcp_app.models import Job
from mcp_app.runtime import scheduler
from mcp_app.runtime.transactions import bookkeeping

jobs = LazyModule("mcp_app.jobs")

TONES = {"running": "info", "waiting": "warning", "succeeded": "good", "failed": "bad"}


class Cancellation(NamedTuple):
    user_id: Any
    job: Any
    message: str


def log_cancellations(cancellations: list[Cancellation]) -> None:
    with bookkeeping(LogEntry):
        for user_id, job, message in cancellations:
            LogEntry.objects.log_actions(user_id, [job], CHANGE, message)


# Cancelling must work while a job holds SQLite's write lock, so its entry is written later.
history = scheduler.Batch(log_cancellations, 60)


def progress(job: Job) -> str:
    """A job's state, with a bar while it runs or the reason why it ended."""
    state = badge(capfirst(job.get_state_display()), TONES.get(job.state, "plain"))
    bar, note = "", job.detail
    if job.state == Job.State.RUNNING:
        done, total = job.report.get("progress"), job.report.get("total")
        amounts = format_html(' value="{}" max="{}"', done, total) if total else ""
        bar = format_html('<progress aria-label="{}"{}></progress>', job.tool, amounts)
        note = "" if done is None else job.summary
    return format_html(
        '<span class="mcp-progress">{}{}<span>{}</span></span>',
        state,
        bar,
        Truncator(note).chars(120),
    )


class JobList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        self.queryset = self.queryset.defer(*Job.LARGE_FIELDS)
        super().get_results(request)
        self.result_list = jobs.current(self.result_list)
        unfinished = ",".join(job.pk for job in self.result_list if job.is_open)
        for job in self.result_list:  # One request follows all of them.
            job.poll_url = self.model_admin.url("job_progress", ids=unfinished)  # type: ignore[attr-defined]


class JobAdmin(BaseAdmin):
    list_display = ["tool", "username", "standing", "created_at"]
    list_filter = [ServerFilter, "state", "tool", "created_at"]
    search_fields = ["id", "tool", "username"]
    ordering = ["-created_at"]
    actions = ["cancel"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("progress/", self.progress_view, "progress"),
            self.route("<object_id>/change/", self.change_view, "change"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.route("<object_id>/cancel/", self.cancel_view, "cancel"),
        ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return JobList

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        # The admin allows any of a model's own columns, which would let a filter probe results.
        is_listed = lookup.partition("__")[0] in ("server", "state", "tool", "created_at")
        return is_listed and super().lookup_allowed(lookup, value, request)

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return can(request, "cancel_job")

    def get_job(self, request: HttpRequest, object_id: str) -> Job:
        require(self.has_view_permission(request))
        if (job := self.get_object(request, object_id)) is None:
            raise Http404(gettext("This job is unknown, or has expired."))
        found: Job = jobs.current([job])[0]
        return found

    @admin.display(description=_("state"), ordering="state")
    def standing(self, job: Any) -> str:
        poll = format_html(' data-poll="{}"', job.poll_url) if job.is_open else ""
        return format_html('<div id="job-{}"{}>{}</div>', job.pk, poll, progress(job))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": _("Jobs"), **(extra_context or {})})

    def progress_view(self, request: HttpRequest) -> HttpResponse:
        require(self.has_view_permission(request))
        ids = [key for key in request.GET.get("ids", "").split(",") if key.isalnum()]
        found: list[Any] = jobs.current(Job.objects.filter(pk__in=ids).defer(*Job.LARGE_FIELDS))
        for job in found:
            job.poll_url = request.get_full_path()
        return HttpResponse("".join(map(self.standing, found)))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        job = self.get_job(request, object_id)
        # A result holds what its owner may see, which can be more than the operator may.
        is_withheld = job.user_id != str(request.user.pk) and not can(request, "view_job_result")
        result = None
        if not is_withheld and (outcome := job.result):
            result = readable({"content": outcome.content, "structuredContent": outcome.data})
        return self.render(
            request,
            "job/job",
            title=job.tool,
            original=job,
            progress=progress(job),
            result=result,
            is_withheld=is_withheld,
            log=() if is_withheld else job.report.get("logs", ()),
        )

    @method_decorator(require_POST)
    def cancel_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        require(self.has_cancel_permission(request))
        self.cancel(request, [self.get_job(request, object_id)])
        return HttpResponseRedirect(self.url("job_change", object_id))

    @admin.action(description=_("Cancel selected jobs"), permissions=["cancel"])
    def cancel(self, request: HttpRequest, chosen: Iterable[Job]) -> None:
        scheduler.start_outside_tests()
        reason = "An administrator cancelled the job."
        cancelled = [job for job in jobs.current(chosen) if jobs.cancel(job, reason)]
        for job in cancelled:
            history.add(Cancellation(request.user.pk, job, gettext("Cancelled.")), urgent=True)
        if count := len(cancelled):
            message = ngettext("Cancelled %d job.", "Cancelled %d jobs.", count) % count
            self.message_user(request, message, messages.SUCCESS)
        else:
            self.message_user(request, _("It is too late to cancel."), messages.WARNING)
