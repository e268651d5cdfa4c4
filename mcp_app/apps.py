import sys
from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.utils.module_loading import autodiscover_modules, module_has_submodule
from django.utils.translation import gettext_lazy as _

from mcp_app import pipes
from mcp_app.conf import conf

pipes.claim_if_serving()


class MCPConfig(AppConfig):
    name = "mcp_app"
    verbose_name = _("MCP")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        conf.load()
        # These register checks, receivers and chores.
        for module in ("checks", "auth.checks", "runtime.sqlite", "switches", "retention"):
            import_module(f"mcp_app.{module}")
        if "celery" in sys.modules:  # So that a worker knows our task without autodiscovery.
            import_module("mcp_app.tasks")
        autodiscover_modules("mcp")
        # A project made of other people's apps has no app of its own to declare things in.
        project = getattr(settings, "ROOT_URLCONF", "").rpartition(".")[0]
        if project and module_has_submodule(import_module(project), "mcp"):
            import_module(f"{project}.mcp")
