"""What the admin's pages share."""

from collections.abc import Callable, Iterable
from functools import wraps
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db import OperationalError
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from mcp_app.core.registry import served
from mcp_app.pages.base import outside_transactions
from mcp_app.runtime.sqlite import is_locked

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


def can(request: HttpRequest, codename: str) -> bool:
    return request.user.has_perm(f"mcp_app.{codename}")


def is_superuser(request: HttpRequest) -> bool:
    return bool(getattr(request.user, "is_superuser", False))


def require(is_allowed: bool) -> None:
    if not is_allowed:
        raise PermissionDenied


def badge(text: Any, tone: str = "plain") -> SafeString:
    return format_html('<span class="mcp-badge mcp-{}">{}</span>', tone, text)


def link(url: str, text: Any) -> SafeString:
    return format_html('<a href="{}">{}</a>', url, text)


class Filter(admin.SimpleListFilter):
    """Narrows a list to the rows whose ``parameter_name`` has the chosen value."""

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() is None:
            return queryset
        return queryset.filter(**{str(self.parameter_name): self.value()})

    def offer(self, values: Iterable[str]) -> list[tuple[str, str]]:
        """Return choices that include the current one, without which it would be ignored."""
        return [(value, value) for value in sorted({*values, self.value() or ""} - {""})]


class ServerFilter(Filter):
    title = _("server")
    parameter_name = "server"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return self.offer(served if len(served) > 1 else ())


class BaseAdmin(ModelAdmin):
    """Nothing can be added, changed or deleted through it, unless a subclass says so."""

    show_facets = admin.ShowFacets.NEVER

    class Media:
        css = {"all": ["mcp_app/admin.css"]}
        js = ["mcp_app/admin.js"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def route(self, pattern: str, view: Callable[..., Any], name: str) -> URLPattern:
        guarded = outside_transactions(self.admin_site.admin_view(self.explain_lock(view)))
        return path(pattern, guarded, name=f"mcp_app_{self.opts.model_name}_{name}")

    def explain_lock(self, view: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(view)
        def explaining(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except OperationalError as error:
                if not is_locked(error):
                    raise
            page = self.render(request, "locked", title=_("The database is busy"))
            page.status_code = HTTPStatus.SERVICE_UNAVAILABLE
            return page

        return explaining

    def url(self, name: str, *keys: Any, **query: Any) -> str:
        """Return the address of a page of ours on this site, such as "token_changelist"."""
        arguments = [quote(key) for key in keys]
        url = reverse(f"admin:mcp_app_{name}", args=arguments, current_app=self.admin_site.name)
        return f"{url}?{urlencode(query)}" if query else url

    def render(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {
            "opts": self.opts,
            "media": self.media,
            "subtitle": None,
            "has_view_permission": self.has_view_permission(request),
            # What admin/change_list.html needs for its breadcrumbs, and to leave out inline CSS.
            "cl": {"opts": self.opts},
            "actions_on_top": True,
        }
        context = self.admin_site.each_context(request) | common | context
        return TemplateResponse(request, f"admin/mcp_app/{template}.html", context)
