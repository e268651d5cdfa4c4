"""The audit log. Nothing here counts rows or skips over them, so its size does not matter."""

from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest, HttpResponse
from django.utils.formats import date_format, number_format
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.timezone import template_localtime  # type: ignore[attr-defined]
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import BaseAdmin, Filter, ServerFilter, badge, link
from mcp_app.admin.results import pretty
from mcp_app.conf import conf
from mcp_app.inputs import codec
from mcp_app.models import AuditEntry

BEFORE = "before"
# No index serves a search, so one page looks through at most this many entries.
SEARCH_WINDOW = 100_000
RECENT = 1000
MAX_CHOICES = 12
TONES = {"ok": "good", "error": "bad", "crashed": "bad", "refused": "warning", "asked": "info"}


class RecentFilter(Filter):
    """Offers the values that recent entries have. Any other still works in the address."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        column = str(self.parameter_name)
        recent = AuditEntry.objects.order_by("-created_at").values_list(column, flat=True)
        return self.offer(list(dict.fromkeys(recent[:RECENT]))[:MAX_CHOICES])


class UserFilter(RecentFilter):
    title = _("user")
    parameter_name = "username"


class ComponentFilter(RecentFilter):
    title = _("component")
    parameter_name = "component"


class TokenFilter(RecentFilter):
    title = _("token")
    parameter_name = "credential"

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        key, space, _name = (self.value() or "").partition(" ")
        if not space:
            return super().queryset(request, queryset)
        return queryset.filter(credential__startswith=f"{key} ")  # Its name may have changed.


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
        "outcome",
        "wrote",
        "created_at",
        UserFilter,
        ComponentFilter,
        TokenFilter,
    ]
    search_fields = ["component", "username", "credential", "client", "arguments", "detail"]
    sortable_by = ()
    actions = None
    fields = [
        *["when", "server", "username", "credential", "client"],
        *["component", "given", "ending", "detail", "took"],
    ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return EntryList

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": _("Audit log"), "days": conf.AUDIT_DAYS, "is_audited": conf.AUDIT}
        return super().changelist_view(request, context | (extra_context or {}))

    @admin.display(description=_("time"))
    def when(self, entry: AuditEntry) -> str:
        moment = template_localtime(entry.created_at)
        day = date_format(moment, "SHORT_DATE_FORMAT")
        return format_html('{}<div class="quiet">{}</div>', f"{moment:%H:%M:%S}", day)

    @admin.display(description=_("user"))
    def who(self, entry: AuditEntry) -> str:
        url = self.url("auditentry_changelist", username=entry.username)
        return format_html(
            '{}<div class="quiet">{}</div><div class="quiet">{}</div>',
            link(url, entry.username) if entry.username else _("Not signed in"),
            Truncator(entry.credential.split(" ", 1)[-1]).chars(20),
            Truncator(entry.client).chars(20),
        )

    @admin.display(description=_("component"))
    def what(self, entry: AuditEntry) -> str:
        url = self.url("auditentry_changelist", component=entry.component)
        name = entry.component and link(url, Truncator(entry.component).chars(50))
        return format_html("{}<code>{}</code>", name, Truncator(entry.arguments).chars(90))

    @admin.display(description=_("arguments"))
    def given(self, entry: AuditEntry) -> str:
        text = entry.arguments
        with suppress(ValueError):  # Long arguments are cut off.
            text = pretty(codec.decode(text))
        return text and format_html('<code class="mcp-verbatim">{}</code>', text)

    @admin.display(description=_("outcome"))
    def ending(self, entry: AuditEntry) -> str:
        outcome = badge(entry.get_outcome_display(), TONES.get(entry.outcome, "plain"))
        return format_html("{} {}", outcome, badge(_("Wrote"), "info") if entry.wrote else "")

    @admin.display(description=_("duration"))
    def took(self, entry: AuditEntry) -> str:
        return _("%s ms") % number_format(round(entry.duration, 1), 1, force_grouping=True)
