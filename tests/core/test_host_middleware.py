import threading

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import Group
from django.db import connection, models
from django.http import HttpResponseForbidden
from django.urls import get_urlconf, path, reverse
from django.utils.decorators import async_only_middleware

from mcp_app import Context, ProtocolError
from mcp_app.runtime.statements import target_of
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


urlpatterns = [path("ours/", HttpResponseForbidden, name="home")]


def own_urls(get_response):
    def middleware(request):
        request.urlconf = __name__
        return get_response(request)

    return middleware


@pytest.mark.parametrize("task", [False, True])
def test_reverse_follows_the_urlconf_that_middleware_chose(server, mcp_client, settings, task):
    settings.MIDDLEWARE = [f"{__name__}.own_urls"]
    server.tool(lambda: reverse("home"), name="link", task=task)
    assert mcp_client.call("link").text == "/ours/"
    assert get_urlconf() is None


def reading_environ(get_response):
    def middleware(request):
        request.address = request.environ["REMOTE_ADDR"]
        return get_response(request)

    return middleware


def test_middleware_that_was_written_for_wsgi_finds_an_environ(server, mcp_client, settings):
    @server.tool
    def address(ctx: Context):
        return ctx.request.address

    settings.MIDDLEWARE = [f"{__name__}.reading_environ"]
    assert mcp_client.call("address").text == "127.0.0.1"


def profiling(get_response):
    def rewrite(execute, sql, params, many, context):
        if sql.startswith("UPDATE"):
            with connection.cursor() as cursor:
                cursor.execute(f"EXPLAIN {sql}", params)
        prefix = "SELECT set_config('a.b', 'c', true);" if connection.vendor == "postgresql" else ""
        result = execute(
            f"{prefix} /* page */ {sql}" if target_of(sql) else sql, params, many, context
        )
        while prefix and target_of(sql) and context["cursor"].nextset():
            pass
        return result

    def middleware(request):
        with connection.execute_wrapper(rewrite):
            return get_response(request)

    return middleware


def test_middleware_may_explain_statements_and_add_to_them(server, admin_user, settings):
    settings.MIDDLEWARE = [f"{__name__}.profiling"]
    server.model(Group, fields=["id", "name"], writable_fields=["name"], operations=["update"])
    row = {"model": "auth.group", "pk": Group.objects.first().pk, "values": {"name": "new"}}
    result = Client(admin_user, server=server).call("update_record", **row)
    assert not result.is_error and Group.objects.filter(name="new").exists()
