from mcp_app import mcp
from tests.agents.store.models import Item

mcp.model(Item, fields="__all__", operations=["update"], writable_fields=["shelf"])
