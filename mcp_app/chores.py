"""Everything that a serving process does in the background. ``runtime/scheduler.py`` runs it."""

from mcp_app.auth import streams
from mcp_app.conf import conf
from mcp_app.core import retention
from mcp_app.core.switches import switchboard
from mcp_app.events import hub
from mcp_app.jobs import sweeping, watching
from mcp_app.runtime import scheduler


def prune_oauth() -> None:
    if conf.OAUTH:
        from mcp_app.pages.oauth import retention  # It needs the toolkit, which is optional.

        retention.prune()


# At start-up, then every five minutes while calls come, and every hour while none do.
HOUSEKEEPING: list[scheduler.Chore] = [
    retention.prune,  # Old audit entries, changes, links, sessions and messages.
    prune_oauth,  # Spent codes and tokens, and clients that nobody uses.
    sweeping.keep_house,  # Old jobs, and those that a process left when it ended.
]

# Several times a second, but only while a stream, a call or a job is waiting for them. They read,
# and have a thread to themselves so that no lock delays them.
POLLS: list[scheduler.Chore] = [
    hub.poll,  # Messages from other processes.
    switchboard.watch,  # Switches, to tell streams of new lists.
    streams.check_streams,  # Tokens, users and permissions, to end or wake streams.
    watching.poll,  # The jobs that a client is waiting on.
    sweeping.give_up,  # Jobs that are lost or overdue. It calls for sweeping.send_again.
]

# The rest is batches, each written by its function a moment after it is given something:
#   core.audit.write, core.audit.write_counts: entries for reads, failures and refusals
#   auth.tokens.record_use, auth.oauth.record_use, protocol.sessions.record_use: "last used"
#   events.hubs.Hub.write: messages to other processes
#   jobs.records.record_verdicts, admin.jobs.log_cancellations: what SQLite's lock held up
#   jobs.sweeping.hand_over: the queued jobs of a process that is stopping


def register() -> None:
    scheduler.housekeeping[:] = HOUSEKEEPING
    scheduler.polls[:] = POLLS
