from typing import Any

from django.core import checks
from django.core.management.base import CommandError

from mcp_app.checks.health import Finding, checkup
from mcp_app.management.base import Action


class Command(Action):
    help = "Try the database, the channel layer, the broker and the workers, and say what to mend."

    def check(self) -> None:
        """What the system checks find is reported with the rest."""

    def handle(self, **options: Any) -> None:
        messages = checks.run_checks(tags=["mcp"], include_deployment_checks=True)
        messages = [message for message in messages if not message.is_silenced()]
        findings = checkup()
        for finding in findings:
            self.report("ok" if finding.ok else "FAILED", finding)
        for message in messages:
            detail = f"{message.obj}: {message.msg}" if message.obj else message.msg
            finding = Finding(message.id or "Check", False, detail, message.hint or "")
            self.report("FAILED" if message.is_serious() else "advice", finding)
        faults = sum(not f.ok for f in findings) + sum(m.is_serious() for m in messages)
        if faults:
            raise CommandError(f"{faults} to mend.")

    def report(self, verdict: str, finding: Finding) -> None:
        styles = self.command.style
        style = {"ok": styles.SUCCESS, "advice": styles.WARNING}.get(verdict, styles.ERROR)
        self.stdout.write(f"{style(verdict.ljust(7))} {finding.name}: {finding.detail}")
        if finding.mend and not finding.ok:
            self.stdout.write(f"{'':7} {finding.mend}")
