import time
from pathlib import Path

from mcp_app import Context, mcp


@mcp.tool(task=True, read_only=True)
def count_files(folder: str, ctx: Context) -> str:
    while (count := len(list(Path(folder).iterdir()))) < 2:
        ctx.progress(count, total=2, message="Files")
        time.sleep(0.05)
    return "Both are there."


@mcp.tool
def confirm(what: str, ctx: Context) -> str:
    return "Agreed." if ctx.elicit(f"Really {what}?") else "Refused."
