"""Plain functions as tools, resources and prompts."""

from mcp_app.functions.components import FunctionPrompt, FunctionResource, FunctionTool

__all__ = ["FunctionPrompt", "FunctionResource", "FunctionTool"]
