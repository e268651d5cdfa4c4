"""Calls that run later: long ones, and those that wait for approval. A job is a row."""

from mcp_app.jobs import sweeping, watching
from mcp_app.jobs.queueing import answer, submit
from mcp_app.jobs.records import cancel, find, get
from mcp_app.jobs.tools import BUILTINS
from mcp_app.runtime import scheduler

__all__ = ["BUILTINS", "answer", "cancel", "find", "get", "submit"]

scheduler.housekeeping.append(sweeping.keep_house)
scheduler.threads |= dict.fromkeys([sweeping.give_up, watching.poll], scheduler.quick)
