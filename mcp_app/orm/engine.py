"""The modules that read and write rows. The project's start-up has no need of them."""

from typing import TYPE_CHECKING

from mcp_app.lazy import LazyModule

__all__ = ["aggregates", "deletion", "describe", "instances", "policy", "queries", "writes"]

if TYPE_CHECKING:
    from mcp_app.orm import access as policy
    from mcp_app.orm import aggregates, deletion, describe, instances, queries, writes
else:
    aggregates = LazyModule("mcp_app.orm.aggregates")
    deletion = LazyModule("mcp_app.orm.deletion")
    describe = LazyModule("mcp_app.orm.describe")
    instances = LazyModule("mcp_app.orm.instances")
    policy = LazyModule("mcp_app.orm.access")
    queries = LazyModule("mcp_app.orm.queries")
    writes = LazyModule("mcp_app.orm.writes")
