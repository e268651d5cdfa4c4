from mcp_app import mcp
from tests.orm.write.models import Gig, Score, Tally

mcp.model(
    Tally, fields="__all__", operations=["create", "update"], writable_fields=["count", "trap"]
)
mcp.model(Gig, fields=["id", "name"], operations=["delete"])
mcp.model(
    Score, fields=["id"], operations=["create"], writable_fields=["count"], approval=["create"]
)
