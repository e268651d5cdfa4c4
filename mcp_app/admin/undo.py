"""Undoing a change from its entry in the audit log."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext

from mcp_app.admin.base import BaseAdmin, can, require
from mcp_app.admin.changed_rows import changed_rows
from mcp_app.core import audit
from mcp_app.core.changes import Observer, reversal, storage
from mcp_app.models import AuditEntry, Change
from mcp_app.runtime.transactions import writing

COMPONENT = "admin:undo"
MAX_CONFLICTS = 50


def undo_view(admin: BaseAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    require(admin.has_view_permission(request) and can(request, "undo_change"))
    entry = admin.get_object(request, object_id)
    change = Change.objects.filter(pk=entry.change).first() if entry and entry.change else None
    if entry is None or change is None:
        raise Http404(gettext("This change is unknown, or is no longer kept."))
    context: dict[str, Any] = {"title": gettext("Undo this change"), "original": entry}
    try:
        if request.method == "POST":
            undo(request, change)
            messages.success(request, gettext("The rows are back as they were."))
            return redirect(admin.url("auditentry_changelist"))
        with reversal.reversing(change):
            context["changed"] = changed_rows(request, admin.admin_site, change)
    except reversal.Irreversible as error:
        context["refusal"], context["more"] = str(error), error.conflicts[MAX_CONFLICTS:]
        context["conflicts"] = [
            (f"{c.table.label} {storage.spell_key(c.table.pk_of(c.key))}", c.reason)
            for c in error.conflicts[:MAX_CONFLICTS]
            if not c.table.has_secret_key
        ]
    return admin.render(request, "auditentry/undo", **context)


def undo(request: HttpRequest, change: Change) -> None:
    who = {"user_id": str(request.user.pk), "username": request.user.get_username()}
    own = Change(
        server=change.server, user_id=who["user_id"], component=COMPONENT, undoes=change.pk
    )
    with writing(Change), reversal.reversing(change) as rows, Observer() as observer:
        reversal.restore(rows)
        storage.save(own, observer.finish())
        audit.record(
            None,
            change.server,
            AuditEntry.Outcome.OK,
            who=who,
            component=COMPONENT,
            arguments={"change": str(change.pk)},
            change=str(own.pk),
            wrote=True,
        )
