from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcp_app.auth.users import find_user
from mcp_app.exceptions import ProtocolError
from mcp_app.inputs import codec
from mcp_app.management.base import Action
from mcp_app.testing import Client


class Command(Action):
    help = "Call a tool as a user, by the same path that a client takes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("tool")
        parser.add_argument("arguments", nargs="?", default="{}", help="A JSON object.")
        parser.add_argument("--user", required=True)

    def handle(self, **options: Any) -> None:
        try:
            arguments = dict(codec.decode(options["arguments"]).items())
        except (ValueError, AttributeError):
            raise CommandError("""Give the arguments as a JSON object: '{"a": 1}'.""") from None
        user = find_user(options["user"])
        client = Client(user, server=self.server, headers={"User-Agent": "manage.py"})
        try:
            result = client.call(options["tool"], arguments)
        except ProtocolError as error:
            raise CommandError(str(error)) from None
        if result.is_error:
            raise CommandError(result.text)
        for block in result.content:
            self.stdout.write(block["text"] if "text" in block else codec.encode(block).decode())
