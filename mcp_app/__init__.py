"""Serve a Django project's models and views to LLMs over the Model Context Protocol."""

from mcp_app.core.content import Audio, File, Image, Link, Message, Result
from mcp_app.core.context import Context
from mcp_app.core.questions import Elicit, Roots, Sample
from mcp_app.exceptions import ProtocolError, ToolError
from mcp_app.orm import FieldAdapter, ModelResource
from mcp_app.server import Server, mcp

__all__ = [
    "Audio",
    "Context",
    "Elicit",
    "FieldAdapter",
    "File",
    "Image",
    "Link",
    "Message",
    "ModelResource",
    "ProtocolError",
    "Result",
    "Roots",
    "Sample",
    "Server",
    "ToolError",
    "mcp",
]
