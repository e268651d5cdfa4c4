"""Short-lived links to what is too large, or too visual, for a conversation."""

import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import IO, Any, Protocol, runtime_checkable

from django.core import signing
from django.utils import timezone

from mcp_app.conf import conf
from mcp_app.core.addresses import account_url
from mcp_app.core.context import Call
from mcp_app.models.downloads import Download
from mcp_app.runtime import tenants
from mcp_app.runtime.transactions import bookkeeping

SALT = "mcp_app.downloads"


@dataclass(frozen=True)
class Attachment:
    file: IO[bytes]
    name: str
    content_type: str
    is_page: bool = False  # One of our own, which the browser may show.


@runtime_checkable
class Downloadable(Protocol):
    def download(self, call: Call, form: str) -> Attachment:
        """Make the file of a call that returned a link. ``form`` is the link's ``?as=``."""


def offer(call: Call, **stored: Any) -> dict[str, str]:
    """Return a link that has the call's tool make its file, for this caller, when it is opened."""
    request, tenant, secret = call.request, tenants.current(), secrets.token_urlsafe(24)
    expires_at = timezone.now() + timedelta(seconds=conf.LINK_LIFETIME)
    with bookkeeping(Download):
        Download.objects.create(
            digest=Download.digest_of(secret),
            server=request.gate.server.name,
            user_id=request.caller.id,
            credential=request.caller.credential,
            tool=call.component.name,
            call={
                "arguments": call.arguments,
                "request": request.snapshot(),
                "tenant": tenant.name,
            },
            expires_at=expires_at,
            **stored,
        )
    if tenant.tables:  # A browser may not send what chose the tenant.
        secret += "." + signing.dumps(tenant.dump(), salt=SALT, compress=True)
    return {
        "url": f"{account_url(request)}downloads/{secret}/",
        "expires_at": expires_at.astimezone().isoformat(timespec="seconds"),
    }


def offer_file(call: Call, name: str, content: bytes, content_type: str) -> dict[str, str]:
    """Return a link to a file that is kept in the database until the link expires."""
    call = replace(call, arguments={})  # They may hold a password, and are not needed again.
    return offer(call, name=name[-255:], content=content, content_type=content_type[:255])


def find(link: str) -> Download | None:
    secret, _, signed = link.partition(".")
    try:
        tenant = tenants.Tenant.load(signing.loads(signed, salt=SALT) if signed else None)
    except signing.BadSignature:
        return None
    with tenant.enter():
        rows = Download.everyones.filter(expires_at__gt=timezone.now())
        return rows.filter(digest=Download.digest_of(secret)).first()
