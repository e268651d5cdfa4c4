"""What a deployed project adds to the stock middleware, besides Django's own for the locale."""

from contextvars import ContextVar
from uuid import uuid4

from django.http import Http404

from benchmarks.host.sample import TENANTS

request_id = ContextVar("request_id")


def request_ids(get_response):
    def middleware(request):
        request.id = request.headers.get("X-Request-ID") or uuid4().hex
        token = request_id.set(request.id)
        try:
            response = get_response(request)
        finally:
            request_id.reset(token)
        response["X-Request-ID"] = request.id
        return response

    return middleware


def tenants(get_response):
    """It keeps its tenants in memory, as the sites framework does."""

    def middleware(request):
        request.tenant = TENANTS.get(request.headers.get("X-Tenant"))
        if request.tenant is None:
            raise Http404
        return get_response(request)

    return middleware
