from django.dispatch import Signal

# The sender is the component's class. Both get ``call``; the second also gets ``outcome``
# (an ``AuditEntry.Outcome``) and ``duration`` in seconds.
call_started = Signal()
call_finished = Signal()

# The sender is ``Job``. Both get ``job``. The first gets the ``url`` of the page for deciding,
# and the second the ``user`` who did, whether they ``approved``, and their ``reason``.
approval_requested = Signal()
approval_decided = Signal()
