"""Stopping a running call's writes once its token, user, tool or server no longer allows them."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from django.contrib.auth import get_user_model

from mcp_app.core.context import Call
from mcp_app.exceptions import Withdrawn
from mcp_app.runtime.guards import ReadOnlyGuard, WriteGuard, unguarded
from mcp_app.runtime.statements import target_of

READ_ONLY = "This changes data, and the token or the server is read-only."
# A loop of writes that each commit by themselves asks this often.
SECONDS_BETWEEN_CHECKS = 0.01
# One that will be checked at its commit asks only so that it stops early.
SECONDS_BETWEEN_EARLY_CHECKS = 0.25


def guard_for(call: Call) -> WriteGuard:
    if call.request.gate.may_write(call.component):
        return WithdrawalGuard(call)
    return ReadOnlyGuard(READ_ONLY)


class WithdrawalGuard(WriteGuard):
    # A call may change its caller's own password, or close their account.
    has_signed_out = False

    def __init__(self, call: Call):
        super().__init__()
        self.request = call.request
        self.component = call.component
        self.checked_at = monotonic()

    def check(self) -> None:
        super().check()
        with unguarded():
            if not self.has_signed_out and self.request.caller.is_withdrawn():
                cause = "The token or its user was withdrawn"
            else:
                cause = self.request.gate.afresh().why_stopped(self.component)
        if cause:
            self.refusal = Withdrawn(f"{cause} while the call ran, so it was stopped.")
            raise self.refusal
        self.checked_at = monotonic()

    def write(self, run: Callable[[], Any], sql: Any, params: Any, connection: Any) -> Any:
        if self.component.atomic and connection.in_atomic_block:
            interval = SECONDS_BETWEEN_EARLY_CHECKS
        else:
            interval = SECONDS_BETWEEN_CHECKS if self.writes else 0
        if monotonic() - self.checked_at >= interval:
            self.check()
        result = run()
        if not self.has_signed_out and self.may_change_caller(sql, params):
            with unguarded():
                self.has_signed_out = self.request.caller.is_withdrawn()
        return result

    def may_change_caller(self, sql: Any, params: Any) -> bool:
        is_of_users = target_of(sql) == get_user_model()._meta.db_table
        if not is_of_users or sql.startswith("INSERT") or not isinstance(params, list | tuple):
            return False
        key = self.request.caller.id
        return not {key, key.replace("-", "")}.isdisjoint(map(str, params))
