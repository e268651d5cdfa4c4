"""The admin's pages. They are on the default site; ``register()`` puts them on another."""

from django.contrib import admin

from mcp_app.admin.audit import AuditAdmin
from mcp_app.admin.components import ComponentAdmin
from mcp_app.admin.jobs import JobAdmin
from mcp_app.admin.overview import OverviewAdmin
from mcp_app.admin.queries import SavedQueryAdmin
from mcp_app.admin.tokens import TokenAdmin
from mcp_app.admin.view_as import ViewAsAdmin
from mcp_app.models import AuditEntry, Job, SavedQuery, Switch, Token
from mcp_app.models.audit import Overview
from mcp_app.models.switches import ViewAs

__all__ = ["register"]

PAGES = {
    Overview: OverviewAdmin,
    Switch: ComponentAdmin,
    SavedQuery: SavedQueryAdmin,
    Token: TokenAdmin,
    Job: JobAdmin,
    AuditEntry: AuditAdmin,
    ViewAs: ViewAsAdmin,
}


def register(site: admin.AdminSite) -> None:
    for model, model_admin in PAGES.items():
        if not site.is_registered(model):
            site.register(model, model_admin)


register(admin.site)
