"""A project's existing views, called as tools."""

from mcp_app.views.admin_actions import admin_action_tools
from mcp_app.views.declarations import namespace_tools, view_tools
from mcp_app.views.options import NamespaceOptions, ViewOptions

__all__ = ["NamespaceOptions", "ViewOptions", "admin_action_tools", "namespace_tools", "view_tools"]
