"""Whether jobs can run, for operators."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp_app.registry import served

REPLY_SECONDS = 1


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str
    mend: str = ""


def examine() -> Iterator[Finding]:
    """Ask the broker and the workers. With a broker this takes a second, and up to three."""
    if not any("job" in server.index.kinds for server in served.values()):
        return
    from mcp_app.jobs import brokers  # Celery is slow to import.

    if (app := brokers.host_app()) is None:
        yield Finding("Broker", True, "The project has no Celery app with a broker.")
        yield Finding("Workers", True, "Jobs run on a worker inside each web process.")
        return
    try:
        with brokers.connect(app) as connection:
            connection.ensure_connection(max_retries=0)
            workers = app.control.inspect(timeout=REPLY_SECONDS, connection=connection)
            tasks_by_worker = workers.registered() or {}
    except Exception:
        yield Finding("Broker", False, "It cannot be reached.", "Start it, or mend its URL.")
        return
    yield Finding("Broker", True, "It answers.")
    if able := sorted(name for name, tasks in tasks_by_worker.items() if brokers.TASK in tasks):
        yield Finding("Workers", True, ", ".join(able))
    else:
        mend = "Run `celery -A PROJECT worker`, with the same settings as the web process."
        yield Finding("Workers", False, "No worker that can run jobs has answered.", mend)
