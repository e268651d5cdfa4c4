"""What the actions of ``manage.py mcp`` share."""

from argparse import ArgumentParser
from typing import Any

from django.core.checks import CRITICAL, ERROR
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, ProgrammingError

from mcp_app.checks.health import examine_database
from mcp_app.core.registry import Registry, served
from mcp_app.runtime.sqlite import is_locked

LOCKED = (
    "Nothing was changed: other work, most likely a running job, holds the SQLite database's one "
    "write lock. Try again once it has ended."
)


class Action:
    help: str
    server: Registry
    # An operator must be able to switch things and issue tokens while a declaration is wrong.
    despite_errors = False

    def __init__(self, command: BaseCommand):
        self.command = command
        self.stdout = command.stdout
        self.stderr = command.stderr

    def add_arguments(self, parser: ArgumentParser) -> None:
        pass

    def execute(self, options: dict[str, Any]) -> None:
        name = options.pop("server")
        if name not in served:
            raise CommandError(f"There is no server {name!r}. Choose from {', '.join(served)}.")
        self.server = served[name]
        self.check()
        try:
            self.handle(**options)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        except (OperationalError, ProgrammingError) as error:
            if is_locked(error):
                raise CommandError(LOCKED) from None
            for finding in examine_database():
                if not finding.ok:
                    raise CommandError(f"{finding.detail} {finding.mend}") from None
            raise

    def check(self) -> None:
        self.command.check(tags=["mcp"], fail_level=CRITICAL if self.despite_errors else ERROR)

    def handle(self, **options: Any) -> None:
        raise NotImplementedError
