from mcp_app import mcp
from tests.auth.tools import declare

declare(mcp)
