"""Long-running calls. A job is a row, and Celery carries its id."""

from mcp_app.jobs import sweeping  # noqa: F401 - it registers its chores.
from mcp_app.jobs.celery_tools import celery_tool
from mcp_app.jobs.queueing import answer, submit
from mcp_app.jobs.records import cancel, current, find, get
from mcp_app.jobs.tools import BUILTINS

__all__ = ["BUILTINS", "answer", "cancel", "celery_tool", "current", "find", "get", "submit"]
