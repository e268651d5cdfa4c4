"""The one Celery task, which the host's worker finds as it finds its own."""

from celery import shared_task


@shared_task(name="mcp_app.run_job", ignore_result=True)
def run_job(job_id: str) -> None:
    from mcp_app.jobs import running  # Kept out of the project's start-up.

    running.run_on_worker(job_id)
