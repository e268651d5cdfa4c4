"""Models as components: one policy for every way of reading and writing their rows."""

from mcp_app.orm.admin import admin_components
from mcp_app.orm.components import model_components
from mcp_app.orm.describe import exposure
from mcp_app.orm.instances import complete_key, key_type, load_instance, serialize
from mcp_app.orm.resources import ModelResource
from mcp_app.orm.tools import data_tools

__all__ = [
    "ModelResource",
    "admin_components",
    "complete_key",
    "data_tools",
    "exposure",
    "key_type",
    "load_instance",
    "model_components",
    "serialize",
]
