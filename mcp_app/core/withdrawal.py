"""Stopping a running call's writes once its token, user, tool or server no longer allows them."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from time import monotonic
from typing import Any

from django.contrib.auth import get_user_model

from mcp_app.core.changes.isolation import outside_snapshots
from mcp_app.core.components import Component
from mcp_app.core.context import Call
from mcp_app.exceptions import Withdrawn
from mcp_app.runtime import mode
from mcp_app.runtime.guards import ReadOnlyGuard, WriteGuard, unguarded
from mcp_app.runtime.statements import target_of
from mcp_app.runtime.transactions import is_in_transaction

READ_ONLY = "This changes data, and the token or the server is read-only."
# A loop of writes that each commit by themselves asks this often.
SECONDS_BETWEEN_CHECKS = 0.01
# One that will be checked at its commit asks only so that it stops early.
SECONDS_BETWEEN_EARLY_CHECKS = 0.25


def guard_for(call: Call) -> WriteGuard:
    if call.request.gate.may_write(call.component):
        return WithdrawalGuard(call)
    return ReadOnlyGuard(READ_ONLY)


def depend_on(call: Call, components: Iterable[Component]) -> None:
    """Have the call stopped also if one of these is switched off from now on."""
    if isinstance(guard := call.guard, WithdrawalGuard):
        guard.needed += [each for each in components if not guard.gate.why_stopped(each)]


class WithdrawalGuard(WriteGuard):
    # A call may revoke its own token, change its caller's password, or switch itself off.
    is_own_doing = False

    def __init__(self, call: Call):
        super().__init__()
        self.request = call.request
        self.gate = call.request.gate  # A task that the call leaves behind outlives the request's.
        self.component = call.component
        self.needed = [call.component]
        self.checked_at = monotonic()
        # No other connection sees the caller whom a test has made in its own transaction.
        self.is_in_test = not mode.is_serving() and is_in_transaction()

    def find_cause(self, *, as_seen_here: bool = False) -> str:
        with unguarded(), nullcontext() if as_seen_here or self.is_in_test else outside_snapshots():
            if self.request.caller.is_withdrawn():
                return "The token or its user was withdrawn"
            return next(filter(None, map(self.gate.afresh().why_stopped, self.needed)), "")

    def check(self) -> None:
        super().check()
        if not self.is_own_doing and (cause := self.find_cause()):
            self.refusal = Withdrawn(f"{cause} while the call ran, so it was stopped.")
            raise self.refusal
        self.checked_at = monotonic()

    def write(self, run: Callable[[], Any], sql: Any, params: Any, connection: Any) -> Any:
        if may_withdraw := self.may_withdraw(sql, params):
            interval = 0.0
        elif self.component.atomic and connection.in_atomic_block:
            interval = SECONDS_BETWEEN_EARLY_CHECKS
        else:
            interval = SECONDS_BETWEEN_CHECKS if self.writes else 0
        if monotonic() - self.checked_at >= interval:
            self.check()
        result = run()
        if may_withdraw and not self.is_own_doing:
            self.is_own_doing = bool(self.find_cause(as_seen_here=True))
        return result

    def may_withdraw(self, sql: Any, params: Any) -> bool:
        """Whether a statement writes to the credentials, the switches or the caller's own row."""
        table = target_of(sql)
        if table != get_user_model()._meta.db_table:
            return table.startswith(("mcp_app_token", "mcp_app_switch", "oauth2_provider_"))
        key = self.request.caller.id
        values = params if isinstance(params, list | tuple) and not sql.startswith("INSERT") else ()
        return not {key, key.replace("-", "")}.isdisjoint(map(str, values))
