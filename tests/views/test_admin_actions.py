from functools import partial

import pytest
from django import forms
from django.contrib.admin import AdminSite, SimpleListFilter
from django.contrib.admin.helpers import ActionForm
from django.contrib.admin.views.main import ChangeList
from django.http import HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect
from django.urls import path

from mcp_app.checks.servers import check_server
from mcp_app.testing import Client
from tests.views.depot.admin import ParcelAdmin, site
from tests.views.depot.models import Carrier, Item, Parcel


@pytest.fixture
def admin(server, admin_user):
    server.admin_action(Parcel, "enlarge", site=site)
    server.admin_action(Parcel, "scrap", site=site)
    server.admin_action(Parcel, "scrap", site=site, name="scrap_now", data={"sure": "1"})
    server.admin_action(Carrier, "delete_selected", site=site)
    return Client(admin_user, server=server)


def test_action_runs_on_the_selection_and_reports_its_message(admin):
    first, _ = (Parcel.objects.create(code=code) for code in "ab")
    tool = admin.tools()["depot_parcel_enlarge"]
    assert tool["description"] == "Enlarge selected parcels"
    assert list(tool["inputSchema"]["properties"]) == ["pks", "note"]
    result = admin.call("depot_parcel_enlarge", pks=[first.pk], note="big")
    assert result.data["messages"] == [{"level": "info", "text": "Enlarged 1."}]
    assert list(Parcel.objects.values_list("size", "note")) == [(2, "big"), (1, "")]


def test_bad_selection_changes_nothing(admin):
    shown, hidden = (Parcel.objects.create(code=code).pk for code in ("a", "secret"))
    for arguments, message in [
        ({"pks": [shown, hidden]}, f"found no parcel for '{hidden}'"),
        ({"pks": [10**30]}, "pks: Ensure this value"),
        ({"pks": []}, "list of 1 to"),
        ({"pks": ["x"]}, "must be an integer"),
        ({"pks": [shown], "note": "far too long a note"}, "note: Ensure"),
    ]:
        result = admin.call("depot_parcel_enlarge", arguments)
        assert result.is_error
        assert message in result.text
    assert not Parcel.objects.filter(size=2).exists()


def test_needs_staff_and_the_actions_permission(admin, mcp_client, user, grant):
    grant(user, "depot.view_parcel")
    assert not mcp_client.tools()
    user.is_staff = True
    user.save()
    assert set(mcp_client.tools()) == {"depot_parcel_scrap", "scrap_now"}


def test_confirmation_page_is_not_success(admin, parcel):
    assert "not carried out" in admin.call("depot_parcel_scrap", pks=[parcel.pk]).text
    assert not admin.call("scrap_now", pks=[parcel.pk]).is_error
    assert not Parcel.objects.exists()


def test_confirmation_page_may_name_its_rows_in_its_own_way(server, admin_user, mount, parcel):
    def ask(model_admin, request, queryset):
        return HttpResponse("<form method=post><input type=hidden name=ids><button>Sure?</button>")

    other = AdminSite(name="other")
    other.register(Parcel, actions=[ask])
    mount(path("admin/", other.urls))
    server.admin_action(Parcel, "ask", site=other, name="ask")
    assert "not carried out" in Client(admin_user, server=server).call("ask", pks=[parcel.pk]).text


@pytest.mark.parametrize(("to", "levels"), [("/move/?ids=1", ["warning"]), ("./?o=1", [])])
def test_redirect_to_a_next_step_is_not_success(server, admin_user, mount, parcel, to, levels):
    def move(model_admin, request, queryset):
        return redirect(to)

    other = AdminSite(name="other")
    other.register(Parcel, actions=[move])
    mount(path("admin/", other.urls))
    server.admin_action(Parcel, "move", site=other, name="move")
    data = Client(admin_user, server=server).call("move", pks=[parcel.pk]).data
    assert [message["level"] for message in data["messages"]] == levels


def test_delete_selected_deletes_unless_protected(admin, parcel):
    spare = Carrier.objects.create(name="Spare")
    assert "protected" in admin.call("depot_carrier_delete_selected", pks=[parcel.carrier_id]).text
    assert "deleted 1" in admin.call("depot_carrier_delete_selected", pks=[spare.pk]).text
    assert Carrier.objects.get() == parcel.carrier


def test_wrong_declarations_are_reported(server):
    server.admin_action(Item, "delete_selected", site=site)
    server.admin_action(Parcel, "enlarg", site=site)
    unregistered, unknown = check_server(server)
    assert unregistered.id == unknown.id == "mcp_app.E305"
    assert "Did you mean 'enlarge'?" in unknown.hint


class OnlySmall(SimpleListFilter):
    title = parameter_name = "shown"

    def lookups(self, request, model_admin):
        return [("all", "All")]

    def queryset(self, request, parcels):
        return parcels if self.value() else parcels.filter(size=1)


class Redirecting(ParcelAdmin):
    def changelist_view(self, request, extra_context=None):
        if not request.GET:
            return redirect(f"{request.path}?size__exact=1")
        return super().changelist_view(request, extra_context)


@pytest.mark.parametrize("model_admin", [ParcelAdmin, Redirecting])
def test_action_reaches_rows_behind_a_default_filter(
    server, admin_user, mount, parcel, model_admin
):
    other = AdminSite(name="other")
    other.register(Parcel, model_admin, list_filter=[OnlySmall, "size"])
    mount(path("admin/", other.urls))
    server.admin_action(Parcel, "enlarge", site=other, name="enlarge")
    client, hidden = Client(admin_user, server=server), Parcel.objects.create(code="secret")
    assert "Enlarged 1." in client.call("enlarge", pks=[parcel.pk], note="big").text
    assert "found no parcel" in client.call("enlarge", pks=[hidden.pk], note="big").text
    assert Parcel.objects.get(note="big") == parcel


class OwnRows(ChangeList):
    def get_queryset(self, request, exclude_parameters=None):
        return super().get_queryset(request, exclude_parameters).exclude(code="theirs")


class Narrowing(ParcelAdmin):
    def get_changelist(self, request):
        return OwnRows

    def changelist_view(self, request, extra_context=None):
        request.GET = request.GET or QueryDict("size__exact=1")
        return super().changelist_view(request, extra_context)


def test_action_does_not_reach_rows_that_no_filter_would_show(server, admin_user, mount, parcel):
    other = AdminSite(name="other")
    other.register(Parcel, Narrowing)
    mount(path("admin/", other.urls))
    server.admin_action(Parcel, "enlarge", site=other, name="enlarge")
    client, theirs = Client(admin_user, server=server), Parcel.objects.create(code="theirs")
    assert "found no parcel" in client.call("enlarge", pks=[theirs.pk], note="big").text
    assert "Enlarged 1." in client.call("enlarge", pks=[parcel.pk], note="big").text


def test_action_gets_its_forms_initial_values_and_files(server, admin_user, mount, parcel):
    class Extras(ActionForm):
        notify = forms.BooleanField(required=False, initial=True)
        percent = forms.IntegerField(initial=10)
        scan = forms.FileField(required=False)

    def report(model_admin, request, queryset):
        sent = [request.POST.get("notify"), request.POST.get("percent")]
        return JsonResponse({"sent": [*sent, request.FILES["scan"].size]})

    other = AdminSite(name="other")
    other.register(Parcel, Redirecting, action_form=Extras, actions=[report])
    mount(path("admin/", other.urls))
    server.admin_action(Parcel, "report", site=other, name="report")
    call = partial(Client(admin_user, server=server).call, "report", pks=[parcel.pk], scan="YWJj")
    assert call().data == {"sent": ["on", "10", 3]}
    assert call(notify=False, percent=5).data == {"sent": [None, "5", 3]}
