"""System checks. Importing this registers them."""

from mcp_app.checks import deployment, project, servers  # noqa: F401
