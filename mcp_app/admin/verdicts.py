"""What the gate says of components for somebody, asked inside the host's middleware."""

import logging
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext as _

from mcp_app import auth, host, orm
from mcp_app.admin.identities import headers_like
from mcp_app.admin.rows import Row
from mcp_app.catalog import Catalog
from mcp_app.exceptions import Refusal, log_failure
from mcp_app.models import Token
from mcp_app.registry import Registry
from mcp_app.request import MCPRequest

logger = logging.getLogger("mcp_app.admin")


@dataclass
class Verdict:
    row: Row
    reason: Any = None  # Why it is hidden.
    exposure: Any = None  # A model's fields and rows.


def judge(request: MCPRequest, catalog: Catalog, row: Row) -> Verdict:
    try:
        reason = catalog.why_hidden(row.component)
        if reason is None and row.component.kind == "model":
            return Verdict(row, exposure=orm.exposure(request, row.component))
        return Verdict(row, reason)
    except Exception as error:  # The project's own code, which may not expect this user.
        reference = log_failure(logger, f"Judging the {row.component}", error)
        return Verdict(row, _("Its code failed (reference %s).") % reference)


def survey(
    page: HttpRequest, server: Registry, rows: Sequence[Row], user: Any, token: Token | None = None
) -> list[Verdict]:
    """Raise ``Refusal`` if the caller would not be let in at all."""
    request = MCPRequest.local(server.path or "/", headers=headers_like(page))

    def authenticate() -> None:
        if user is None and not server.allow_anonymous:
            raise Refusal(401, _("This server refuses callers who have no token."))
        credential = f"token:{token.pk}" if token else ""
        request.caller = auth.caller_for(str(user.pk) if user else "", credential)

    def judge_all() -> list[Verdict]:
        catalog = request.catalog = Catalog(server, request)
        return [judge(request, catalog, row) for row in rows]

    # A copy, so that the language and time zone of that user stay out of the operator's page.
    return copy_context().run(lambda: host.run(request, authenticate, judge_all))


def own_verdict(page: HttpRequest, row: Row) -> Verdict:
    try:
        return survey(page, row.server, [row], page.user)[0]
    except Refusal as refusal:
        return Verdict(row, str(refusal))
