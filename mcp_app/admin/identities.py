"""Acting as somebody from the admin: who they are, and the request that they would send."""

import logging
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any, TypeVar

from django import forms
from django.contrib.auth import get_user_model
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from mcp_app import auth
from mcp_app.auth.users import find_user
from mcp_app.core.gate import Gate
from mcp_app.core.registry import Registry
from mcp_app.exceptions import Refusal
from mcp_app.runtime import host, tenants
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import MCPRequest

logger = logging.getLogger("mcp_app.admin")

T = TypeVar("T")

# These describe the browser's request itself. The others may choose a tenant or a language.
OWN_HEADERS = ("accept", "authorization", "cookie", "origin", "referer", "user-agent")
OWN_PREFIXES = ("content-", "sec-", "mcp-", "x-csrf", "x-requested-")
MAX_SUGGESTIONS = 500


def request_like(
    page: HttpRequest, server: Registry, headers: Mapping[str, str] = {}, body: bytes = b""
) -> MCPRequest:
    """Return a request to ``server`` from where the operator is, since middleware may care."""
    sent = {name.lower(): value for name, value in page.headers.items()}
    kept = {n: v for n, v in sent.items() if not (n in OWN_HEADERS or n.startswith(OWN_PREFIXES))}
    return MCPRequest(
        path=server.path or "/",
        header_map={**headers, **kept, "host": page.get_host(), "user-agent": "Django admin"},
        scheme=page.scheme or "http",
        script_name=page.path.removesuffix(page.path_info),
        remote_addr=page.META.get("REMOTE_ADDR", ""),
        body=body,
    )


def run_as(
    page: HttpRequest, server: Registry, user: Any, token: Any, work: Callable[[Gate], T]
) -> T:
    """Return ``work()`` as for a client, inside the host's middleware. It may raise ``Refusal``."""
    request, tenant = request_like(page, server), tenants.current()

    def authenticate() -> None:
        if user is None and not server.allow_anonymous:
            raise Refusal(401, _("This server refuses callers who have no token."))
        credential = f"token:{token.pk}" if token else ""
        request.caller = auth.caller_for(str(user.pk) if user else "", credential, tenant=tenant)

    def with_gate() -> T:
        gate = request.gate = Gate(server, request)
        try:
            return work(gate)
        except Exception as error:
            raise Refusal(500, explain_failure(error)) from None

    # A copy, so that the language and time zone of that user stay out of the operator's page.
    return copy_context().run(lambda: host.run(request, authenticate, with_gate))


def explain_failure(error: Exception) -> str:
    """For the project's own code, which may not expect this user. The page must still work."""
    return _("Its code failed (reference %s).") % log_failure(logger, "An admin page", error)


class UsernameInput(forms.TextInput):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        model: Any = get_user_model()
        field = model.USERNAME_FIELD
        names = model._default_manager.order_by(field).values_list(field)[:MAX_SUGGESTIONS]
        attrs = {**(attrs or {}), "list": f"{name}-choices", "autocomplete": "off"}
        return format_html(
            '{}<datalist id="{}">{}</datalist>',
            super().render(name, value, attrs, renderer),
            attrs["list"],
            format_html_join("", '<option value="{}">', names),
        )


class UserField(forms.CharField):
    """A user by name. It needs no ``ModelAdmin`` for users, and suits any number of them."""

    widget = UsernameInput({"class": "vTextField"})

    def clean(self, value: Any) -> Any:
        name = super().clean(value)
        return find_user(name) if name else None
