"""Having a change agreed to, by the user or by an approver, exactly as it was shown."""

from collections.abc import Iterable
from typing import Any

from django.utils.crypto import salted_hmac

from mcp_app.core import withdrawal
from mcp_app.core.components import Component
from mcp_app.core.context import Call, Context
from mcp_app.core.questions import Elicit
from mcp_app.exceptions import ApprovalRequired, ToolError
from mcp_app.inputs import codec
from mcp_app.orm.write.effects import RowEffect, family
from mcp_app.orm.write.reports import Report, fingerprint

UNSAVED = "Nothing is saved yet."
HOW = "Show this to the user. If they agree, repeat the call with this 'confirm' and no 'preview'."
FURTHER = "The project's own code reaches further rows, which are included here."


class Unconfirmed(Exception):
    """Carries a preview out of the transaction, as the call's reply."""

    def __init__(self, report: Report, token: str, *notes: str, has_run: bool = False):
        self.data = {"confirm": token} | report.as_data(UNSAVED, *notes, *report.warnings(), HOW)
        self.has_run = has_run


class Consent:
    """A token signs a forecast. If the outcome goes further, a signature of the rest follows it."""

    def __init__(self, call: Call, arguments: Any, operations: Iterable[Component], confirm: str):
        self.call = call
        self.context = Context(call)
        self.arguments = arguments
        self.operations = list(operations)
        withdrawal.depend_on(call, self.operations)
        self.given = confirm.strip() if call.approved is None else call.approved
        self.token = self.sign(())

    @property
    def can_ask(self) -> bool:
        return self.context.can_ask(Elicit(""))

    @property
    def needs_forecast(self) -> bool:
        if self.call.approved is None and self.needs_approval():
            return True
        return bool(self.given) and not self.given.startswith(f"{self.token}.")

    def sign(self, effects: Iterable[RowEffect]) -> str:
        text = codec.digest(self.call.request.caller.key, self.arguments, fingerprint(effects))
        return salted_hmac(__name__, text, algorithm="sha256").hexdigest()[:20]

    def needs_approval(self, effects: Iterable[RowEffect] = ()) -> bool:
        """A cascade is no way around the approval that its rows' own operation needs."""
        names = {
            f"{model._meta.label_lower}.{effect.op}"
            for effect in effects
            for model in (family(effect.model) if effect.needs_consent else effect.subclasses)
        }
        reached = [self.call.request.gate.declared("operation", name) for name in names]
        self.operations += filter(None, reached)
        return self.call.approved is not None or self.call.needs_approval(self.operations)

    def before(self, report: Report, *, preview: bool, is_needed: bool, is_offered: bool) -> None:
        """Return if the write may go ahead. With ``is_offered``, whoever can be asked is asked."""
        self.token = token = self.sign(report.effects)
        if preview:
            raise Unconfirmed(report, token)
        is_current = self.given.partition(".")[0] == token
        if self.given and not is_current and self.call.approved is None:
            raise ToolError(
                "This confirmation is for other changes, or their rows have changed since the "
                "preview. Nothing was saved. Call again with 'preview', and show the user that."
            )
        if self.needs_approval(report.effects):
            self.get_approval(report, self.given if is_current and self.call.approved else token)
        elif (is_needed or is_offered) and self.can_ask:
            self.ask(report, token)
        elif is_needed and not self.given:
            raise Unconfirmed(report, token)

    def after(self, report: Report, foreseen: Iterable[RowEffect]) -> None:
        """Return if all that happened was agreed to. The write has run, and is undone if not."""
        known = {effect.identity for effect in foreseen}
        more = [e for e in report.effects if e.needs_consent and e.identity not in known]
        if not more:
            return
        named = [effect for effect in report.effects if effect.is_named and effect.op != "create"]
        token = f"{self.token}.{self.sign([*named, *more])}"
        if self.needs_approval(more):
            if self.call.approved != token:
                raise ApprovalRequired(report.for_approver(FURTHER), token)
        elif self.can_ask:
            self.ask(report, token, FURTHER)
        elif self.given != token:
            raise Unconfirmed(report, token, FURTHER, has_run=True)

    def get_approval(self, report: Report, token: str) -> None:
        self.call.check_approval(self.operations, report.for_approver(), token)

    def ask(self, report: Report, token: str, *lead: str) -> None:
        question = "\n".join([" ".join([*lead, report.question()]), *report.warnings()])
        # The key binds the answer to these rows, also to those that the question only counts.
        if not self.context.elicit(question, key=f"confirm_{token}"):
            raise ToolError("The user did not confirm, so nothing was changed.")
