"""Everything that a serving process does in the background. ``runtime/scheduler.py`` runs it."""

from mcp_app.auth import streams
from mcp_app.conf import conf
from mcp_app.core import retention
from mcp_app.core.switches import switchboard
from mcp_app.events import hub
from mcp_app.runtime import scheduler


def prune_oauth() -> None:
    if conf.OAUTH:
        from mcp_app.pages.oauth import retention  # It needs the toolkit, which is optional.

        retention.prune()


# At start-up, then every five minutes while calls come, and every hour while none do.
HOUSEKEEPING: list[scheduler.Chore] = [retention.prune, prune_oauth]

# Several times a second, but only while a stream, a call or a job is waiting for them. They read,
# and have a thread to themselves so that no lock delays them.
POLLS: list[scheduler.Chore] = [
    hub.poll,  # Messages from other processes.
    switchboard.watch,  # Switches, to tell streams of new lists.
    streams.check_streams,  # Tokens, users and permissions, to end or wake streams.
]


def register() -> None:
    scheduler.housekeeping[:] = dict.fromkeys([*scheduler.housekeeping, *HOUSEKEEPING])
    scheduler.threads |= dict.fromkeys(POLLS, scheduler.quick)
