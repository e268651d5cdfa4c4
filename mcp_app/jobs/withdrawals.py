"""An operator's order to stop, which must get through while a job holds SQLite's write lock."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from time import monotonic

from django.db import OperationalError

from mcp_app.core.registry import servers
from mcp_app.jobs import records
from mcp_app.models import Job, Switch
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import writing

PATIENCE = 10


def switching_off(homes: Collection[tuple[str, str]]) -> AbstractContextManager[None]:
    """A transaction in which to switch off these, each a server's name and a key."""

    def cause(job: Job) -> str:
        tool = records.declared_tool(job)
        origins = servers[job.server].index.origins.get(tool, ()) if tool else ()
        own = {(job.server, f"tool:{job.tool}"), *((server.name, key) for server, key in origins)}
        if not own.isdisjoint(homes):
            return records.SWITCHED_OFF
        read_only = {server for server, key in homes if key == Switch.WRITES}
        if read_only & {server for server, _ in own} and not (tool and tool.read_only):
            return records.READ_ONLY
        is_in_the_way = read_only and job.report.get("holds_lock")
        return "Another server was made read-only." if is_in_the_way else ""

    return stopping_jobs(cause) if homes else writing(Switch)


def revoking(token_ids: Collection[int]) -> AbstractContextManager[None]:
    """A transaction in which to revoke these tokens."""
    credentials = {f"token:{pk}" for pk in token_ids}

    def cause(job: Job) -> str:
        return records.WITHDRAWN if job.credential.partition("?")[0] in credentials else ""

    return stopping_jobs(cause)


@contextmanager
def stopping_jobs(cause: Callable[[Job], str]) -> Iterator[None]:
    """Stop each running job that has a ``cause``, and begin to write once they have let go."""
    deadline, has_stopped = monotonic() + PATIENCE, False
    running = Job.objects.filter(slot__isnull=False, state=Job.State.RUNNING)
    with ExitStack() as stack:
        while True:  # A job that was queued may take the lock next.
            try:
                for job in records.current(running.defer(*Job.LARGE_FIELDS)):
                    if why := cause(job):
                        fate = records.with_fate(job, why)
                        has_stopped |= not job.is_open or records.stop(job, Job.State.FAILED, fate)
                stack.enter_context(writing(Switch))
                break
            except OperationalError as error:
                if not (is_locked(error) and has_stopped) or monotonic() > deadline:
                    raise
        yield
