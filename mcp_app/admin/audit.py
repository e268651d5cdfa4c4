"""The audit log. Nothing here counts rows or skips over them, so its size does not matter."""

from contextlib import suppress
from functools import partial
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.formats import date_format, number_format
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from mcp_app.admin import audit_filters as filters
from mcp_app.admin.base import BaseAdmin, ServerFilter, badge, link, require
from mcp_app.admin.changed_rows import changed_rows
from mcp_app.admin.results import pretty
from mcp_app.admin.undo import undo_view
from mcp_app.conf import conf
from mcp_app.inputs import codec
from mcp_app.models import AuditEntry, Change

BEFORE = "before"
# No index serves a search, so one page looks through at most this many entries.
SEARCH_WINDOW = 100_000
TONES = {
    "ok": "good",
    **dict.fromkeys(["error", "crashed", "lost"], "bad"),
    **dict.fromkeys(["refused", "limited"], "warning"),
    "asked": "info",
}


class EntryList(ChangeList):
    """Newest first. A page starts after the entry that its ``before`` names."""

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Any:
        self.params.pop(BEFORE, None)
        self.filter_params.pop(BEFORE, None)
        query, self.query = self.query, ""  # Searching waits until the window is known.
        entries = super().get_queryset(request, exclude_parameters)
        self.query = query
        if before := request.GET.get(BEFORE):
            try:
                last = self.root_queryset.get(pk=before)
            except (ValueError, AuditEntry.DoesNotExist):
                raise IncorrectLookupParameters from None
            entries = entries.filter(created_at__lte=last.created_at)
            entries = entries.exclude(created_at=last.created_at, pk__gte=last.pk)
        return entries.order_by("-created_at", "-pk")

    def get_results(self, request: HttpRequest) -> None:
        entries, self.edge = self.queryset, None
        if self.query:
            with suppress(IndexError):
                self.edge = entries.values("pk", "created_at")[SEARCH_WINDOW - 1]
                entries = entries.filter(created_at__gte=self.edge["created_at"])
            entries = self.model_admin.get_search_results(request, entries, self.query)[0]
        found = list(entries[: self.list_per_page + 1])
        self.result_list = found[: self.list_per_page]
        for entry in self.result_list:  # So that a click on a name keeps the other filters.
            entry.narrow = self.get_query_string
        last = self.edge and self.edge["pk"]
        if len(found) > self.list_per_page:
            last, self.edge = self.result_list[-1].pk, None
        self.older = last and self.get_query_string({BEFORE: last})
        self.newest = BEFORE in request.GET and self.get_query_string()
        self.result_count = self.full_result_count = len(self.result_list)
        self.show_admin_actions = self.multi_page = self.can_show_all = False


class AuditAdmin(BaseAdmin):
    list_display = ["when", "who", "what", "ending", "took"]
    list_filter = [
        ServerFilter,
        filters.PeriodFilter,
        filters.OutcomeFilter,
        "wrote",
        filters.UserFilter,
        filters.RecordFilter,
        filters.ComponentFilter,
        filters.TokenFilter,
    ]
    search_fields = [
        *["component", "username", "credential", "client"],
        *["arguments", "error", "detail"],
    ]
    sortable_by = ()
    actions = None

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<object_id>/change/", self.change_view, "change"),
            self.route("<object_id>/undo/", partial(undo_view, self), "undo"),
        ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return EntryList

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": _("Audit log"), "days": conf.AUDIT_DAYS, "is_audited": conf.AUDIT}
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        require(self.has_view_permission(request) and request.method != "POST")
        if (entry := self.get_object(request, object_id)) is None:
            raise Http404(gettext("This entry is unknown, or is no longer kept."))
        arguments = entry.arguments
        with suppress(ValueError):  # Long arguments are cut off.
            arguments = pretty(codec.decode(arguments))
        change = Change.objects.filter(pk=entry.change).first() if entry.change else None
        return self.render(
            request,
            "auditentry/entry",
            title=entry.component or entry.get_outcome_display(),
            original=entry,
            ending=self.ending(entry),
            took=self.took(entry),
            arguments=arguments,
            is_cut="…" in arguments,
            changed=change and changed_rows(request, self.admin_site, change),
        )

    @admin.display(description=_("time"))
    def when(self, entry: AuditEntry) -> str:
        moment = template_localtime(entry.created_at)
        day = date_format(moment, "SHORT_DATE_FORMAT")
        return format_html('{}<div class="quiet">{}</div>', f"{moment:%H:%M:%S}", day)

    @admin.display(description=_("user"))
    def who(self, entry: Any) -> str:
        name, token = entry.username, Truncator(entry.credential_name).chars(24)
        return format_html(
            '{}<div class="quiet">{}</div><div class="quiet">{}</div>',
            link(entry.narrow({"username": name}), name) if name else _("No user"),
            token and link(entry.narrow({"credential": entry.credential}), token),
            Truncator(entry.client).chars(20),
        )

    @admin.display(description=_("component"))
    def what(self, entry: Any) -> str:
        key = entry.component
        return format_html(
            '{}<code>{}</code><div class="quiet">{}</div>',
            key and link(entry.narrow({"component": key}), Truncator(key).chars(50)),
            Truncator(entry.arguments).chars(90),
            Truncator(entry.detail or entry.error).chars(90),
        )

    @admin.display(description=_("outcome"))
    def ending(self, entry: AuditEntry) -> str:
        badges = [badge(entry.get_outcome_display(), TONES.get(entry.outcome, "plain"))]
        if entry.count > 1:
            badges.append(badge(_("%s calls") % number_format(entry.count, force_grouping=True)))
        if entry.wrote:
            badges.append(badge(_("Wrote"), "info"))
        return format_html_join(" ", "{}", zip(badges))

    @admin.display(description=_("duration"))
    def took(self, entry: AuditEntry) -> str:
        return _("%s ms") % number_format(round(entry.duration, 1), 1, force_grouping=True)
