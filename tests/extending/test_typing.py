import subprocess
import sys

import pytest

SAMPLE = """
from mcp_app import Context, mcp

@mcp.tool
def bare(count: int) -> str: return ""

@mcp.tool(read_only=True, tags={"sales"})
async def called(ctx: Context) -> int: return 1

@mcp.resource("notes://{name}")
def note(name: str) -> str: return name

@mcp.prompt(name="x")
def prompt(topic: str) -> str: return topic

reveal_type(bare)
reveal_type(called)
reveal_type(note)
reveal_type(prompt)
mcp.tool(read_onyl=True)
"""


@pytest.mark.services
def test_decorators_keep_signatures_and_check_options(tmp_path):
    (sample := tmp_path / "sample.py").write_text(SAMPLE)
    done = subprocess.run([sys.executable, "-m", "mypy", sample], capture_output=True, text=True)
    output = done.stdout.replace("builtins.", "")
    for signature in ("(count: int) -> str", "(name: str) -> str", "(topic: str) -> str"):
        assert f'"def {signature}"' in output
    assert "Context) -> typing.Coroutine[Any, Any, int]" in output
    assert "sample.py:20: error" in output
