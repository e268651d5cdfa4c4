import pytest
from django.contrib.auth.decorators import user_passes_test
from django.db import OperationalError
from django.http import HttpResponse
from django.urls import include, path, re_path
from django.views import View

from mcp_app.checks.servers import check_server
from tests.views.depot import views
from tests.views.depot.models import Parcel


def test_name_description_and_hints(server, mcp_client):
    server.view("depot:list")
    server.view("depot:home")
    server.view("depot:claim", method="POST")
    server.view(views.ParcelCreate)
    tools = mcp_client.tools()
    assert tools["depot_list"]["description"] == "List the parcels."
    assert tools["depot_home"]["description"] == "GET /depot/"
    assert tools["depot_claim"]["description"] == "Claim for a parcel."
    assert tools["depot_claim"]["inputSchema"]["properties"]["pk"]["description"]
    assert tools["parcel_create"]["annotations"]["idempotentHint"] is True
    assert "readOnlyHint" not in tools["parcel_create"]["annotations"]
    assert tools["depot_claim"]["annotations"].get("readOnlyHint", False) is False
    assert tools["depot_claim"]["annotations"]["destructiveHint"] is True


def test_description_is_whole_readable_and_not_a_librarys(offer, mount):
    library = type("Base", (View,), {"__doc__": "Shows a formset.", "__module__": "library.views"})

    class Basket(library):
        def get(self, request, pk): ...

    def board(request):
        """Show the board. It needs a
        :file:`board.html` template."""

    mount(re_path(r"^basket/(?P<pk>[^/.]+)/$", Basket.as_view(), name="basket"))
    assert offer("basket").listed["description"] == "GET /basket/<pk>/"
    assert offer(board).listed["description"].endswith("`board.html` template.")


def test_guard_that_cannot_reach_the_database_is_no_refusal(offer):
    def is_member(user):
        raise OperationalError

    tool = offer(user_passes_test(is_member, redirect_field_name=None)(lambda request: None))
    with pytest.raises(Exception, match="database"):
        tool()


def test_namespace_is_switched_off_and_only_reads(server, mcp_client):
    server.views("depot", exclude=["staff"])
    server.view("depot:list")
    tools = server.index.by_kind["tool"]
    assert {"depot_home", "depot_create"} < set(tools)
    assert not {"depot_insure", "depot_staff"} & set(tools)
    assert all(tool.read_only for tool in tools.values())
    assert list(mcp_client.tools()) == ["depot_list"]
    assert not list(check_server(server))


def test_namespace_writes_when_told(server, mcp_client):
    server.views("depot", methods=["get", "post", "put"], enabled=True)
    assert {"depot_create", "depot_create_post"} < set(mcp_client.tools())
    assert not {"depot_list_post", "depot_create_put", "depot_claim_put"} & set(mcp_client.tools())


def test_every_view_of_the_admin_can_be_described(server, admin_user, mcp_client, parcel):
    server.views("depot_admin", methods=["GET", "POST"], enabled=True)
    mcp_client.user = admin_user
    assert len(mcp_client.tools()) > 20
    assert "p-1" in mcp_client.call("depot_admin_depot_parcel_changelist").text


def test_application_namespace_names_its_instance(offer, mount):
    mount(path("eu/", include(([path("", views.count, name="count")], "depot"), "eu")))
    assert (
        offer("depot:count")().data == offer("eu:count")().data == {"parcels": 0, "user": "clerk"}
    )


@pytest.mark.parametrize(
    ("target", "options", "id", "mend"),
    [
        ("depot:lsit", {}, "E301", "Did you mean 'depot:list'"),
        (42, {}, "E301", "Give a URL name"),
        ("depot:list", {"parms": {}}, "E302", "Did you mean 'params'"),
        ("depot:list", {"params": ["q"]}, "E302", "params={"),
        ("depot:list", {"form": dict}, "E302", "form=YourForm"),
        ("depot:list", {"params": {"q": "text"}}, "E306", "such as str"),
        ("depot:list", {"params": {"q": Parcel}}, "E306", "such as str"),
        ("depot:list", {"params": {"q": views.Home}}, "E306", "such as str"),
        ("depot:list", {"method": "POST"}, "E303", "one of GET"),
        ("depot:insure", {"method": "GET"}, "E303", "one of POST"),
    ],
)
def test_wrong_declaration_is_reported_and_unavailable(offer, target, options, id, mend):
    tool = offer(target, **options)
    (message,) = check_server(tool.server)
    assert message.id == f"mcp_app.{id}"
    assert mend in message.hint
    assert tool.listed is None


def test_irreversible_pattern_and_unknown_namespace_are_reported(server, mount):
    mount(re_path("^(?:a|b)/$", views.count, name="either"))
    server.view("either")
    server.views("nowhere")
    assert [message.id for message in check_server(server)] == ["mcp_app.E304", "mcp_app.E301"]


def test_misspelt_exclusion_exposes_nothing(server, mcp_client):
    server.views("depot", exclude=["staf"], enabled=True)
    (message,) = check_server(server)
    assert (message.id, "Did you mean 'staff'" in message.hint) == ("mcp_app.E301", True)
    assert not mcp_client.tools()


def test_annotation_that_is_mere_text_is_ignored(offer, mount):
    def view(request, pk):
        return HttpResponse(pk)

    view.__annotations__["pk"] = "the parcel's number"
    assert offer(view)(pk=7).text == "7"
