from mcp_app.protocol.tasks import TaskFeed

__all__ = ["TaskFeed"]
