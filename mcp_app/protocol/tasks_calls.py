from mcp_app.protocol.tasks import cancel_jobs_of_calls, intercept, result

__all__ = ["cancel_jobs_of_calls", "intercept", "result"]
