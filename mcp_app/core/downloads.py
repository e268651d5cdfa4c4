"""Short-lived links to what is too large, or too visual, for a conversation."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, Any, Protocol, runtime_checkable

from django.core import signing
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core.addresses import account_url
from mcp_app.core.content import Result
from mcp_app.core.context import Call, Peer, current_call
from mcp_app.models.downloads import Download
from mcp_app.runtime import tenants
from mcp_app.runtime.transactions import bookkeeping

SALT = "mcp_app.downloads"
PART_BYTES = 4 * 1024 * 1024  # MariaDB refuses a statement of over 16 MiB, escapes included.


@dataclass(frozen=True)
class Attachment:
    file: IO[bytes]
    name: str
    content_type: str
    is_page: bool = False  # One of our own, which the browser may show.


@runtime_checkable
class Downloadable(Protocol):
    """A tool whose ``run()`` leaves a call from a ``LinkOpener`` to its ``deliver()``."""

    def download(self, call: Call, form: str) -> Attachment:
        """Make the file of a call that returned a link. ``form`` is the link's ``?as=``."""


class LinkOpener(Peer):
    """Whoever opens a link. The call is made again, and gives them a file."""

    name = "Download link"
    attachment: Attachment | None = None

    def __init__(self, form: str):
        self.form = form

    def deliver(self, tool: Downloadable, call: Call) -> Result:
        self.attachment = tool.download(call, self.form)
        return Result.from_text(self.attachment.name)


def offer(call: Call, rest: Iterable[bytes] = (), **file: Any) -> dict[str, str]:
    """Return a link that has the call's tool make its file, for this caller, when it is opened."""
    # As the client sent them, since the server's middleware will have its say again. A file that
    # is kept needs none, and they may hold a password.
    arguments = {} if file else (current_call.get() or call).arguments
    request, tenant, secret = call.request, tenants.current(), secrets.token_urlsafe(24)
    expires_at = timezone.now() + timedelta(seconds=conf.LINK_LIFETIME)
    with bookkeeping(Download):
        row = Download.objects.create(
            digest=Download.digest_of(secret),
            server=request.gate.server.name,
            user_id=request.caller.id,
            credential=request.caller.credential,
            tool=call.component.name,
            call={
                "arguments": arguments,
                "approval": [call.approver, call.approved],
                "request": request.snapshot(),
                "tenant": tenant.name,
            },
            expires_at=expires_at,
            **file,
        )
        for number, part in enumerate(rest):
            key = f"{prefix_of(row)}{number:07}"
            Download.objects.create(digest=key, call={}, content=part, expires_at=expires_at)
    if tenant.tables:  # A browser may not send what chose the tenant.
        secret += "." + signing.dumps(tenant.dump(), salt=SALT, compress=True)
    return {
        "url": f"{account_url(request)}downloads/{secret}/",
        "expires_at": expires_at.astimezone().isoformat(timespec="seconds"),
    }


def offer_file(call: Call, name: str, content: bytes, content_type: str) -> dict[str, str]:
    """Return a link to a file that is kept in the database until the link expires."""
    rest = (content[at : at + PART_BYTES] for at in range(PART_BYTES, len(content), PART_BYTES))
    first = content[:PART_BYTES]
    return offer(call, rest, name=name[-255:], content=first, content_type=content_type[:255])


def prefix_of(row: Download) -> str:
    """How the keys of a file's further parts begin. They are no digests, so no link opens one."""
    return f"{row.digest[:56]}x"


def content_of(row: Download) -> bytes:
    first = row.content or b""
    if len(first) < PART_BYTES:
        return bytes(first)
    rest = Download.everyones.filter(digest__startswith=prefix_of(row)).order_by("digest")
    return b"".join([first, *(part.content or b"" for part in rest)])


def find(link: str) -> Download | None:
    secret, _, signed = link.partition(".")
    try:
        tenant = tenants.Tenant.load(signing.loads(signed, salt=SALT) if signed else None)
    except signing.BadSignature:
        return None
    with tenant.enter():
        rows = Download.everyones.filter(expires_at__gt=timezone.now())
        return rows.filter(digest=Download.digest_of(secret)).first()
