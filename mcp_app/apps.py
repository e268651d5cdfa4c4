import sys
from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.utils.module_loading import autodiscover_modules, module_has_submodule
from django.utils.translation import gettext_lazy as _

from mcp_app.conf import conf
from mcp_app.runtime import guards, internals
from mcp_app.transports import pipes

pipes.claim_if_serving()


class MCPConfig(AppConfig):
    name = "mcp_app"
    verbose_name = _("MCP")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        conf.load()
        internals.verify("asgiref", "django")
        guards.install()
        # These register checks and receivers.
        import mcp_app.auth.checks
        import mcp_app.checks
        import mcp_app.chores
        import mcp_app.runtime.sqlite
        import mcp_app.transports.outages

        mcp_app.chores.register()
        autodiscover_modules("mcp")
        # A project made of other people's apps has no app of its own to declare things in.
        project = getattr(settings, "ROOT_URLCONF", "").rpartition(".")[0]
        if project and module_has_submodule(import_module(project), "mcp"):
            import_module(f"{project}.mcp")
        if "celery" in sys.modules:
            import mcp_app.functions.publishing
            import mcp_app.tasks  # So that a worker knows our task without autodiscovery.
