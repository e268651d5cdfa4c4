"""Calls that run later: long ones, and those that wait for approval. A job is a row."""

from mcp_app.jobs.queueing import answer, submit
from mcp_app.jobs.records import cancel, find, get
from mcp_app.jobs.tools import BUILTINS

__all__ = ["BUILTINS", "answer", "cancel", "find", "get", "submit"]
