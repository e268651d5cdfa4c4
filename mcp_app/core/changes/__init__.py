"""What a call really changed: watching its SQL, keeping the rows, and putting them back."""

from mcp_app.core.changes.observation import Observation, RowChange
from mcp_app.core.changes.observer import Observer, watching
from mcp_app.core.changes.storage import load, record, touching

__all__ = ["Observation", "Observer", "RowChange", "load", "record", "touching", "watching"]
