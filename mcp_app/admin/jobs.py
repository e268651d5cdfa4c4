"""Jobs: their live progress, their results, and cancelling them."""

from base64 import b64decode
from collections.abc import Iterable
from io import BytesIO
from mimetypes import guess_extension
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.views.main import ChangeList
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst, slugify
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from mcp_app.admin.base import BaseAdmin, ServerFilter, badge, can, link, require
from mcp_app.admin.results import pretty, readable
from mcp_app.core.content import Result
from mcp_app.inputs import codec
from mcp_app.jobs import records
from mcp_app.models import Job
from mcp_app.runtime import scheduler
from mcp_app.runtime.transactions import bookkeeping

TONES = {
    "pending": "warning",
    "running": "info",
    "waiting": "warning",
    "succeeded": "good",
    "failed": "bad",
}


def log_cancellations(cancellations: list[tuple[Any, Job, str]]) -> None:
    with bookkeeping(LogEntry):
        for user_id, job, message in cancellations:
            LogEntry.objects.log_actions(user_id, [job], CHANGE, message)


# Cancelling must work while a job holds SQLite's write lock, so its entry is written later.
history = scheduler.Batch(log_cancellations, 60)


def progress(job: Job) -> str:
    """A job's state, with a bar while it runs or the reason why it ended."""
    state = badge(capfirst(job.get_state_display()), TONES.get(job.state, "plain"))
    bar, note = "", job.detail
    if job.state == Job.State.PENDING:
        url = job.audience["approval_url"]
        return format_html('<span class="mcp-progress">{}{}</span>', state, link(url, _("Review")))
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


def as_file(result: Result) -> tuple[bytes, str]:
    """Return the whole of a result, and its type: the file or text that it is, or else JSON."""
    data, blocks = result.data, [block.get("resource", block) for block in result.content]
    files = [block for block in blocks if block.get("mimeType")]
    if len(files) == 1 and (encoded := files[0].get("blob") or files[0].get("data")):
        return b64decode(encoded), files[0]["mimeType"]
    if len(files) == 1 and "text" in files[0]:
        return files[0]["text"].encode(), files[0]["mimeType"].partition(";")[0]
    if not files and data in (None, {"result": result.text}):
        return result.text.encode(), "text/plain"
    return pretty(result.content if files else data).encode(), "application/json"


class JobList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        self.queryset = self.queryset.defer(*Job.LARGE_FIELDS)
        super().get_results(request)
        self.result_list = records.current(self.result_list)
        self.digest = codec.digest([job.pk for job in self.result_list], self.result_count)
        if any(job.is_open for job in self.result_list):
            records.unfinished.send(Job)


class JobAdmin(BaseAdmin):
    list_display = ["tool", "username", "status", "created_at"]
    list_filter = [ServerFilter, "state", "tool", "created_at"]
    search_fields = ["id", "tool", "username"]
    ordering = ["-created_at"]
    actions = ["cancel"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<object_id>/change/", self.change_view, "change"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.route("<object_id>/cancel/", self.cancel_view, "cancel"),
            self.route("<object_id>/download/", self.download_view, "download"),
        ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return JobList

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        # The admin allows any of a model's own columns, which would let a filter probe results.
        is_listed = lookup.partition("__")[0] in ("server", "state", "tool", "created_at")
        return is_listed and super().lookup_allowed(lookup, value, request)

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return can(request, "cancel_job")

    def has_result_permission(self, request: HttpRequest, job: Job) -> bool:
        # A result holds what its owner may see, which can be more than the operator may.
        return job.user_id == str(request.user.pk) or can(request, "view_job_result")

    def get_job(self, request: HttpRequest, object_id: str) -> Job:
        require(self.has_view_permission(request))
        if (job := self.get_object(request, object_id)) is None:
            raise Http404(gettext("This job is unknown, or has expired."))
        found: Job = records.current([job])[0]
        if found.is_open:
            records.unfinished.send(Job)
        return found

    @admin.display(description=_("state"), ordering="state")
    def status(self, job: Job) -> str:
        return progress(job)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": _("Jobs"), **(extra_context or {})})

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        job = self.get_job(request, object_id)
        is_withheld = not self.has_result_permission(request, job)
        result = None
        if not is_withheld and (outcome := records.result_of(job)):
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

    def download_view(self, request: HttpRequest, object_id: str) -> FileResponse:
        job = self.get_job(request, object_id)
        require(self.has_result_permission(request, job))
        if (result := records.result_of(job)) is None:
            raise Http404(gettext("This job has no result."))
        content, media_type = as_file(result)
        name = f"{slugify(job.tool)}-{job.pk[:8]}{guess_extension(media_type) or ''}"
        # Whatever type the tool names, a browser must not show it as a page of this site.
        return FileResponse(
            BytesIO(content),
            as_attachment=True,
            filename=name,
            content_type="application/octet-stream",
        )

    @method_decorator(require_POST)
    def cancel_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        require(self.has_cancel_permission(request))
        self.cancel(request, [self.get_job(request, object_id)])
        return HttpResponseRedirect(self.url("job_change", object_id))

    @admin.action(description=_("Cancel selected jobs"), permissions=["cancel"])
    def cancel(self, request: HttpRequest, chosen: Iterable[Job]) -> None:
        reason = "An administrator cancelled the job."
        cancelled = [job for job in records.current(chosen) if records.cancel(job, reason)]
        for job in cancelled:
            history.add((request.user.pk, job, gettext("Cancelled.")), urgent=True)
        if count := len(cancelled):
            message = ngettext("Cancelled %d job.", "Cancelled %d jobs.", count) % count
            self.message_user(request, message, messages.SUCCESS)
        else:
            self.message_user(request, _("It is too late to cancel."), messages.WARNING)
