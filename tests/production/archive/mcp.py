from mcp_app import mcp
from tests.production.archive.models import Box, Scan

mcp.model(Box, fields=["id", "scans"], operations=["delete"])
mcp.model(
    Scan,
    fields=["id", "box", "text", "is_blank"],
    operations=["update", "delete"],
    writable_fields=["box"],
)


@mcp.tool(read_only=True)
def large() -> str:
    return "x" * 1_000_000
