"""A view with no page to fill its form in from must not take an omission for a new value."""

import json

import pytest
from django import forms
from django.db.models import F
from django.db.models.functions import Upper
from django.db.models.signals import pre_save
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST
from django.views.generic import UpdateView
from ninja import NinjaAPI
from rest_framework import generics, serializers
from rest_framework.decorators import api_view
from rest_framework.response import Response

from tests.views.depot.forms import NoteForm
from tests.views.depot.models import Carrier, Parcel
from tests.views.depot.ninja_api import ParcelIn


def by_update(request):
    Parcel.objects.update(code=request.POST["code"], note=request.POST.get("note", ""))


def by_bulk_update(request):
    parcel = Parcel.objects.get()
    parcel.code, parcel.note = request.POST["code"], request.POST.get("note", "")
    Parcel.objects.bulk_update([parcel], ["code", "note"])


def across_a_join(request):
    rows = Parcel.objects.filter(carrier__name__contains="North", code__in=["p-1", "(, WHERE"])
    rows.order_by("code").update(
        size=F("size") + 0, code=Upper("code"), due=request.POST.get("due")
    )


def under_another_name(request):
    Parcel.objects.update(note=request.POST.get("comment", ""))


def in_a_loop(request):
    Parcel.objects.update(**{name: request.POST.copy().get(name, "") for name in ("code", "note")})


def as_a_checkbox(request):
    Parcel.objects.update(insured="insured" in request.POST)


def as_a_set(request):
    Parcel.objects.get().backups.set(request.POST.getlist("backups"))


def after_adding_a_row(request):
    Parcel.objects.create(code="new")
    Parcel.objects.update(note=request.POST.get("note", ""))


def through_a_form(request):
    form = NoteForm(request.POST)
    assert form.is_valid()
    Parcel.objects.update(note=form.cleaned_data["note"])


def through_a_default(request):
    class SizeForm(forms.Form):
        size = forms.IntegerField(initial=1)

    form = SizeForm(request.POST)
    assert form.is_valid()
    Parcel.objects.update(**form.cleaned_data)


def post_only(write):
    @require_POST
    def view(request):
        write(request)
        return redirect("/")

    return view


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (by_update, "note"),
        (by_bulk_update, "note"),
        (across_a_join, "due"),
        (in_a_loop, "note"),
        (as_a_checkbox, "insured"),
        (as_a_set, "backups"),
        (after_adding_a_row, "note"),
        (through_a_form, "note"),
        (through_a_default, "size"),
    ],
)
def test_each_way_to_overwrite_is_refused(offer, kept, parcel, write, name):
    result = offer(post_only(write), params={"code": str})(code="p-9")
    assert f"- {name}: Give this too" in result.text
    assert kept() == {}
    assert parcel.backups.exists()


def test_input_that_is_saved_under_another_name(offer, kept):
    result = offer(under_another_name, method="POST")()
    assert "- comment: Give this too" in result.text
    assert kept() == {}


@pytest.mark.django_db(transaction=True)
def test_write_is_stopped_even_with_no_transaction_to_undo(offer, kept):
    assert offer(post_only(by_update), params={"code": str}, atomic=False)(code="p-9").is_error
    assert kept() == {}


def test_view_cannot_swallow_the_refusal(offer, kept):
    def write(request):
        try:
            by_update(request)
        except Exception:
            return

    assert "- note: Give" in offer(post_only(write), params={"code": str})(code="p-9").text


def test_view_that_keeps_what_is_left_out_is_not_refused(offer, kept):
    names = ["note", "size", "weight", "insured", "due", "booked_at", "carrier", "extra", "label"]

    def write(request):
        parcel = Parcel.objects.get()
        for name in ["code", *names]:
            setattr(parcel, name, request.POST.get(name, getattr(parcel, name)))
        parcel.save()

    result = offer(post_only(write), params={"code": str})(code="p-9")
    assert not result.is_error, result.text
    assert kept() == {"code": "p-9"}


def test_new_and_deleted_rows_lose_nothing(offer, parcel):
    def replace(request):
        request.POST.getlist("backups")
        Parcel.objects.all().delete()
        made = Parcel.objects.create(code="new", note="Draft")
        made.note = request.POST.get("note", "Final")
        made.save()

    assert not offer(post_only(replace))().is_error
    assert Parcel.objects.get().code == "new"


def test_secret_that_a_form_does_not_show_is_not_blanked(offer, kept, parcel):
    form = forms.modelform_factory(
        Parcel, fields=["code", "note"], widgets={"note": forms.PasswordInput}
    )
    view = UpdateView.as_view(model=Parcel, form_class=form)
    assert "- note: Give" in offer(view, method="POST")(pk=parcel.pk, code="p-9").text
    assert kept() == {}


def test_choice_that_the_page_leaves_to_a_script_is_not_blanked(offer, kept):
    def edit(request):
        if request.method == "POST":
            Parcel.objects.update(carrier=request.POST.get("carrier"))
        return HttpResponse("<form method=post><select name=carrier><option>9</select></form>")

    assert "- carrier: Give" in offer(edit, method="POST")().text
    assert kept() == {}


@api_view(["POST"])
def rest_by_hand(request):
    return Response(Parcel.objects.update(note=request.data.get("note", "")))


class NoteSerializer(serializers.Serializer):
    note = serializers.CharField(default="")


@api_view(["POST"])
def rest_by_default(request):
    serializer = NoteSerializer(data=request.data)
    serializer.is_valid(raise_exception=True)
    return Response(Parcel.objects.update(**serializer.validated_data))


def json_by_hand(request):
    data = json.loads(request.body)
    return HttpResponse(Parcel.objects.update(note=data.get("note", "")))


@pytest.mark.parametrize("view", [rest_by_hand, rest_by_default, json_by_hand])
def test_json_views(offer, kept, view):
    assert "- note: Give" in offer(view, method="POST", json=True)().text
    assert kept() == {}


def test_ninja_patch_that_saves_its_defaults(offer, mount, kept):
    api = NinjaAPI(urls_namespace="patching")

    @api.patch("/")
    def change(request, payload: ParcelIn):
        return Parcel.objects.update(**payload.dict())

    mount(path("", api.urls))
    assert offer("patching:change").required == ["code"]
    assert "- note: Give" in offer("patching:change")(code="p-9").text
    assert kept() == {}


def test_put_does_not_write_back_a_masked_value(offer, mount, parcel):
    class Masking(serializers.ModelSerializer):
        class Meta:
            model, fields = Carrier, ["name"]

        def to_representation(self, instance):
            return {"name": "****"}

    view = generics.RetrieveUpdateAPIView.as_view(
        queryset=Carrier.objects, serializer_class=Masking
    )
    mount(path("<int:pk>/", view, name="put"))
    assert "- name: Give" in offer("put", method="PUT")(pk=parcel.carrier_id).text
    assert Carrier.objects.get().name == "Northern Freight"


def test_no_receiver_is_left_on_the_projects_saves(offer, parcel):
    offer(post_only(by_update), params={"code": str, "note": str})(code="p-9")
    receivers, _ = pre_save._live_receivers(Parcel)
    assert not [each for each in receivers if each.__module__.startswith("mcp_app.views")]
