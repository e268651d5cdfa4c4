from argparse import ArgumentParser
from typing import Any

from django.utils.text import slugify

from mcp_app.core.addresses import CLIENTS, NO_TOKEN, client_setup, endpoint_url
from mcp_app.management.base import Action


def client_named(text: str) -> str:
    """Take "gemini" and "Claude Code" too."""
    alike = [client for client in CLIENTS if client.startswith(slugify(text))]
    return alike[0] if len(alike) == 1 else text


class Command(Action):
    help = "Print the text that connects a client to this server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("client", type=client_named, choices=CLIENTS)
        parser.add_argument("--url", help="The endpoint, if MCP['PUBLIC_URL'] does not give it.")
        parser.add_argument("--token", default=NO_TOKEN)

    def handle(self, **options: Any) -> None:
        url = options["url"] or endpoint_url(self.server)
        self.stdout.write(client_setup(options["client"], self.server, url, options["token"]))
