import base64
import json
from decimal import Decimal

import pytest
from django import forms
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.test import Client as Browser
from pydantic import SecretStr

from mcp_app.models import AuditEntry
from tests.views.depot.forms import ClaimForm, NoteForm, ParcelForm
from tests.views.depot.models import Carrier, Parcel


def stored(parcel):
    return Parcel.objects.values().get(pk=parcel.pk) | {"backups": list(parcel.backups.all())}


def test_schema_comes_from_the_form_and_lists_no_rows(offer, parcel):
    create = offer("depot:create", method="POST")
    assert create.required == ["code"]
    assert create.properties["code"] == {
        "type": "string",
        "maxLength": 12,
        "description": "As printed on the label.",
    }
    assert create.properties["size"] == {
        "type": "integer",
        "enum": [1, 2],
        "default": 1,
        "description": "1 = Small, 2 = Large.",
    }
    assert create.properties["backups"]["items"] == {"type": "integer"}
    assert "Northern" not in json.dumps(create.listed)
    assert create.listed["annotations"]["destructiveHint"] is False


def test_create_takes_defaults_files_and_values_as_people_write_them(offer, parcel):
    label = {"filename": '../a"b.txt', "content": base64.b64encode(b"\xfb\xff+/").decode()}
    result = offer("depot:create", method="POST")(
        code="p-2", size="large", weight="1.5", due="4 March 2026", extra={"a": [1]}, label=label
    )
    made = Parcel.objects.get(code="p-2")
    assert result.data == {"redirect": f"/depot/parcels/{made.pk}/", "messages": []}
    assert (made.size, made.weight, made.due, made.insured) == (2, Decimal("1.5"), parcel.due, True)
    assert made.extra == {"a": [1]}
    assert made.label.read() == b"\xfb\xff+/"
    assert "/" not in made.label.name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"code": "p-1"}, "code: Parcel with this Code already exists"),
        ({}, "code: This field is required"),
        ({"code": "a", "size": 7}, "Choices: 1 = Small, 2 = Large"),
        ({"code": "a", "due": "03/04/2026"}, "ambiguous"),
        ({"code": "a", "insured": "perhaps"}, "insured: Give true or false"),
        ({"code": ["a", "b"]}, "code: Give one value"),
        ({"code": "a", "label": {"filename": "a", "content": "%%"}}, "not valid base64"),
        ({"code": "a", "colour": "red"}, "colour: Unknown"),
    ],
)
def test_bad_values_are_errors_that_name_the_field(offer, parcel, arguments, message):
    result = offer("depot:create", method="POST")(**arguments)
    assert result.is_error
    assert message in result.text
    assert Parcel.objects.count() == 1


def test_invalid_form_behind_a_plain_render_is_an_error(offer, parcel):
    before = stored(parcel)
    claim = offer("depot:claim", method="POST", atomic=True)
    assert claim.required == ["pk", "amount", "reason"]
    assert "amount: Ensure this value" in claim(pk=parcel.pk, amount=0, reason="lost").text
    assert "form: Large claims go by post" in claim(pk=parcel.pk, amount=900, reason="lost").text
    assert "reason: This field is required" in claim(pk=parcel.pk).text
    assert stored(parcel) == before


def test_redirect_is_success_with_its_target_and_messages(offer, parcel):
    assert offer("depot:claim", method="POST")(pk=parcel.pk, amount=9.5, reason="LOST").data == {
        "redirect": f"/depot/parcels/{parcel.pk}/",
        "messages": [{"level": "success", "text": "Claimed 9.5."}],
    }


def test_form_view_with_a_prefix(offer):
    claim = offer("depot:any-claim", method="POST")
    assert "Claimed 5 as dmg." in claim(amount=5, reason="Damaged").text
    assert "- amount: Ensure" in claim(amount=0, reason="dmg").text


@pytest.mark.parametrize("view", ["depot:update", "depot:items"])
def test_update_leaves_omitted_fields_exactly_as_they_were(offer, parcel, view):
    parcel.items.create(name="Lamp")
    before = stored(parcel)
    update = offer(view, method="POST")
    key = {"code": "p-1"} if view == "depot:update" else {"pk": parcel.pk}
    assert update.required == list(key)
    result = update(**key, weight=3)
    assert not result.is_error, result.text
    assert stored(parcel) == before | {"weight": 3}
    assert [item.name for item in parcel.items.all()] == ["Lamp"]


def test_update_can_empty_each_kind_of_field(offer, parcel):
    before = stored(parcel)
    empty = {"note": "", "weight": None, "insured": False, "due": None, "backups": []}
    result = offer("depot:update", method="POST")(code="p-1", carrier=None, label=None, **empty)
    assert not result.is_error, result.text
    assert stored(parcel) == before | empty | {"carrier_id": None, "label": ""}


def test_field_that_is_also_in_the_url_is_called_new(offer, parcel):
    offer("depot:update", method="POST")(code="p-1", new_code="p-9")
    assert stored(parcel)["code"] == "p-9"


def test_update_keeps_values_that_only_the_page_is_filled_in_with(offer, parcel):
    edit = offer("depot:note", method="POST")
    edit(pk=parcel.pk, note="Fragile")
    assert (stored(parcel)["note"], stored(parcel)["insured"]) == ("Fragile", True)
    edit(pk=parcel.pk, insured=False)
    assert (stored(parcel)["note"], stored(parcel)["insured"]) == ("Fragile", False)


def test_update_keeps_values_that_the_page_binds_its_form_to(offer):
    def edit(request):
        form = NoteForm(request.POST if request.method == "POST" else {"note": "old"})
        return JsonResponse(form.cleaned_data) if request.POST and form.is_valid() else bare(form)

    def bare(form):
        return HttpResponse(str(form))

    assert offer(edit, method="POST")(insured=True).data == {"note": "old", "insured": True}


def test_custom_field_gets_its_omitted_value_as_text(offer):
    class TagsField(forms.CharField):
        def prepare_value(self, value):
            return ", ".join(value)

        def clean(self, value):
            return super().clean(value).split(", ")

    class Tagged(forms.Form):
        tags = TagsField()

    def edit(request):
        form = Tagged(request.POST, initial={"tags": ["a", "b"]})
        return JsonResponse(form.cleaned_data if form.is_valid() else {})

    assert offer(edit, method="POST", form=Tagged)().data == {"tags": ["a", "b"]}


def test_admin_change_page_with_inlines_keeps_what_is_omitted(offer, parcel, admin_user):
    parcel.items.create(name="Lamp")
    before = stored(parcel)
    change = offer(
        "depot_admin:depot_parcel_change", admin_user, method="POST", params={"code": str}
    )
    assert "changed successfully" in change(object_id=parcel.pk, code="p-2").text
    assert stored(parcel) == before | {"code": "p-2"}
    assert [item.name for item in parcel.items.all()] == ["Lamp"]


def test_view_that_ignores_the_method_runs_once(offer):
    calls = []

    def act(request):
        calls.append(request.method)
        return HttpResponse()

    offer(act, method="POST", form=NoteForm)(note="x")
    assert calls == ["POST"]


def test_delete_view(offer, parcel):
    assert offer("depot:delete", method="POST")(pk=parcel.pk).data["redirect"] == "/depot/parcels/"
    assert not Parcel.objects.exists()


def test_omitted_password_is_not_filled_in_with_its_hash(offer):
    class Account(forms.Form):
        name = forms.CharField()
        password = forms.CharField(required=False, widget=forms.PasswordInput)

    def account(request):
        form = Account(request.POST, initial={"name": "old", "password": "md5$hash"})
        return JsonResponse(form.cleaned_data if form.is_valid() else {})

    assert offer(account, method="POST", form=Account)().data == {"name": "old", "password": ""}


def test_value_that_the_view_would_drop_is_refused(offer):
    def locked(request):
        form = NoteForm(request.POST)
        form.fields["insured"].disabled = True
        return HttpResponse(str(form.is_valid()))

    result = offer(locked, method="POST", form=NoteForm)(insured=True)
    assert "insured: This cannot be set here" in result.text


def test_values_that_the_view_puts_in_the_data_stand(offer):
    def stamped(request):
        data = request.POST.copy()
        data["note"] = "by the view"
        form = NoteForm(data, initial={"note": "old"})
        return JsonResponse(form.cleaned_data if form.is_valid() else {})

    assert offer(stamped, method="POST", form=NoteForm)().data["note"] == "by the view"


def test_other_forms_of_the_view_do_not_fail_the_call(offer):
    def two_forms(request):
        ClaimForm({"amount": "a row of an import"}).is_valid()
        ClaimForm(request.GET).is_valid()
        if not ClaimForm(request.POST).is_valid() and NoteForm(request.POST).is_valid():
            return redirect("/done/")

    assert offer(two_forms, method="POST", form=NoteForm)(note="x").data["redirect"] == "/done/"


def test_call_that_another_form_took_is_not_success(offer, parcel):
    def two_forms(request):
        if ParcelForm(request.POST, instance=parcel).is_valid():
            return redirect("/saved/")
        return HttpResponse(str(ClaimForm(request.POST).is_valid()))

    assert offer(two_forms, method="POST", form=ClaimForm)(amount=2, reason="lost").is_error


def test_invalid_form_is_an_error_even_if_the_view_redirects(offer):
    def bounce(request):
        ClaimForm(request.POST).is_valid()
        return redirect("/back/")

    assert "reason: This field is required" in offer(bounce, method="POST")(amount=2).text


def test_form_bound_to_a_json_body(offer):
    def api(request):
        form = ClaimForm(json.loads(request.body))
        return JsonResponse(form.cleaned_data if form.is_valid() else {})

    claim = offer(api, method="POST", json=True)
    assert claim(amount=2, reason="lost").data == {"amount": "2", "reason": "lost", "urgent": False}
    assert claim(amount=2).is_error


def test_form_page_shows_choices_and_no_token(offer, parcel):
    text = offer("depot:update")(code="p-1").text
    assert "[code: p-1]" in text
    assert f"[carrier: {Carrier.objects.get().pk} = Northern Freight (selected)]" in text
    assert "csrf" not in text.lower()


def test_ordinary_url_still_checks_csrf_and_still_clears_omitted_fields(offer, parcel, client):
    offer("depot:update", method="POST")(code="p-1", weight=1)
    data = {"code": "p-1", "size": 1, "booked_at": "2026-01-01"}
    url = "/depot/parcels/p-1/edit/"
    assert Browser(enforce_csrf_checks=True).post(url, data).status_code == 403
    assert client.post(url, data).status_code == 302
    assert (stored(parcel)["note"], stored(parcel)["insured"]) == ("", False)


def test_value_that_only_an_invalid_form_took_is_an_error_despite_a_redirect(offer):
    def both(request):
        NoteForm(request.POST).is_valid()
        ClaimForm(request.POST).is_valid()
        return redirect("/back/")

    tool = offer(both, method="POST", params={"note": str, "amount": int})
    assert "amount: Ensure" in tool(note="x", amount=0).text


@pytest.mark.parametrize("content", ["Hello world", "Total", "No", "data:text/plain,test"])
def test_plain_text_is_not_taken_for_base64(offer, content):
    label = {"filename": "a.txt", "content": content}
    assert "base64" in offer("depot:create", method="POST")(code="a", label=label).text


def test_password_fields_stay_out_of_the_audit_log(offer):
    class Unlock(forms.Form):
        phrase = forms.CharField(widget=forms.PasswordInput)

    def unlock(request):
        Carrier.objects.create(name="Coastal")
        return HttpResponse(request.POST["word"])

    tool = offer(unlock, method="POST", form=Unlock, params={"word": SecretStr})
    assert tool(phrase="hunter2", word="hunter3").text == "hunter3"
    assert "hunter" not in str(AuditEntry.objects.get(wrote=True).arguments)


@pytest.mark.parametrize("blank", [None, ""])
def test_null_and_empty_text_empty_any_optional_field(offer, parcel, blank):
    before = stored(parcel)
    names = ["note", "weight", "due", "insured", "backups", "carrier"]
    result = offer("depot:update", method="POST")(code="p-1", **dict.fromkeys(names, blank))
    assert not result.is_error, result.text
    emptied = {"note": "", "weight": None, "due": None, "insured": False, "backups": []}
    assert stored(parcel) == before | emptied | {"carrier_id": None}


def test_object_sent_as_text_is_stored_as_the_object(offer, kept):
    offer("depot:update", method="POST")(code="p-1", extra='{"dock": 5}')
    assert kept() == {"extra": {"dock": 5}}


def test_view_is_stopped_before_it_saves_without_a_value(offer):
    def locked(request):
        form = NoteForm(request.POST)
        del form.fields["insured"]
        if form.is_valid():
            Carrier.objects.create(name="Coastal")

    assert offer(locked, method="POST", form=NoteForm)(insured=True).is_error
    assert not Carrier.objects.exists()
