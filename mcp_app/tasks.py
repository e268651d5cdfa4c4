"""The one Celery task, which the host's worker finds as it finds its own."""

from celery import shared_task

from mcp_app.lazy import LazyModule

running = LazyModule("mcp_app.jobs.running")


@shared_task(name="mcp_app.run_job", ignore_result=True)
def run_job(job_id: str) -> None:
    running.run_on_worker(job_id)
