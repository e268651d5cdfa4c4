"""A project's existing views, called as tools."""

from mcp_app.views.declarations import admin_action_tools, namespace_tools, view_tools
from mcp_app.views.options import NamespaceOptions, ViewOptions

__all__ = ["NamespaceOptions", "ViewOptions", "admin_action_tools", "namespace_tools", "view_tools"]
