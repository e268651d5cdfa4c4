"""Where a person sees a call that waits for approval, and approves or rejects it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from mcp_app.jobs import approvals, queueing, records
from mcp_app.models.jobs import Job, encode
from mcp_app.pages.base import for_users, page
from mcp_app.runtime import guards

TOTALS = {
    "created": gettext_lazy("Creates"),
    "updated": gettext_lazy("Changes"),
    "deleted": gettext_lazy("Deletes"),
}


def is_person(request: HttpRequest) -> bool:
    """Middleware may take a token for a login, and a tool may run this very view."""
    has_session = hasattr(request, "session") and auth.get_user(request) == request.user
    return has_session and not guards.is_in_call()


def refusal(request: HttpRequest) -> HttpResponse:
    text = _("Only a person who has logged in to this site in a browser can see approvals.")
    return page(request, "notice", 403, title=_("Log in first"), text=text)


@for_users
def approval_list(request: HttpRequest) -> HttpResponse:
    if not is_person(request):
        return refusal(request)
    return page(request, "approval_list", jobs=approvals.waiting_for(request.user))


@for_users
def approval(request: HttpRequest, job_id: str) -> HttpResponse:
    if not is_person(request):
        return refusal(request)
    user, job = request.user, records.get(job_id)
    if not (job and job.approval and approvals.may_see(user, job)):
        text = _("It has expired, or you do not have permission to approve calls.")
        return page(request, "notice", 404, title=_("There is no such request"), text=text)
    may_decide, problem, status = approvals.may_decide(user, job), "", 200
    if request.method == "POST":
        reason = request.POST.get("reason", "").strip()
        if not may_decide:
            problem, status = _("You do not have permission to decide this."), 403
        elif "approve" not in request.POST and not reason:
            problem, status = _("Give a reason for rejecting it. The client will be told."), 400
        elif request.POST.get("round") == str(job.runs) and (
            queueing.approve(job, user)
            if "approve" in request.POST
            else approvals.reject(job, user, reason)
        ):
            return HttpResponseRedirect(request.path)
        else:
            problem = _("Your answer was not recorded, since the request had moved on meanwhile.")
            status, job = 409, records.get(job_id) or job
    context = {"job": job, "may_decide": may_decide, "problem": problem, **describe(job)}
    return page(request, "approval", status, max_reason=approvals.MAX_REASON, **context)


def describe(job: Job) -> dict[str, Any]:
    shown = job.approval
    preview = dict(shown["preview"] or {})
    totals = [
        (label, count, model)
        for name, label in TOTALS.items()
        for model, count in preview.pop(name, {}).items()
    ]
    return {
        "shown": shown,
        "decided_at": parse_datetime(shown.get("decided_at", "")),
        "arguments": [(visible(name), spell(value)) for name, value in shown["arguments"].items()],
        "answers": list(map(spell, shown["answers"])),
        "totals": totals,
        "rows": list(map(describe_row, preview.get("rows", ()))),
        "others": [(name, spell(v)) for name, v in preview.items() if name not in ("rows", "note")],
    }


def describe_row(row: Mapping[str, Any]) -> dict[str, Any]:
    label = row.get("label")
    return {**row, "label": spell(label) if label else "", "fields": differences(row)}


def differences(row: Mapping[str, Any]) -> list[list[str]]:
    sides = [row.get("before") or {}, row.get("after") or {}]
    names = sides[0] | sides[1]
    return [[name, *(spell(s[name]) if name in s else "" for s in sides)] for name in names]


def spell(value: Any) -> str:
    """Write a value as JSON, so that no text can pass for a number, or for two arguments."""
    return visible(msgspec.json.format(encode(value), indent=2).decode())


def visible(text: str) -> str:
    """Show the characters that could hide or reorder what the approver reads."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in text)
