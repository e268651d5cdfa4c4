"""Models as components: one policy for every way of reading and writing their rows."""

from mcp_app.orm.admin import admin_components
from mcp_app.orm.components import model_components
from mcp_app.orm.fields.adapters import FieldAdapter
from mcp_app.orm.resources import ModelResource

__all__ = ["FieldAdapter", "ModelResource", "admin_components", "model_components"]
