import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from django.apps import AppConfig, apps
from django.conf import settings
from django.db import DatabaseError, transaction
from django.db.models.signals import post_migrate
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
        post_migrate.connect(self.upgrade_oauth, sender=self)
        autodiscover_modules("mcp")
        # A project made of other people's apps has no app of its own to declare things in.
        project = getattr(settings, "ROOT_URLCONF", "").rpartition(".")[0]
        if project and module_has_submodule(import_module(project), "mcp"):
            import_module(f"{project}.mcp")
        if "celery" in sys.modules:
            import mcp_app.functions.publishing
            import mcp_app.tasks  # So that a worker knows our task without autodiscovery.

    def upgrade_oauth(self, *, using: str, plan: Any = None, **kwargs: Any) -> None:
        """Not a migration, since it needs the real user model and a package that is optional."""
        is_forwards = plan and not any(backwards for _migration, backwards in plan)
        if is_forwards and conf.OAUTH and apps.is_installed("oauth2_provider"):
            # The tables may be in another database, or wait for a later run.
            with suppress(DatabaseError), transaction.atomic(using):
                import_module("mcp_app.auth.oauth").seal_older_grants(using)
