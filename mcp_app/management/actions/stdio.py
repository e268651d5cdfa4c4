from argparse import ArgumentParser
from typing import Any

from mcp_app.auth.users import find_user
from mcp_app.management.base import Action
from mcp_app.transports import pipes, stdio


class Command(Action):
    help = "Serve one user over standard input and output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", required=True)

    def execute(self, options: dict[str, Any]) -> None:
        pipes.claim()
        super().execute(options)

    def handle(self, **options: Any) -> None:
        stdio.serve(self.server, str(find_user(options["user"]).pk))
