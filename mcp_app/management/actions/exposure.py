from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcp_app.auth.users import find_user
from mcp_app.checks import exposure
from mcp_app.core.registry import DEFAULT, served
from mcp_app.exceptions import Refusal
from mcp_app.management.base import Action


class Command(Action):
    help = "Print who can reach which components and fields, one fact a line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="Print what this user reaches now.")
        parser.add_argument("--check", type=Path, help="Fail on any line that this file lacks.")

    def handle(self, **options: Any) -> None:
        user = options["user"] and find_user(options["user"])
        lines = []
        # Every server by default, so that a new one cannot slip past the check.
        for name in sorted(served) if self.server.name == DEFAULT else [self.server.name]:
            try:
                server = served[name]
                lines += exposure.reached(server, user) if user else exposure.declared(server)
            except Refusal as refusal:
                raise CommandError(str(refusal)) from None
        if options["check"] is None:
            return self.stdout.write("\n".join(lines))
        try:
            accepted = set(map(str.strip, options["check"].read_text("utf-8-sig").splitlines()))
        except (OSError, UnicodeError):
            raise CommandError(f"{options['check']} is not a readable UTF-8 file.") from None
        if wider := [line for line in lines if line not in accepted]:
            mend = f"If that is intended, run this again with `> {options['check']}` for --check."
            raise CommandError("\n".join(["More is exposed than before:", *wider, mend]))
