"""An edit through an API changes all that it was given, and nothing else."""

import pytest
from django.urls import path
from ninja import Form, NinjaAPI, Schema
from rest_framework import generics, serializers
from rest_framework.response import Response

from tests.views.depot.models import Parcel
from tests.views.depot.rest import OnceAMinute, ParcelSerializer

STORED = {
    "email": "ada@example.com",
    "count": 3,
    "to": {"street": "High St", "floor": "2nd"},
    "lines": [{"id": 1, "amount": 5, "currency": "EUR"}, {"id": 2, "amount": 6, "currency": "GBP"}],
}


class Address(serializers.Serializer):
    street = serializers.CharField()
    floor = serializers.CharField(allow_blank=True, default="ground")


class Line(serializers.Serializer):
    id = serializers.IntegerField(required=False)
    amount = serializers.IntegerField()
    currency = serializers.CharField(default="USD")


class Order(serializers.Serializer):
    email = serializers.EmailField(allow_blank=True)
    count = serializers.IntegerField()
    to = Address()
    lines = Line(many=True)


class Echo(generics.RetrieveUpdateAPIView):
    serializer_class = Order

    def get_object(self):
        return STORED

    def update(self, request, partial=False):
        serializer = self.get_serializer(STORED, data=request.data, partial=partial)
        serializer.is_valid(raise_exception=True)
        return Response(serializer.validated_data)


@pytest.mark.parametrize("blank", [None, ""])
def test_blank_reaches_the_serializer(offer, blank):
    patch = offer(Echo, method="PATCH")
    assert patch(email=blank).data == patch(Email=blank).data == {"email": ""}
    assert patch(to={"floor": blank}).data == {"to": {"floor": ""}}
    assert "count: This field may not be null" in patch(count=blank).text


def test_put_completes_nested_records_and_rows(offer):
    put = offer(Echo, method="PUT")
    assert put(to={"floor": "3rd"}).data == STORED | {"to": {"street": "High St", "floor": "3rd"}}
    assert put(lines=[{"id": 2, "amount": 7}, {"amount": 1}]).data["lines"] == [
        {"id": 2, "amount": 7, "currency": "GBP"},
        {"amount": 1, "currency": "USD"},
    ]


def test_whole_put_counts_once_against_a_throttle(offer):
    class Count(serializers.Serializer):
        count = serializers.IntegerField()

    put = offer(Echo.as_view(serializer_class=Count, throttle_classes=[OnceAMinute]), method="PUT")
    assert put(count=4).data == {"count": 4}
    assert "HTTP 429" in put(count=5).text


class Details(Schema):
    code: str
    note: str = ""


class Wrapped(Schema):
    details: Details


@pytest.fixture
def ninja(mount, offer):
    api = NinjaAPI(urls_namespace="edits")

    @api.post("/form")
    def by_form(request, details: Form[Details]):
        return Parcel.objects.update(**details.dict())

    @api.post("/query")
    def by_query(request, code: str, note: str = ""):
        return Parcel.objects.update(code=code, note=note)

    @api.patch("/nested")
    def nested(request, payload: Wrapped):
        return Parcel.objects.update(**payload.details.dict())

    @api.patch("/given")
    def given(request, details: Details):
        return Parcel.objects.update(**details.dict(exclude_unset=True))

    mount(path("", api.urls))
    return lambda name, **arguments: offer(f"edits:{name}")(**arguments)


def test_ninja_does_not_save_a_default_for_what_was_left_out(ninja, kept):
    assert "- note: Give" in ninja("by_form", code="p-9").text
    assert "- note: Give" in ninja("by_query", code="p-9").text
    assert "- note: Give" in ninja("nested", details={"code": "p-9"}).text
    assert kept() == {}
    assert not ninja("nested", details={"code": "p-9", "note": "New"}).is_error


def test_null_empties_text_in_a_ninja_patch(ninja, kept):
    assert not ninja("given", code="p-1", note=None).is_error
    assert kept() == {"note": ""}


def test_blank_is_not_skipped_in_a_form_body(offer):
    patch = offer(Echo.as_view(serializer_class=ParcelSerializer), method="PATCH", json=False)
    assert "size: This field may not be empty" in patch(size=None).text
