"""News of tasks on the streams that stay open: ``subscriptions/listen``, and a session's own."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from mcp_app.conf import conf
from mcp_app.jobs import records
from mcp_app.jobs.watching import Watch
from mcp_app.models import Job
from mcp_app.protocol import tasks
from mcp_app.protocol.exchange import Exchange
from mcp_app.protocol.revisions import Revision
from mcp_app.protocol.rpc import RPC, invalid_params, member

Notify = Callable[[str, dict[str, Any]], None]


def topic(session_id: str) -> str:
    """Where a session's stream hears of the tasks that the session starts."""
    return f"tasks:{session_id}"


class TaskNews:
    """Tells a client what it has not yet been told of its tasks."""

    def __init__(self, notify: Notify, revision: Revision):
        self.notify = notify
        self.revision = revision
        self.told: dict[str, Any] = {}
        self.progress: dict[str, float] = {}

    def tell(self, job: Job) -> None:
        if "stateless" in self.revision.features:
            standing: Any = (job.state, job.summary, list(job.questions))
            if standing != self.told.get(job.pk):
                self.notify("notifications/tasks", tasks.detail(job, self.revision))
        else:
            self.tell_progress(job)
            standing = tasks.STATUSES[job.state]
            if standing != self.told.get(job.pk, "working"):
                self.notify("notifications/tasks/status", tasks.summary(job, self.revision))
        self.told[job.pk] = standing
        if not job.is_open:
            del self.told[job.pk]
            self.progress.pop(job.pk, None)

    def tell_progress(self, job: Job) -> None:
        token, progress = job.audience.get("token"), job.report.get("progress", -math.inf)
        if isinstance(token, str | int) and progress > self.progress.get(job.pk, -math.inf):
            self.progress[job.pk] = progress
            params = {"progressToken": token, "progress": progress}
            params |= {name: job.report[name] for name in ("total", "message") if job.report[name]}
            related = {"_meta": {tasks.RELATED_TASK: {"taskId": job.pk}}}
            self.notify("notifications/progress", params | related)


class TaskFeed:
    """The tasks that one stream reports on. Call ``report()`` at each of the stream's steps."""

    def __init__(self, exchange: Exchange, notify: Callable[..., None]):
        self.exchange = exchange
        self.news = TaskNews(lambda method, params: notify(method, **params), exchange.revision)
        self.watch = Watch(partial(exchange.post, "task"))
        self.ended: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.watch.__exit__()

    def agree(self, rpc: RPC, wanted: dict[str, Any]) -> dict[str, Any]:
        """Take on the tasks that a listen request names, and return what to acknowledge."""
        if not (task_ids := member(wanted, "taskIds", list, [])):
            return {}
        tasks.require_extension(rpc)
        if len(task_ids) > conf.MAX_SUBSCRIPTIONS or not all(isinstance(i, str) for i in task_ids):
            raise invalid_params(f"Listen to at most {conf.MAX_SUBSCRIPTIONS} tasks, by their ids.")
        own = [job.pk for job in self.load(list(filter(records.ID.fullmatch, task_ids)))]
        self.watch.touched.update(own)
        return {"taskIds": own} if own else {}

    def follow_session(self, session_id: str) -> None:
        if not tasks.is_offered(self.exchange):
            return
        self.exchange.subscribe(topic(session_id), self.watch.touch)
        unfinished = records.owned(self.exchange.request).filter(slot__isnull=False)
        for job_id, audience in unfinished.values_list("pk", "audience"):
            if audience.get("session") == session_id:
                self.watch.touched.add(job_id)

    def load(self, job_ids: list[str]) -> list[Job]:
        request = self.exchange.request
        return records.shown(request, records.owned(request).filter(pk__in=job_ids))

    def report(self) -> None:
        if not (touched := set(self.watch.take_touched()) - self.ended):
            return
        self.news.revision = self.exchange.revision
        for job in self.load(list(touched)):
            touched.remove(job.pk)
            self.watch.see(job)
            self.news.tell(job)
            if not job.is_open:
                self.ended.add(job.pk)
        for vanished in touched:
            self.watch.forget(vanished)
