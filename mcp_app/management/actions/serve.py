from argparse import ArgumentParser
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application
from django.core.management.base import CommandError
from django.utils.module_loading import import_string

from mcp_app.asgi import Router, with_mcp
from mcp_app.management.base import Action


class Command(Action):
    help = "Serve the project and its MCP endpoints with daphne."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, **options: Any) -> None:
        # Importing daphne installs Twisted's reactor, which no other action should pay for.
        from mcp_app.transports import daphne_server

        self.command.check_migrations()
        host, port = options["host"], options["port"]
        self.stdout.write(f"Serving MCP at http://{host}:{port}{self.server.path}")
        self.stdout.flush()
        application = router = self.get_router()
        if settings.DEBUG and apps.is_installed("django.contrib.staticfiles"):
            application = ASGIStaticFilesHandler(router)  # type: ignore[assignment]
        if not daphne_server.serve(
            application, lambda path: router.find(path) is not None, host, port
        ):
            raise CommandError(f"Cannot listen on {host}:{port}. Choose another with --port.")

    def get_router(self) -> Router:
        path = getattr(settings, "ASGI_APPLICATION", None)
        application = import_string(path) if path else get_asgi_application()
        return application if isinstance(application, Router) else with_mcp(application)
