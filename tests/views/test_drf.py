import json

import pytest
from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.generics import RetrieveUpdateAPIView, UpdateAPIView
from rest_framework.response import Response

from mcp_app.testing import Client
from tests.views.depot import rest
from tests.views.depot.models import Item, Parcel


@pytest.fixture
def api(server, admin_user):
    server.views("api", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], enabled=True)
    return Client(admin_user, server=server)


def test_list_has_filters_search_ordering_and_pages(api, parcel):
    for code in ("p-2", "p-3"):
        Parcel.objects.create(code=code, weight=9, insured=False)
    tool = api.tools()["api_parcel_list"]
    assert tool["description"] == "The depot's parcels."
    assert set(tool["inputSchema"]["properties"]) == {
        *("insured", "carrier", "weight_min", "weight_max", "code"),
        *("search", "ordering", "page"),
    }
    assert "p-1" not in json.dumps(tool)

    def codes(**arguments):
        return [row["code"] for row in api.call("api_parcel_list", arguments).data["results"]]

    assert codes(page=2) == ["p-3"]
    assert codes(ordering="-code", weight_min=5) == ["p-3", "p-2"]
    assert codes(search="dry") == codes(insured=True) == codes(carrier=parcel.carrier_id) == ["p-1"]
    assert codes(insured=False) == ["p-2", "p-3"]
    assert "weight" in api.call("api_parcel_list", weight_min="heavy").text


def test_create_has_the_serializers_schema_and_errors(api):
    schema = api.tools()["api_parcel_list_post"]["inputSchema"]
    assert schema["required"] == ["code"]
    assert "id" not in schema["properties"]
    assert schema["properties"]["size"]["enum"] == [1, 2]
    assert schema["properties"]["weight"] == {"type": ["number", "null"], "maximum": 30}
    refused = api.call("api_parcel_list_post", weight=31)
    assert "- code: This field is required.\n- weight: Ensure" in refused.text
    assert api.call("api_parcel_list_post", code="a", weight=1.25).data["weight"] == "1.25"


@pytest.mark.parametrize("file", [{}, {"label": {"filename": "a.txt", "content": "aGk="}}])
@pytest.mark.parametrize("method", ["put", "patch"])
def test_update_leaves_omitted_fields(api, parcel, method, file):
    Parcel.objects.update(note="Keep dry")
    before = Parcel.objects.values().get()
    result = api.call(f"api_parcel_detail_{method}", pk=parcel.pk, weight=None, **file)
    assert not result.is_error, result.text
    changed = {"weight": None} | ({"label": "a.txt"} if file else {})
    assert Parcel.objects.values().get() == before | changed


def test_put_asks_for_what_it_would_reset_and_cannot_read(offer, mount, parcel):
    view = UpdateAPIView.as_view(queryset=Parcel.objects, serializer_class=rest.ParcelSerializer)
    mount(path("<int:pk>/", view, name="put"))
    put = offer("put", method="PUT")
    assert "note: Give this too" in put(pk=parcel.pk, code="p-2").text
    assert put(pk=parcel.pk, code="p-2", note="Wet").data["size"] == parcel.size


def test_choice_is_taken_by_its_label(api, parcel):
    assert api.call("api_parcel_detail_patch", pk=parcel.pk, size="small").data["size"] == 1


def test_upload_keeps_the_models_defaults(api):
    api.call("api_parcel_list_post", code="a", label={"filename": "b.txt", "content": "aGk="})
    made = Parcel.objects.get()
    assert (made.insured, made.label.read()) == (True, b"hi")


def test_delete_and_not_found(api, parcel):
    assert api.tools()["api_parcel_detail_delete"]["annotations"]["destructiveHint"] is True
    assert api.call("api_parcel_detail_delete", pk=parcel.pk).data["status"] == 204
    assert "Not found" in api.call("api_parcel_detail", pk=parcel.pk).text


def test_extra_action_and_function_view_use_the_serializer_they_name(api, parcel):
    tools = api.tools()
    assert tools["api_parcel_weigh"]["description"] == "Record a weight."
    assert tools["api_weigh"]["description"] == "Weigh anything."
    assert tools["api_weigh"]["inputSchema"]["required"] == ["grams"]
    assert tools["api_parcel_reweigh"]["inputSchema"]["required"] == ["pk", "grams"]
    assert "For one of" not in json.dumps(tools)
    assert api.call("api_parcel_weigh", pk=parcel.pk, grams=5).data == {"code": "p-1", "grams": 5}
    assert "grams: Ensure" in api.call("api_weigh", grams=0).text


def test_permissions_and_throttles_apply(offer):
    assert "HTTP 403" in offer("api:parcel-list", method="POST")(code="a").text
    assert not Parcel.objects.exists()
    ping = offer("api:ping")
    assert ping().data == {"result": "pong"}
    assert "HTTP 429" in ping().text


def test_page_cached_by_authorization_is_not_shared(offer, admin_user):
    assert offer("api:me")().data == {"user": "clerk"}
    assert offer("api:me", admin_user)().data == {"user": "admin"}


def test_decorated_view_set_offers_its_reads(server, mcp_client):
    assert server.view(rest.ParcelViewSet) is rest.ParcelViewSet
    assert set(mcp_client.tools()) == {"api_parcel_list", "api_parcel_detail"}


def test_params_of_a_write_do_not_filter_its_row_away(offer, parcel, admin_user):
    patch = offer("api:parcel-detail", admin_user, method="PATCH", params={"insured": bool})
    assert patch(pk=parcel.pk, insured=False).data["insured"] is False


def test_invalid_serializer_is_an_error_even_with_status_200(offer):
    @api_view(["POST"])
    def weigh(request):
        serializer = rest.WeighSerializer(data=request.data)
        return Response(serializer.data if serializer.is_valid() else serializer.errors)

    assert "- grams: Ensure" in offer(weigh)(grams=0).text
    assert offer(weigh)(grams=1).data == {"grams": 1}


def test_empty_list_beside_a_file_is_not_dropped_in_silence(offer, mount, parcel):
    class WithBackups(rest.ParcelSerializer):
        class Meta:
            model, fields = Parcel, ["note", "backups", "label"]

    view = UpdateAPIView.as_view(queryset=Parcel.objects, serializer_class=WithBackups)
    mount(path("<int:pk>/", view, name="patch"))
    patch = offer("patch", method="PATCH")
    label = {"filename": "a.txt", "content": "aGk="}
    assert "- backups: " in patch(pk=parcel.pk, backups=[], label=label).text
    assert patch(pk=parcel.pk, backups=[]).data["backups"] == []


def test_filters_of_a_write_are_not_taken_for_its_form(offer, mount, parcel, admin_user):
    class Uninsuring(rest.ParcelViewSet):
        def perform_update(self, serializer):
            serializer.save(insured=False)

    mount(path("<int:pk>/", Uninsuring.as_view({"patch": "partial_update"}), name="patch"))
    result = offer("patch", admin_user)(pk=parcel.pk, weight=3)
    assert not result.is_error, result.text
    assert result.data["insured"] is False


class Weight(serializers.IntegerField):
    """Reads its unit from another key, as an amount of money does its currency."""

    def get_value(self, data):
        return {"weight": data.get("weight"), "note": data.get("weight_unit", "kg")}

    def run_validation(self, data):
        return data

    def to_representation(self, parcel):
        return int(parcel.weight)


class Weighed(serializers.ModelSerializer):
    weight = Weight(source="*")
    weight_unit = serializers.CharField(source="note", read_only=True)

    class Meta:
        model, fields = Parcel, ["code", "weight", "weight_unit", "extra"]


@pytest.fixture
def put(offer, mount, parcel):
    def put(serializer, method="PUT", **values):
        view = RetrieveUpdateAPIView.as_view(queryset=Parcel.objects, serializer_class=serializer)
        mount(path("<int:pk>/", view, name="put"))
        return offer("put", method=method)(pk=parcel.pk, **values)

    Parcel.objects.update(note="lb", weight=2)
    return put


def test_put_keeps_a_key_that_a_field_reads_beside_its_own(put):
    class Unreadable(Weighed):
        weight_unit = None

        class Meta:
            model, fields = Parcel, ["code", "weight"]

    assert put(Weighed, code="p-2").data["weight_unit"] == "lb"
    assert "weight_unit: Give this too" in put(Unreadable, code="p-3").text
    assert put(Weighed, weight_unit="oz").data["weight_unit"] == "oz"


def test_put_keeps_what_the_projects_own_update_would_reset(put, parcel):
    class CarrierSerializer(serializers.Serializer):
        name = serializers.CharField(default="")
        id = serializers.IntegerField(required=False)

    class Own(serializers.ModelSerializer):
        carrier = CarrierSerializer()

        class Meta:
            model, fields = Parcel, ["code", "carrier", "backups"]

        def update(self, parcel, values):
            parcel.backups.set(values.get("backups", []))
            parcel.carrier.name = values["carrier"]["name"]
            parcel.carrier.save()
            return parcel

    result = put(Own, carrier={"id": parcel.carrier_id}).data
    assert (result["backups"], result["carrier"]["name"]) == (
        [parcel.carrier_id],
        "Northern Freight",
    )


def test_null_empties_text_and_json_text_is_an_object(put):
    class Plain(serializers.ModelSerializer):
        class Meta:
            model, fields = Parcel, ["note", "due", "extra"]

    result = put(Plain, "PATCH", note=None, due="", extra='{"dock": 5}')
    assert result.data == {"note": "", "due": None, "extra": {"dock": 5}}


def test_field_that_is_read_only_for_this_caller_is_not_dropped_in_silence(put):
    class Locking(rest.ParcelSerializer):
        def get_fields(self):
            fields = super().get_fields()
            fields["insured"].read_only = self.instance is not None
            return fields

    assert "- insured: This is read-only" in put(Locking, "PATCH", insured=False).text


class OnlyCode(serializers.ModelSerializer):
    class Meta:
        model, fields = Parcel, ["code"]


class ByRole(RetrieveUpdateAPIView):
    queryset = Parcel.objects

    def get_serializer_class(self):
        return rest.ParcelSerializer if self.request.user.is_staff else OnlyCode


def test_put_keeps_what_only_this_callers_serializer_would_reset(offer, mount, parcel, admin_user):
    Parcel.objects.update(note="Keep dry")
    mount(path("<int:pk>/", ByRole.as_view(), name="put"))
    result = offer("put", admin_user, method="PUT")(pk=parcel.pk, code="p-2")
    assert (result.data["code"], result.data["note"]) == ("p-2", "Keep dry")


def test_field_that_this_callers_serializer_lacks_is_an_error(offer, mount, parcel):
    class Narrowing(ByRole):
        def get_serializer_class(self):
            return OnlyCode if self.request.user.is_authenticated else rest.ParcelSerializer

    mount(path("<int:pk>/", Narrowing.as_view(), name="patch"))
    assert (
        "- note: This is read-only" in offer("patch", method="PATCH")(pk=parcel.pk, note="a").text
    )


def test_nested_row_is_named_by_its_read_only_id(offer, mount, parcel):
    class Row(serializers.ModelSerializer):
        class Meta:
            model, fields = Item, ["id", "name"]

    class Rows(OnlyCode):
        items = Row(many=True)

        class Meta:
            model, fields = Parcel, ["items"]

        def update(self, parcel, values):
            sent.extend(self.initial_data["items"])
            return parcel

    sent, lamp = [], parcel.items.create(name="Lamp")
    view = RetrieveUpdateAPIView.as_view(queryset=Parcel.objects, serializer_class=Rows)
    mount(path("<int:pk>/", view, name="put"))
    offer("put", method="PUT")(pk=parcel.pk, items=[{"id": lamp.pk}])
    assert sent == [{"id": lamp.pk, "name": "Lamp"}]
