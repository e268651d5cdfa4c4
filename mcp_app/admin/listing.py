"""The admin's change list, with its search and filters, over rows that are held in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import Filter, ServerFilter
from mcp_app.admin.rows import KINDS, Row, RowSet


class RowFilter(Filter):
    def values(self, row: Row) -> Iterable[str]:
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return []

    def has_output(self) -> bool:
        return True

    def choices(self, changelist: Any) -> Iterator[Any]:
        values = (value for row in changelist.root_queryset for value in self.values(row))
        self.lookup_choices = self.lookup_choices or [*self.offer(values)]
        return super().choices(changelist)

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        chosen = self.value()
        return RowSet(row for row in queryset if chosen is None or chosen in self.values(row))


class ByServer(ServerFilter, RowFilter):
    def values(self, row: Row) -> Iterable[str]:
        return [row.server.name]

    def has_output(self) -> bool:
        return bool(self.lookup_choices)


class ByKind(RowFilter):
    title = _("kind")
    parameter_name = "kind"

    def values(self, row: Row) -> Iterable[str]:
        return [row.component.kind]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(KINDS.items())


class ByApp(RowFilter):
    title = _("app")
    parameter_name = "app"

    def values(self, row: Row) -> Iterable[str]:
        return [row.app]


class ByTag(RowFilter):
    title = _("tag")
    parameter_name = "tag"

    def values(self, row: Row) -> Iterable[str]:
        return row.tags


class ByState(RowFilter):
    title = _("state")
    parameter_name = "state"
    states: dict[str, tuple[Any, Callable[[Row], Any]]] = {
        "on": (_("On"), lambda row: row.is_on and not row.obstacle),
        "off": (_("Off"), lambda row: not row.is_on or row.obstacle),
        "writes": (_("May write"), lambda row: row.may_write),
        "approval": (_("Needs approval"), lambda row: row.gate.needs_approval(row.component)),
        "masked": (_("Masked"), lambda row: row.is_masked),
        "restricted": (_("Restricted to groups"), lambda row: row.switch.groups),
        "reworded": (_("Reworded"), lambda row: row.switch.description),
    }

    def values(self, row: Row) -> Iterable[str]:
        return (state for state, (label, applies) in self.states.items() if applies(row))

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(state, label) for state, (label, applies) in self.states.items()]


def mentions(row: Row, words: list[str]) -> bool:
    shown, uri = row.shown, getattr(row.component, "uri", "")
    parts = [row.component.key, shown.name, shown.title, uri, row.description, *row.tags]
    text = " ".join(map(str, parts)).casefold()
    return all(word in text for word in words)


def with_fields(rows: Iterable[Row], words: list[str], kind: str | None) -> Iterator[Row]:
    """Fields would drown the rest, so they are listed if asked for, or if one is withheld."""
    for row in rows:
        yield row
        for field in row.fields:
            own = f"{field.name.rpartition('.')[2]} {field.shown.title}".casefold()
            is_sought = any(word.rpartition(".")[2] in own for word in words)
            if kind == "field" or is_sought or field.is_withheld or field.switch.groups:
                yield field


class RowList(ChangeList):
    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Any:
        self.filter_specs, self.has_filters, _, _, self.has_active_filters = self.get_filters(
            request
        )
        self.clear_all_filters_qs = self.get_query_string(remove=self.get_filters_params())
        words = self.query.casefold().split()
        self.everything = list(with_fields(self.root_queryset, words, self.params.get("kind")))
        rows: Any = self.everything
        for spec in self.filter_specs:
            rows = spec.queryset(request, rows)
        return RowSet(row for row in rows if not words or mentions(row, words))

    def get_results(self, request: HttpRequest) -> None:
        self.paginator = Paginator(self.queryset, self.list_per_page)
        page = self.paginator.get_page(self.page_num)
        self.page_num, self.multi_page = page.number, page.has_other_pages()
        self.result_count, self.full_result_count = len(self.queryset), len(self.everything)
        self.can_show_all = self.result_count <= self.list_max_show_all
        self.result_list = self.queryset if self.show_all and self.can_show_all else list(page)
        self.show_full_result_count = self.show_admin_actions = True

    def get_ordering_field_columns(self) -> dict[int, Any]:
        return {}
