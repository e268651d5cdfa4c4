"""503 for the endpoints of ``mcp_app.urls``, when middleware fails for want of its database.

Django's own pass through ``MIDDLEWARE`` comes before our view. It answers an exception with the
``handler500`` of the active URLconf, so this module is made that URLconf for the moment.
"""

import sys
from typing import Any

from django.conf import settings
from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import Resolver404, resolve, set_urlconf

from mcp_app.runtime import host

urlpatterns: list[Any] = []


@receiver(got_request_exception)
def take_over(*, request: HttpRequest | None, **kwargs: Any) -> None:
    error = sys.exception()
    has_handler = not (settings.DEBUG or settings.DEBUG_PROPAGATE_EXCEPTIONS)
    if has_handler and request and error and host.is_outage(error) and is_for_endpoint(request):
        set_urlconf(__name__)


def is_for_endpoint(request: HttpRequest) -> bool:
    try:
        match = resolve(request.path_info, getattr(request, "urlconf", None))
    except Resolver404:
        return False
    return match.func.__module__ == "mcp_app.urls"


def handler500(request: HttpRequest) -> HttpResponse:
    set_urlconf(getattr(request, "urlconf", settings.ROOT_URLCONF))
    refusal = host.unavailable("The database is not available. Try again.")
    reply = {"jsonrpc": "2.0", "error": {"code": refusal.status, "message": str(refusal)}}
    return JsonResponse(reply, status=refusal.status, headers=refusal.headers)
