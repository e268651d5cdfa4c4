from django.dispatch import Signal

# The sender is the component's class. Both get ``call``; the second also gets ``outcome``
# (an ``AuditEntry.Outcome``) and ``duration`` in seconds.
call_started = Signal()
call_finished = Signal()
