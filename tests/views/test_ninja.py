import pytest

from mcp_app.checks.servers import check_server
from tests.views.depot import ninja_api
from tests.views.depot.models import Parcel


def test_query_parameters_are_arguments_and_headers_are_not(offer):
    find = offer("ninja:find")
    assert find.listed["description"] == "Find parcels."
    assert set(find.properties) == {"due", "sizes", "limit"}
    assert find(due="4 March 2026", sizes=[1, 2]).data == {
        "due": "2026-03-04",
        "sizes": [1, 2],
        "limit": 10,
        "role": "none",
        "user": "clerk",
    }
    assert "- limit: Input should be a valid integer" in find(limit="many").text
    assert find(role="root").is_error


@pytest.mark.parametrize("target", ["ninja:add", ninja_api.add])
def test_operation_brings_its_own_method_and_body(offer, target):
    add = offer(target)
    assert add.required == ["code"]
    assert not add.listed["annotations"].get("readOnlyHint")
    assert add(code="a").data == {"id": Parcel.objects.get().pk}
    assert "code: Field required" in add().text


def test_put_leaves_omitted_fields(offer, parcel):
    change = offer("ninja:change")
    assert change.properties["pk"] == {"type": "integer"}
    assert not change(pk=parcel.pk, code="p-2").is_error
    assert offer("ninja:show")(pk=parcel.pk).data == {"code": "p-2", "note": parcel.note}


def test_list_body_and_upload(offer):
    assert offer("ninja:total")(numbers=[1, 2]).data == {"result": 3}
    result = offer("ninja:scan")(title="Front", image={"filename": "a.png", "content": "aGk"})
    assert result.data == {"title": "Front", "name": "a.png", "size": 2}


def test_its_own_auth_decides(offer, parcel, admin_user):
    assert "HTTP 401" in offer("ninja:remove")(pk=parcel.pk).text
    assert offer("ninja:remove", admin_user)(pk=parcel.pk).data["status"] == 204
    partner = offer("ninja:partner")
    assert "HTTP 401" in partner().text
    assert [message.id for message in check_server(partner.server)] == ["mcp_app.W301"]


def test_traceback_is_not_passed_on(offer, settings):
    settings.DEBUG = True
    assert offer("ninja:crash")().text == "The view failed on the server (HTTP 500)."
