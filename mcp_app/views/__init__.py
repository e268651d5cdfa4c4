"""A project's existing views, called as tools."""

from mcp_app.views.declarations import admin_action_tools, namespace_tools, view_tools
from mcp_app.views.options import NamespaceOptions, ViewOptions
from mcp_app.views.tools import ViewTool

__all__ = [
    "NamespaceOptions",
    "ViewOptions",
    "ViewTool",
    "admin_action_tools",
    "namespace_tools",
    "view_tools",
]
