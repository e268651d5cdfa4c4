from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError
from django.utils import timezone

from mcp_app.auth.users import find_user
from mcp_app.management.base import Action
from mcp_app.management.records import record_command
from mcp_app.models import Token
from mcp_app.runtime.transactions import writing

MAX_DAYS = 36_500


class Command(Action):
    help = "Create a token for a user, and print it. It cannot be shown again."
    despite_errors = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="", help="What the token is for.")
        parser.add_argument("--days", type=float, help="Expire after this many days.")
        parser.add_argument("--read-only", action="store_true")

    def handle(self, **options: Any) -> None:
        days = options["days"]
        if days is not None and not 0 < days <= MAX_DAYS:
            raise CommandError(f"--days must be over 0 and at most {MAX_DAYS}, or left out.")
        user = find_user(options["username"])
        limits = {
            "name": options["name"][:100],
            "read_only": options["read_only"],
            "expires_at": None if days is None else timezone.now() + timedelta(days=days),
        }
        with writing(Token):
            token, secret = Token.objects.issue(user, **limits)
            values = {"user": user.get_username(), **limits}
            record_command(self.server, "token", f"token:{token.pk}", values)
        self.stdout.write(secret)
