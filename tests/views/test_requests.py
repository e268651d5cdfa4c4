import uuid
from datetime import date
from functools import partial
from typing import Annotated, Literal, Required

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.contrib.auth.decorators import login_not_required, user_passes_test
from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.http import HttpResponse, HttpResponseForbidden, JsonResponse
from django.urls import include, path, re_path, reverse
from django.utils import translation
from django.views import View
from django.views.decorators.cache import cache_page
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.vary import vary_on_cookie
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import Field

from mcp_app import Server
from mcp_app.models import Token
from mcp_app.runtime.request import MCPRequest
from mcp_app.testing import Client
from tests.views.depot import views
from tests.views.depot.models import Parcel


def echo(request, *args, **kwargs):
    return JsonResponse(
        {
            "args": args,
            "kwargs": kwargs,
            "get": dict(request.GET.lists()),
            "post": dict(request.POST.lists()),
            "headers": dict(request.headers),
            "url": request.build_absolute_uri(),
            "view": request.resolver_match.view_name,
            "user": request.user.get_username(),
            "language": translation.get_language(),
            "session": dict(request.session),
        }
    )


def positional(request, year, word):
    return JsonResponse([year, word], safe=False)


def urlconf_by_tenant(get_response):
    def middleware(request):
        if "X-Tenant" in request.headers:
            request.urlconf = "tests.urls"
        return get_response(request)

    return middleware


class GuardByPlace:
    """Guards by path and by view name, and leaves the tenant on the request."""

    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        request.tenant = request.headers.get("X-Tenant")
        if request.path.startswith("/private/"):
            return HttpResponseForbidden()
        return self.get_response(request)

    def process_view(self, request, view, args, kwargs):
        if request.resolver_match.url_name == "closed":
            return HttpResponseForbidden("Closed today.")


def test_view_sees_an_ordinary_request_without_the_token(mount, user):
    mount(path("echo/<int:n>/", echo, {"fixed": 1}, name="echo"))
    server, token = Server("views"), Token.objects.issue(user)[1]
    server.view("echo", params={"q": str})
    headers = {"Host": "127.0.0.1:81", "Cookie": "sessionid=abc", "If-None-Match": "*"}
    seen = Client(token=token, server=server, headers=headers).call("echo", n="7", q="a&b=c").data
    assert seen["kwargs"] == {"n": 7, "fixed": 1}
    assert seen["url"] == "http://127.0.0.1:81/echo/7/?q=a%26b%3Dc"
    assert (seen["view"], seen["user"], seen["session"]) == ("echo", "clerk", {})
    for secret in (token, "sessionid", "If-None-Match", "Mcp-"):
        assert secret not in str(seen["headers"])


def test_script_prefix_reaches_the_path_and_reverse(offer, mount, monkeypatch):
    def where(request):
        return JsonResponse([request.path, request.path_info, reverse("where")], safe=False)

    local = MCPRequest.local

    def mounted(*args, **kwargs):
        request = local(*args, **kwargs)
        request.script_name = "/shop"
        return request

    mount(path("where/", where, name="where"))
    monkeypatch.setattr(MCPRequest, "local", mounted)
    assert offer("where")().data["result"] == ["/shop/where/", "/where/", "/shop/where/"]
    assert reverse("where") == "/where/"


def test_language_follows_the_caller(offer, mount, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.middleware.locale.LocaleMiddleware"]
    mount(*i18n_patterns(path("echo/", echo, name="echo")))
    with translation.override("en"):
        seen = offer("echo", headers={"Accept-Language": "de"})().data
    assert (seen["language"], seen["url"]) == ("de", "http://localhost/de/echo/")


def test_schema_comes_from_converters_groups_and_params(offer, mount):
    mount(
        re_path(
            r"^(?P<year>\d{4})/(?P<kind>in|out)/",
            include([path("<uuid:id>/<slug:slug>/", echo, name="echo")]),
        )
    )
    params = {
        "q": Required[Annotated[str, Field(description="Words")]],
        "sizes": list[int],
        "since": date,
        "order": Literal["new", "old"],
        "open": bool,
    }
    tool = offer("echo", params=params)
    assert tool.required == ["year", "kind", "id", "slug", "q"]
    assert tool.properties["year"]["type"] == "integer"
    assert tool.properties["kind"]["pattern"] == "^(in|out)$"
    assert tool.properties["id"]["format"] == "uuid"
    assert tool.properties["q"] == {"type": "string", "description": "Words"}
    place = {"year": 2026, "kind": "in", "id": str(uuid.UUID(int=171)).upper(), "slug": "a"}
    seen = tool(**place, q=5, sizes="[1,2]", since="4 March 2026", order="NEW", open="yes").data
    assert seen["get"] == {
        "q": ["5"],
        "sizes": ["1", "2"],
        "since": ["2026-03-04"],
        "order": ["new"],
        "open": ["true"],
    }
    assert "sizes" in tool(**place, q="", sizes=["x"]).text
    assert "has no URL for" in tool(**place | {"kind": "up"}, q="").text


def test_unnamed_groups_take_the_names_of_parameters(offer, mount):
    mount(re_path(r"^100%/(\d+)/(\w+)/$", positional, name="old"))
    assert offer("old")(year=2026, word="a").data["result"] == ["2026", "a"]


def test_patterns_that_share_a_name_make_arguments_optional(offer, mount):
    mount(path("all/", echo, name="echo"), path("all/<int:page>/", echo, name="echo"))
    tool = offer("echo")
    assert tool.required == []
    assert (tool().data["kwargs"], tool(page=2).data["kwargs"]) == ({}, {"page": 2})


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*[st.lists(st.sampled_from([*"ab/.-?#%&\n é", "..", "%2F", "all"])).map("".join)] * 2)
@example("all", "a")
@example("a", "b-c")
@example("a", "../b")
@example("a/b", "c")
@example("a?b#", "é/%2F")
def test_arguments_reach_their_own_view_whole_or_not_at_all(offer, mount, first, rest):
    mount(
        path("x/all-<path:rest>", echo, {"everything": True}, name="other"),
        path("x/<str:first>-<path:rest>", echo, name="echo"),
    )
    result = offer("echo")(first=first, rest=rest)
    if result.is_error:
        assert "has no URL" in result.text
    else:
        assert (result.data["view"], result.data["get"]) == ("echo", {})
        assert result.data["kwargs"] == {"first": first, "rest": rest}
        assert "/../" not in result.data["url"]


def test_oversized_arguments_are_refused(offer, mount, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    mount(path("<path:rest>", echo, name="echo"))
    assert "8000 characters" in offer("echo")(rest="a" * 9000).text
    tool = offer("echo", method="POST", params={"text": str})
    assert "limit on a request's size" in tool(rest="a", text="a" * 200).text


def test_params_and_fixed_data_of_a_post(offer, mount):
    mount(path("echo/", csrf_protect(echo), name="echo"))
    seen = offer("echo", method="post", params={"why": str}, data={"save": "1"})(why="late").data
    assert seen["post"] == {"why": ["late"], "save": ["1"]}
    assert seen["get"] == {"why": ["late"]}


def test_middleware_sees_the_views_own_url(offer, mount, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.GuardByPlace"]
    mount(
        path("private/", echo, name="private"),
        path("closed/", echo, name="closed"),
        path("tenant/", lambda request: HttpResponse(request.tenant), name="tenant"),
    )
    assert "HTTP 403" in offer("private")().text
    assert "Closed today." in offer("closed")().text
    assert offer("tenant", headers={"X-Tenant": "north"})().text == "north"


def test_view_that_a_tenants_urlconf_lacks_is_not_found(offer, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.urlconf_by_tenant"]
    assert not offer("depot:home")().is_error
    assert "no URL on this site" in offer("depot:home", headers={"X-Tenant": "north"})().text


def test_known_guards_keep_a_tool_from_the_list(offer, grant, user, parcel):
    assert offer("depot:detail").listed is offer("depot:insure").listed is None
    grant(user, "depot.view_parcel", "depot.change_parcel")
    assert offer("depot:detail")(pk=parcel.pk).text == "# Parcel p-1"
    assert offer("depot:insure")(pk=parcel.pk).data == {"changed": 1}


def test_wrapper_in_the_urlconf_applies(offer, admin_user):
    refused = offer("depot:staff")()
    assert refused.is_error
    assert "login page" in refused.text
    assert offer("depot:staff", admin_user)().text == "# Parcel none"


def test_bare_wrapper_in_the_urlconf_applies_to_a_decorated_view(offer, mount):
    def staff_only(view):
        def wrapper(request, **kwargs):
            return view(request, **kwargs) if request.user.is_staff else HttpResponseForbidden()

        return wrapper

    mount(path("echo/", staff_only(echo)), path("home/", staff_only(views.Home.as_view())))
    assert "HTTP 403" in offer(echo)().text
    assert "HTTP 403" in offer(views.Home)().text


@user_passes_test(lambda user: user.is_staff)
def report(request, warehouse: int, since: date | None = None, full=False):
    """Report on stock."""
    return JsonResponse([warehouse, since and since.year, full], safe=False)


def test_view_without_a_url_takes_its_signature_and_later_decorators(offer, admin_user):
    assert "login page" in offer(report.__wrapped__)(warehouse=1).text
    tool = offer(report.__wrapped__, admin_user)
    assert (tool.required, tool.listed["description"]) == (["warehouse"], "Report on stock.")
    assert tool(warehouse="3", since="2026-01-01", full="true").data["result"] == [3, 2026, True]
    assert "warehouse: Input should be a valid integer" in tool(warehouse="x").text


def test_class_without_a_url(offer, mount, parcel, admin_user):
    mount()
    assert offer(views.ParcelDetail, admin_user)(pk=parcel.pk).text == "# Parcel p-1"


def test_async_view(offer, parcel):
    assert offer("depot:count")().data == {"parcels": 1, "user": "clerk"}


def test_async_class_under_a_guard(offer, admin_user):
    class Greet(View):
        async def post(self, request):
            """Greet someone."""
            return JsonResponse({"hello": request.POST["to"]})

    view = user_passes_test(lambda user: user.is_staff)(Greet.as_view())
    assert "login page" in offer(view, params={"to": str})(to="all").text
    tool = offer(view, admin_user, params={"to": str})
    assert (tool(to="all").data, tool.listed["description"]) == ({"hello": "all"}, "Greet someone.")


def test_anonymous_caller_meets_the_login_middleware(mount, settings, db):
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ]
    mount(
        path("a/", echo, name="closed"), path("b/", login_not_required(partial(echo)), name="open")
    )
    server = Server("views", allow_anonymous=True)
    server.view("closed")
    server.view("open")
    client = Client(AnonymousUser(), server=server)
    assert "login page" in client.call("closed").text
    assert client.call("open").data["user"] == ""


def test_cached_pages_are_not_shared_between_callers_or_arguments(offer, admin_user):
    @cache_page(60)
    @vary_on_cookie
    def mine(request, n: int):
        return HttpResponse(f"{request.user} {n}")

    assert offer(mine)(n=1).text == "clerk 1"
    assert offer(mine)(n=2).text == "clerk 2"
    assert offer(mine, admin_user)(n=1).text == "admin 1"


@pytest.mark.django_db(transaction=True)
def test_atomic_requests_holds_without_our_transaction(offer, monkeypatch):
    def half_done(request):
        Parcel.objects.create(code="half")
        raise RuntimeError

    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    assert offer(half_done, method="POST", atomic=False)().is_error
    assert offer(half_done, method="POST")().is_error
    assert not Parcel.objects.exists()
    assert not offer("depot:create", method="POST")(code="whole").is_error
    assert Parcel.objects.get().code == "whole"


def test_secret_is_not_copied_into_the_url(offer):
    seen = offer(echo, method="POST", params={"password": str})(password="hunter2").data
    assert seen["post"] == {"password": ["hunter2"]}
    assert "hunter2" not in seen["url"] + str(seen["headers"])


def test_fixed_value_is_no_argument(offer):
    tool = offer(echo, method="POST", params={"mode": str, "q": str}, data={"mode": "safe"})
    assert list(tool.properties) == ["q"]
    assert "mode: Unknown" in tool(mode="all").text
    assert tool().data["post"] == {"mode": ["safe"]}


def test_route_is_the_one_that_reverse_gives(offer, mount):
    mount(
        path("old/<slug:key>/", echo, name="echo"),
        path("new/<int:key>/", echo, name="echo"),
    )
    for key in (7, "seven"):
        assert offer("echo")(key=key).data["url"].endswith(reverse("echo", args=[key]))


class Counted:
    def __init__(self, view):
        self.view = view

    def __call__(self, request):
        return self.view(request)


@pytest.mark.parametrize("inner", [partial(echo, fixed=1), Counted(echo)])
def test_guard_in_the_urlconf_is_found_around_any_callable(offer, mount, inner):
    def refusing(view):
        return lambda request, **kwargs: HttpResponseForbidden() if request else view(request)

    mount(path("echo/", refusing(inner)))
    assert "HTTP 403" in offer(echo)().text


def test_guard_that_crashes_spares_the_list(offer):
    guard = user_passes_test(lambda user: user.profile.is_paid, "/", redirect_field_name=None)
    tool = offer(guard(echo))
    tool.server.view("depot:home")
    assert list(tool.client.tools()) == ["depot_home"]
