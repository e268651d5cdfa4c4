"""What the endpoints of ``mcp_app.urls`` say when Django's own pass through ``MIDDLEWARE`` fails.

On the way in, an outage is a 503. On the way out, the reply stands if its writes do. Django answers
an exception with the ``handler500`` of the active URLconf, so this module is that for the moment.
"""

import sys
from typing import Any

from django.conf import settings
from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.http import HttpRequest, JsonResponse
from django.urls import Resolver404, resolve, set_urlconf

from mcp_app.runtime import host, internals
from mcp_app.runtime.failures import log_failure

urlpatterns: list[Any] = []


@receiver(got_request_exception)
def take_over(*, sender: Any, request: HttpRequest | None, **kwargs: Any) -> None:
    error = sys.exception()
    has_handler = not (settings.DEBUG or settings.DEBUG_PROPAGATE_EXCEPTIONS)
    if sender or not (has_handler and request and error):  # Django's own has no sender.
        return
    if has_reply(request) or (host.is_outage(error) and is_for_endpoint(request)):
        set_urlconf(__name__)


def has_reply(request: Any) -> bool:
    return hasattr(request, "mcp_reply") and all(request.mcp_request.writes)


def is_for_endpoint(request: HttpRequest) -> bool:
    try:
        match = resolve(request.path_info, getattr(request, "urlconf", None))
    except Resolver404:
        return False
    return match.func.__module__ == "mcp_app.urls"


def handler500(request: Any) -> Any:
    set_urlconf(getattr(request, "urlconf", settings.ROOT_URLCONF))
    if has_reply(request) and (error := sys.exception()):
        log_failure(host.logger, "The project's middleware", error, request=request.mcp_request)
        internals.mark_logged(request.mcp_reply)
        return request.mcp_reply
    refusal = host.unavailable("The database is not available. Try again.")
    reply = {"jsonrpc": "2.0", "error": {"code": refusal.status, "message": str(refusal)}}
    return JsonResponse(reply, status=refusal.status, headers=refusal.headers)
