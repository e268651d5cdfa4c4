from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.core import checks
from django.core.management.base import CommandError

from mcp_app.auth.users import find_user
from mcp_app.checks.health import Finding, checkup
from mcp_app.checks.models import any_superuser, examine_models
from mcp_app.exceptions import Refusal
from mcp_app.management.base import Action

OK, ADVICE, FAILED = "ok", "advice", "FAILED"


class Command(Action):
    help = "Try the database, the other services and every declared model, and say what to fix."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="Read the models as this user, and not a superuser.")

    def check(self) -> None:
        """What the system checks find is reported with the rest."""

    def handle(self, **options: Any) -> None:
        faults = 0
        for verdict, finding in self.examine(options["user"]):
            self.report(verdict, finding)
            faults += verdict == FAILED
        if faults:
            raise CommandError(f"{faults} to fix.")

    def examine(self, username: str | None) -> Iterator[tuple[str, Finding]]:
        findings = checkup()
        yield from ((OK if finding.ok else FAILED, finding) for finding in findings)
        for message in checks.run_checks(tags=["mcp"], include_deployment_checks=True):
            if not message.is_silenced():
                detail = f"{message.obj}: {message.msg}" if message.obj else message.msg
                finding = Finding(message.id or "Check", False, detail, message.hint or "")
                yield FAILED if message.is_serious() else ADVICE, finding
        if all(each.ok for each in findings if each.name in ("Database", "Migrations")):
            yield from self.read_models(find_user(username) if username else any_superuser())

    def read_models(self, user: Any) -> Iterator[tuple[str, Finding]]:
        try:
            for finding, is_on in examine_models(self.server, user):
                # A model that is off, as those of mcp.admin() start, fails no call.
                yield OK if finding.ok else FAILED if is_on else ADVICE, finding
        except Refusal as refusal:
            mend = "Give --user, or set MCP['PUBLIC_URL'] to a host that the middleware serves."
            yield ADVICE, Finding("Models", False, f"None was read. {refusal}", mend)

    def report(self, verdict: str, finding: Finding) -> None:
        styles = self.command.style
        style = {OK: styles.SUCCESS, ADVICE: styles.WARNING}.get(verdict, styles.ERROR)
        self.stdout.write(f"{style(verdict.ljust(7))} {finding.name}: {finding.detail}")
        if finding.mend and not finding.ok:
            self.stdout.write(f"{'':7} {finding.mend}")
