from importlib import import_module

from django.conf import settings

from mcp_app import Context, mcp
from tests.tenants.chain.models import Note

if hasattr(settings, "CELERY_BROKER_URL"):
    import_module("tests.tenants.chain.celery")

mcp.model(Note, fields=["id", "text"])


@mcp.tool
def whoami(ctx: Context) -> str:
    return ctx.user.username


@mcp.tool
async def notes() -> list[str]:
    return [note.text async for note in Note.objects.all()]


@mcp.tool(task=True)
def notes_later() -> list[str]:
    return [note.text for note in Note.objects.all()]


@mcp.tool
def spare() -> str:
    return "on"
