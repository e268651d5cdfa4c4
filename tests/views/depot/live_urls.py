"""The depot with its tools, which are declared only once this URLconf is imported."""

from django.http import StreamingHttpResponse

from mcp_app import mcp
from tests.views.depot.admin import site
from tests.views.depot.models import Parcel
from tests.views.depot.urls import urlpatterns

__all__ = ["urlpatterns"]

for namespace in ("depot", "api", "ninja"):
    mcp.views(namespace, methods=["GET", "POST", "PUT"], enabled=True)
mcp.view("depot:update", method="POST", name="update_later", task=True)
mcp.admin_action(Parcel, "enlarge", site=site)


@mcp.view
async def codes(request):
    rows = (f"{parcel.code},{parcel.size}\n" async for parcel in Parcel.objects.all())
    return StreamingHttpResponse(rows, content_type="text/csv")


@mcp.view
def manifest(request):
    return StreamingHttpResponse((f"{n}\n" for n in range(20_000)), content_type="text/csv")
