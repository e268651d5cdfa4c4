"""JSON-RPC and the revisions of MCP. Nothing outside this package names a revision."""
