"""The overview: how to connect, whether all is well, and how much is going on."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.activity import PERIODS, Activity
from mcp_app.admin.base import BaseAdmin, require
from mcp_app.admin.rows import all_rows, writes_row
from mcp_app.conf import conf
from mcp_app.core.addresses import account_url
from mcp_app.core.registry import served
from mcp_app.pages.setup import endpoints


class OverviewAdmin(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("health/", self.health_view, "health"),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        period = PERIODS.get(request.GET.get("period", ""), PERIODS["day"])
        activity = Activity(period)
        rows = {(row.server.name, row.component.key): row for row in all_rows(request)}
        return self.render(
            request,
            "overview",
            title=_("Overview"),
            endpoints=endpoints(request),
            account_url=account_url(request),
            read_only=[
                server for server in served.values() if not writes_row(request, server).is_on
            ],
            is_audited=conf.AUDIT,
            periods=PERIODS,
            period=period,
            charts=activity.charts(),
            steps=activity.steps.items(),
            busiest=[(key[1], rows.get(key), tally) for key, tally in activity.busiest()],
        )

    def health_view(self, request: HttpRequest) -> HttpResponse:
        """A page of its own, which the overview loads: a service that is down answers slowly."""
        from mcp_app.checks import health  # It brings in Celery, which is slow to import.

        require(self.has_view_permission(request))
        return self.render(request, "health", title=_("Health"), findings=health.checkup())
