"""What users write providers and transforms with."""

from mcp_app.core.aliases import alias
from mcp_app.core.components import Component
from mcp_app.core.context import Call
from mcp_app.extensions.transforms import fill, hide, only_tags, prefix, rename, without_tags
from mcp_app.functions import make_prompt, make_resource, make_tool

__all__ = [
    "Call",
    "Component",
    "alias",
    "fill",
    "hide",
    "make_prompt",
    "make_resource",
    "make_tool",
    "only_tags",
    "prefix",
    "rename",
    "without_tags",
]
