import logging
from typing import Any

from mcp_app.exceptions import log_failure
from mcp_app.runtime.internals import SilentSignal

logger = logging.getLogger("mcp_app.signals")


class Signal(SilentSignal):
    """Logs what a receiver raises as any failure of ours is logged: without secrets."""

    def send_robust(self, sender: Any, **named: Any) -> list[tuple[Any, Any]]:
        responses = super().send_robust(sender, **named)
        for _, response in responses:
            if isinstance(response, Exception):
                log_failure(logger, "A signal's receiver", response)
        return responses


# The sender is the component's class. Both get ``call``; the second also gets ``outcome``
# (an ``AuditEntry.Outcome``) and ``duration`` in seconds.
call_started = Signal()
call_finished = Signal()

# The sender is ``Job``. Both get ``job``. The first gets the ``url`` of the page for deciding,
# and the second the ``user`` who did, whether they ``approved``, and their ``reason``.
approval_requested = Signal()
approval_decided = Signal()
