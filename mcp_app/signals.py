import logging
from typing import Any

from django.dispatch import Signal

from mcp_app.exceptions import log_failure


class DiscreetSignal(Signal):
    """``send_robust()`` would log the text of a receiver's exception."""

    def _log_robust_failure(self, receiver: Any, err: Exception) -> None:
        log_failure(logging.getLogger("mcp_app.signals"), "A signal's receiver", err)


# The sender is the component's class. Both get ``call``; the second also gets ``outcome``
# (an ``AuditEntry.Outcome``) and ``duration`` in seconds.
call_started = Signal()
call_finished = DiscreetSignal()
