"""The audit log's entries for what an operator changes from the command line."""

from typing import Any

from mcp_app.core import audit
from mcp_app.core.registry import Registry
from mcp_app.models import AuditEntry


def record_command(server: Registry, action: str, key: str, values: dict[str, Any]) -> None:
    audit.record(
        None,
        server.name,
        AuditEntry.Outcome.OK,
        client="manage.py",
        component=key,
        arguments=values,
        detail=f"{AuditEntry.COMMAND} {action}",
        wrote=True,
    )
