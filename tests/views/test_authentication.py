"""A view's own authentication is one of its guards."""

import pytest
from django.urls import path
from rest_framework import authentication, exceptions, permissions, views
from rest_framework.response import Response

from mcp_app.checks.servers import check_server


class Whoami(views.APIView):
    permission_classes = [permissions.IsAuthenticated]

    def get(self, request):
        return Response({"user": request.user.username, "auth": request.auth})


class StaffSession(authentication.SessionAuthentication):
    def authenticate(self, request):
        found = super().authenticate(request)
        if found and not found[0].is_staff:
            raise exceptions.AuthenticationFailed("Staff only.")
        return found


class PartnerKey(authentication.BaseAuthentication):
    def authenticate(self, request):
        if request.headers.get("X-Partner") == "north":
            return request._request.user, "north"


class Bearer(authentication.TokenAuthentication):
    keyword = "Bearer"


def whoami(*classes):
    return Whoami.as_view(authentication_classes=classes)


def test_class_that_also_decides_who_may_enter_is_asked(offer, admin_user):
    assert "Staff only." in offer(whoami(StaffSession))().text
    assert offer(whoami(StaffSession), admin_user)().data["user"] == "admin"
    assert not list(check_server(offer(whoami(StaffSession)).server))


@pytest.mark.parametrize("classes", [[PartnerKey], []])
def test_being_signed_in_is_no_stand_in_for_a_views_own_key(offer, classes):
    assert "HTTP 403" in offer(whoami(*classes))().text


class Choosing(Whoami):
    def get_authenticators(self):
        return [PartnerKey()]


class ByProperty(Whoami):
    @property
    def authentication_classes(self):
        return [PartnerKey] if self.request.method == "GET" else []


class InDispatch(Whoami):
    def dispatch(self, request):
        self.authentication_classes = [PartnerKey]
        return super().dispatch(request)


class HandingOver(views.APIView):
    def get(self, request):
        return Whoami.as_view(authentication_classes=[PartnerKey])(request._request)


@pytest.mark.parametrize("view", [Choosing, ByProperty, InDispatch, HandingOver])
def test_views_own_choice_of_authenticators_is_asked(offer, view):
    assert "HTTP 403" in offer(view)().text
    assert [each.id for each in check_server(offer(view).server)] == ["mcp_app.W301"]


def test_caller_stands_in_for_an_ordinary_sign_in(offer):
    assert offer(whoami(Bearer))().data == {"user": "clerk", "auth": None}


class Lookalike(PartnerKey):
    __module__ = "knox.partners"


class OtherTable(authentication.TokenAuthentication):
    model = object


@pytest.mark.parametrize("classes", [[PartnerKey], [Lookalike], [OtherTable], [PartnerKey, Bearer]])
def test_projects_own_class_is_skipped_only_when_that_is_declared(offer, settings, classes):
    settings.REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": [f"{__name__}.PartnerKey"]}
    tool = offer(whoami(*classes))
    assert "permission" in tool().text
    assert "skip_authentication=True" in next(iter(check_server(tool.server))).hint
    tool = offer(whoami(*classes), skip_authentication=True)
    assert tool().data == {"user": "clerk", "auth": None}
    assert not list(check_server(tool.server))


def test_declared_header_meets_the_views_own_check(offer):
    (warning,) = check_server(offer(whoami(PartnerKey)).server)
    assert (warning.id, "headers=" in warning.hint) == ("mcp_app.W301", True)
    tool = offer(whoami(PartnerKey), view_headers={"X-Partner": "north"})
    assert tool().data == {"user": "clerk", "auth": "north"}
    assert not list(check_server(tool.server))


def test_ninja_bearer_is_made_for_each_caller(offer, admin_user):
    def token(request):
        return {"authorization": f"Bearer {'partner' if request.user.is_staff else 'other'}"}

    tool = offer("ninja:partner", admin_user, view_headers=token)
    assert tool().data == {"result": "for partners"}
    assert not list(check_server(tool.server))
    assert "HTTP 401" in offer("ninja:partner", view_headers=token)().text


def test_namespace_takes_headers(server, mcp_client):
    server.views("ninja", enabled=True, headers={"Authorization": "Bearer partner"})
    assert mcp_client.call("ninja_partner").data == {"result": "for partners"}


def test_declared_authorization_is_not_overruled(offer, mount):
    mount(path("", whoami(authentication.BasicAuthentication), name="who"))
    assert "HTTP 401" in offer("who", view_headers={"Authorization": "Basic YTpi"})().text
