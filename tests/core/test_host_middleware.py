import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import Group
from django.db import models
from django.http import HttpResponseForbidden
from django.utils.decorators import async_only_middleware

from mcp_app import ProtocolError
from mcp_app.testing import Client

current = threading.local()


class TenantManager(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(name__startswith=current.tenant)


class TenantGroup(Group):
    objects = TenantManager()

    class Meta:
        proxy = True
        app_label = "unmigrated"


def tenant(get_response):
    def middleware(request):
        if "X-Tenant" not in request.headers:
            return HttpResponseForbidden("secret reason")
        current.tenant = f"{request.headers['X-Tenant']}/{request.user.username}"
        try:
            return get_response(request)
        finally:
            del current.tenant

    return middleware


@async_only_middleware
def passing(get_response):
    async def middleware(request):
        return await get_response(request)

    return middleware


class ViewGuard:
    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        return self.get_response(request)

    def process_view(self, request, view, args, kwargs):
        return HttpResponseForbidden() if request.headers["X-Tenant"] == "closed" else None


@pytest.fixture(autouse=True)
def project(settings, server, db):
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
        *(f"{__name__}.{name}" for name in ("tenant", "passing", "ViewGuard")),
    ]
    Group.objects.bulk_create(Group(name=name) for name in ("a/clerk", "b/clerk"))

    @server.tool
    def names():
        return [group.name for group in TenantGroup.objects.all()]

    @server.tool
    async def names_later():
        return await sync_to_async(names)()


@pytest.mark.parametrize("tool", ["names", "names_later"])
@pytest.mark.parametrize("name", ["a", "b"])
def test_a_default_manager_sees_the_tenant(server, user, tool, name):
    client = Client(user, server=server, headers={"X-Tenant": name})
    assert client.call(tool).data == {"result": [f"{name}/clerk"]}


@pytest.mark.parametrize("headers", [{}, {"X-Tenant": "closed"}])
def test_a_middlewares_refusal_stands(server, user, headers):
    with pytest.raises(ProtocolError, match=r"middleware refused this request \(HTTP 403\)\.$"):
        Client(user, server=server, headers=headers).tools()


def test_authentication_comes_before_the_middleware_that_follows_it(server):
    with pytest.raises(ProtocolError) as caught:
        Client(server=server, headers={"X-Tenant": "a"}).tools()
    assert caught.value.code == 401


class OwnAuthentication(AuthenticationMiddleware):
    pass


def test_a_subclass_of_djangos_authentication_does_not_sign_the_caller_out(server, user, settings):
    settings.MIDDLEWARE = [f"{__name__}.OwnAuthentication", f"{__name__}.tenant"]
    client = Client(user, server=server, headers={"X-Tenant": "a"})
    assert client.call("names").data == {"result": ["a/clerk"]}
