import logging
from typing import Any

from django import dispatch

from mcp_app.runtime.failures import log_failure

logger = logging.getLogger("mcp_app.signals")


class Signal(dispatch.Signal):
    """``send_robust()`` logs what a receiver raises as we log any failure: without secrets."""

    def _log_robust_failure(self, receiver: Any, error: Exception) -> None:
        log_failure(logger, "A signal's receiver", error)


# The sender is the component's class. Both get ``call``; the second also gets ``outcome``
# (an ``AuditEntry.Outcome``) and ``duration`` in seconds.
call_started = Signal()
call_finished = Signal()

# The sender is ``Job``. Both get ``job``. The first gets the ``url`` of the page for deciding,
# and the second the ``user`` who did, whether they ``approved``, and their ``reason``.
approval_requested = Signal()
approval_decided = Signal()
