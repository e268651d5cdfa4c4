"""Opening a link that a tool returned. It needs no login: the call's own caller is checked anew."""

from collections.abc import AsyncIterator
from contextvars import copy_context
from functools import partial
from io import BytesIO
from threading import BoundedSemaphore
from time import monotonic
from typing import IO, Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import FileResponse, HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from mcp_app import auth
from mcp_app.conf import conf
from mcp_app.core import audit, calls, downloads
from mcp_app.core.context import Call
from mcp_app.core.downloads import Attachment, Downloadable, LinkOpener
from mcp_app.core.gate import Gate
from mcp_app.core.registry import Registry, servers
from mcp_app.exceptions import Cancelled, InternalError, Interruption, Refusal, ToolError
from mcp_app.models.downloads import Download
from mcp_app.pages.base import page
from mcp_app.runtime import host, tenants
from mcp_app.runtime.request import MCPRequest

CHUNK_BYTES = 256 * 1024
# A page may run its own script, and reach nothing: no network, and no cookie of the project's.
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "frame-ancestors 'self'; sandbox allow-scripts allow-downloads"
)
# Making a large file keeps a core busy, and the project's pages need the others.
turns = BoundedSemaphore(2)


@host.bearer_only
@require_GET
@never_cache
def download(request: HttpRequest, link: str) -> HttpResponseBase:
    try:
        if (row := downloads.find(link)) is None:
            raise Refusal(404, "")
        # A copy, so that the language and tenant of the first request do not outlast this.
        attachment = copy_context().run(replay, row, request.GET.get("as", ""))
    except Refusal as refusal:
        if refusal.status in (401, 403, 404):
            title, text = _("This link no longer works"), _("Ask your assistant for a new one.")
            return page(request, "notice", 404, title=title, text=text)
        title = _("The file could not be made")
        return page(request, "notice", refusal.status, title=title, text=str(refusal))
    return send(request, attachment)


def replay(row: Download, form: str) -> Attachment:
    request = MCPRequest.restore(row.call["request"])

    def authenticate() -> None:
        if tenants.current().name != row.call["tenant"]:
            raise Refusal(404, "")
        request.caller = auth.caller_for(row.user_id, row.credential)

    return host.run(request, authenticate, partial(fetch, request, row, form))


def fetch(request: MCPRequest, row: Download, form: str) -> Attachment:
    if (server := servers.get(row.server)) is None:
        raise Refusal(404, "")
    auth.count_request(server.name, request)
    request.gate = Gate(server, request)
    tool = request.gate.declared("tool", row.tool)
    if tool is None or not request.gate.allows(tool):
        key = f"tool:{row.tool}"
        audit.record(
            request, row.server, calls.Outcome.REFUSED, component=key, client=LinkOpener.name
        )
        raise Refusal(404, "")
    link = LinkOpener(form)
    call = Call(request=request, component=tool, arguments=row.call["arguments"], peer=link)
    call.approver, call.approved = row.call["approval"]
    if row.content is not None:
        with calls.Attempt(server, call):
            return Attachment(BytesIO(downloads.content_of(row)), row.name, row.content_type)
    if not isinstance(tool, Downloadable):
        raise Refusal(404, "")
    if not turns.acquire(timeout=5):
        raise Refusal(503, _("Other files are being made. Try again in a minute."))
    try:
        return make(server, call, link)
    except (ToolError, Cancelled) as error:
        raise Refusal(500 if isinstance(error, InternalError) else 400, str(error)) from None
    except Interruption:  # It now needs an approval or an answer, which a link cannot give.
        raise Refusal(404, "") from None
    finally:
        turns.release()


def make(server: Registry, call: Call, link: LinkOpener) -> Attachment:
    call.deadline = monotonic() + conf.EXPORT_TIMEOUT
    result = calls.run(server, call)
    if result.is_error:
        raise ToolError(result.text)
    if link.attachment is None:
        raise ToolError(_("The server's middleware answered in the place of the tool."))
    return link.attachment


def send(request: HttpRequest, attachment: Attachment) -> FileResponse:
    response: Any = FileResponse(
        attachment.file,
        as_attachment=not attachment.is_page,
        filename=attachment.name,
        content_type=attachment.content_type,
        headers={
            "Content-Security-Policy": PAGE_POLICY if attachment.is_page else "sandbox",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "SAMEORIGIN",
            "X-Robots-Tag": "noindex",
        },
    )
    if isinstance(request, ASGIRequest):  # Django would read any other iterator whole.
        response.streaming_content = chunks(attachment.file)
    return response  # type: ignore[no-any-return]


async def chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := await sync_to_async(file.read)(CHUNK_BYTES):
        yield chunk
