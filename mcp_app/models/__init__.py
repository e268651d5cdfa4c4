from mcp_app.models.audit import AuditEntry
from mcp_app.models.changes import Change, ChangedRow
from mcp_app.models.downloads import Download
from mcp_app.models.events import Event
from mcp_app.models.jobs import Heartbeat, Job
from mcp_app.models.queries import SavedQuery
from mcp_app.models.sessions import Receipt, Session
from mcp_app.models.switches import Switch
from mcp_app.models.tokens import Token

__all__ = [
    "AuditEntry",
    "Change",
    "ChangedRow",
    "Download",
    "Event",
    "Heartbeat",
    "Job",
    "Receipt",
    "SavedQuery",
    "Session",
    "Switch",
    "Token",
]
