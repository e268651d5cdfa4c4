"""The list of components with their switches, and each component's page."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.templatetags.admin_urls import add_preserved_filters
from django.contrib.admin.utils import quote, unquote
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from mcp_app.admin import changes, facts, listing
from mcp_app.admin.base import BaseAdmin, can, require
from mcp_app.admin.cells import Cells
from mcp_app.admin.rows import WRITES, LoggedRow, Row, RowSet, all_rows, find_row, writes_row
from mcp_app.admin.verdicts import own_verdict
from mcp_app.core.registry import served


class ComponentAdmin(BaseAdmin):
    list_display_links = None
    list_filter = [
        listing.ByServer,
        listing.ByKind,
        listing.ByState,
        listing.ByApp,
        listing.ByTag,
    ]
    search_fields = ["key"]  # Shows the search box. The list does its own searching.
    sortable_by = ()
    list_max_show_all = 900  # By default, Django refuses a form of over 1,000 fields.
    actions = ["switch_on", "switch_off", "mask", "unmask"]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<path:object_id>/change/", self.change_view, "change"),
            self.route("<path:object_id>/history/", self.history_view, "history"),
            self.route("<path:object_id>/switch/", self.switch_view, "switch"),
            self.route("<path:object_id>/try/", self.try_view, "try"),
        ]

    def get_queryset(self, request: HttpRequest) -> Any:
        return all_rows(request)

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        return find_row(request, object_id)

    def get_row(self, request: HttpRequest, object_id: str) -> Row:
        require(self.has_view_permission(request))
        if (row := find_row(request, unquote(object_id))) is None:
            raise Http404(gettext("This component is no longer declared."))
        return row

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        if row := find_row(request, unquote(object_id)):
            object_id = quote(LoggedRow(row.gate, row.shown).pk)
        return super().history_view(request, object_id, extra_context)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return listing.RowList

    def get_list_display(self, request: HttpRequest) -> Any:
        cells = Cells(self, request)
        server = ["server_name"] if len(served) > 1 else []
        return [cells.toggle, cells.name, "kind", *server, "app", cells.mask_and_notes]

    @admin.display(description=_("kind"))
    def kind(self, row: Row) -> Any:
        return row.kind

    @admin.display(description=_("server"))
    def server_name(self, row: Row) -> str:
        return row.server.name

    @admin.display(description=_("app"))
    def app(self, row: Row) -> str:
        return row.app

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {
            "title": _("Components"),
            "writes": [writes_row(request, server) for server in served.values()],
            "can_switch_read_only": can(request, "switch_read_only"),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def has_switch_permission(self, request: HttpRequest) -> bool:
        return can(request, "switch_component")

    @admin.action(description=_("Switch on"), permissions=["switch"])
    def switch_on(self, request: HttpRequest, rows: Any) -> None:
        self.switch_many(request, rows, enabled=True)

    @admin.action(description=_("Switch off"), permissions=["switch"])
    def switch_off(self, request: HttpRequest, rows: Any) -> None:
        self.switch_many(request, rows, enabled=False)

    def switch_many(self, request: HttpRequest, rows: RowSet, *, enabled: bool) -> None:
        count = changes.switch(request, rows, enabled)
        if enabled:
            message = ngettext("Switched on %d component.", "Switched on %d components.", count)
        else:
            message = ngettext("Switched off %d component.", "Switched off %d components.", count)
        self.message_user(request, message % count, messages.SUCCESS)

    @admin.action(description=_("Mask fields"), permissions=["switch"])
    def mask(self, request: HttpRequest, rows: Any) -> None:
        count = changes.mask(request, rows, masked=True)
        self.message_user(request, ngettext("Masked %d field.", "Masked %d fields.", count) % count)

    @admin.action(description=_("Unmask fields"), permissions=["switch"])
    def unmask(self, request: HttpRequest, rows: Any) -> None:
        count = changes.mask(request, rows, masked=False)
        message = ngettext("Unmasked %d field.", "Unmasked %d fields.", count)
        self.message_user(request, message % count)

    @method_decorator(require_POST)
    def switch_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.get_row(request, object_id)
        require(changes.can_switch(request, row))
        # The state that is wanted and not "the other one", so that a stale page does no harm.
        name, change = (
            ("masked", changes.mask) if "masked" in request.POST else ("enabled", changes.switch)
        )
        if request.POST.get(name) not in ("0", "1"):
            raise BadRequest(f"Send {name}=0 or {name}=1.")
        change(request, [row], request.POST[name] == "1")
        if "X-Requested-With" not in request.headers:
            filters = self.get_preserved_filters(request)
            kept: Any = {"opts": self.opts, "preserved_filters": filters}
            return HttpResponseRedirect(add_preserved_filters(kept, self.url("switch_changelist")))
        return HttpResponse(Cells(self, request).after_switching(self.get_row(request, object_id)))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self.get_row(request, object_id)
        if row.component is WRITES:
            return HttpResponseRedirect(self.url("switch_history", row.pk))
        form = changes.SettingsForm(
            request, row, request.POST if request.method == "POST" else None
        )
        if request.method == "POST":
            require(form.is_editable)
            if form.is_valid():
                form.save()
                self.message_user(request, _("Saved “%s”.") % row, messages.SUCCESS)
                return HttpResponseRedirect(request.get_full_path())
        return self.show(request, row, form)

    def try_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.get_row(request, object_id)
        require(can(request, "try_component"))
        return self.show(request, row, changes.SettingsForm(request, row), is_trying=True)

    def data_tool_url(self, row: Row) -> str:
        """A model and its operations are used through the data tools."""
        is_model = row.component.kind in ("model", "field")
        tool = "query_records" if is_model else f"{row.component.name.rpartition('.')[2]}_record"
        model = row.root.component.name
        return self.url("switch_change", f"{row.server.name}:tool:{tool}", model=model)

    def show(
        self, request: HttpRequest, row: Row, form: changes.SettingsForm, *, is_trying: bool = False
    ) -> HttpResponse:
        from mcp_app.admin import trials  # It brings in mcp-types, which is slow to import.

        cells = Cells(self, request)
        context = facts.facts(row)
        if can(request, "try_component") and row.component.kind in trials.METHODS:
            trial = trials.Trial(request, row)
            context["trial"] = trial.advance(request.GET.get("task", "")) if is_trying else {}
            context["arguments"] = trial.form
        elif can(request, "try_component"):
            context["try_link"] = self.data_tool_url(row)
        if row.component.kind == "model":
            context["verdict"] = own_verdict(request, row)
        return self.render(
            request,
            "switch/component",
            **context,
            title=row.name if row.component.kind == "field" else row.shown.title or row.name,
            original=row,
            own=cells.of(row),
            banner=cells.banner(row),
            parts=[cells.of(each) for each in row.family()[1:]],
            fields=[cells.of(each) for each in row.fields],
            settings=form,
        )
