"""The one Celery task, which the host's worker finds as it finds its own."""

from typing import Any

from celery import shared_task


@shared_task(name="mcp_app.run_job", ignore_result=True)
def run_job(job_id: str, tenant: Any = None) -> None:
    # Celery can import this module before the apps are loaded.
    from mcp_app.jobs.running import run_on_worker
    from mcp_app.runtime.tenants import Tenant

    run_on_worker(job_id, Tenant.load(tenant))
