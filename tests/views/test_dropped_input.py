"""What a caller gives reaches the view as its own clients send it, or the reply says why not."""

import json
from http import HTTPMethod

import pytest
from django import forms
from django.contrib import messages
from django.core.mail import send_mail
from django.http import HttpResponse, HttpResponseNotAllowed, JsonResponse, QueryDict
from django.shortcuts import redirect
from django.urls import path
from django.views import View
from django.views.decorators.http import require_POST
from django.views.generic import TemplateView, UpdateView
from rest_framework.response import Response
from rest_framework.views import APIView

from tests.views.depot.forms import ItemFormSet, NoteForm
from tests.views.depot.models import Carrier, Parcel

EditForm = forms.modelform_factory(Parcel, fields=["code", "note"])


def save(data):
    parcel = Parcel.objects.get()
    return JsonResponse({"saved": Parcel.objects.update(note=data.get("note", parcel.note))})


def or_redirect(request):
    return save({"note": request.POST["note"]}) if request.method == "POST" else redirect("/")


def or_refuse(request):
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    return save({"note": request.POST["note"]})


def or_show(request):
    if request.method == "POST":
        return save({"note": request.POST["note"], "price": request.POST["price"]})
    return HttpResponse("<form method=post><input name=note><input type=hidden name=price>")


@pytest.mark.parametrize("view", [or_redirect, or_refuse, or_show])
def test_keys_are_arguments_whatever_a_get_gives(offer, kept, view):
    assert offer(view, method="POST")(note="Wet").data == {"saved": 1}
    assert kept() == {"note": "Wet"}


def test_key_that_the_page_hides_cannot_be_set(offer, kept):
    assert "price: The form's page has no such" in offer(or_show, method="POST")(price="0").text
    assert kept() == {}


@pytest.mark.parametrize("options", [{}, {"params": {"note": str}}])
def test_null_empties_text_that_is_read_by_hand(offer, kept, options):
    view = require_POST(lambda request: save({"note": request.POST.get("note", "Kept")}))
    assert not offer(view, **options)(note=None).is_error
    assert kept() == {"note": ""}


def by_enum(request):
    return save(json.loads(request.body)) if request.method == HTTPMethod.POST else None


def by_variable(request):
    text = request.body.decode()
    return save(json.loads(text))


def as_a_file(request):
    return save(json.load(request))


def as_htmx_puts(request):
    return save(QueryDict(request.body))


def into_a_query(request):
    data = QueryDict(mutable=True)
    data.update(json.loads(request.body))
    return save(data)


class Deleting(View):
    def delete(self, request):
        return save(json.loads(request.body))


class RestDeleting(APIView):
    def delete(self, request):
        return Response(save(request.data).status_code)


@pytest.mark.parametrize(
    ("view", "method"),
    [
        (by_enum, "POST"),
        (by_variable, "POST"),
        (as_a_file, "POST"),
        (as_htmx_puts, "PUT"),
        (into_a_query, "PUT"),
        (Deleting, "DELETE"),
        (RestDeleting, "DELETE"),
    ],
)
def test_body_is_of_the_kind_that_the_view_reads(offer, kept, view, method):
    assert not offer(view, method=method, params={"note": str})(note="Wet").is_error
    assert kept() == {"note": "Wet"}


def forgiving(request):
    try:
        return json.loads(request.body)
    except ValueError:
        return {}


@pytest.mark.parametrize("view", [lambda request: save(forgiving(request)), lambda r: by_enum(r)])
def test_json_that_a_helper_reads_is_told_what_to_declare(offer, kept, view):
    options = {"method": "POST", "params": {"note": str}}
    assert "declare json=True" in offer(view, **options)(note="Wet").text
    assert offer(view, json=True, **options)(note="Wet").text == '{"saved":1}'
    assert kept() == {"note": "Wet"}


def test_form_that_is_bound_without_a_value_does_not_blank_it(offer, kept, parcel):
    def edit(request):
        form = EditForm(QueryDict(request.body), instance=parcel)
        return redirect(form.save())

    assert "note: This cannot be set" in offer(edit, method="PUT", json=True)(note="Wet").text
    assert kept() == {}
    assert not offer(edit, method="PUT")(note="Wet").is_error
    assert kept() == {"note": "Wet"}


def with_buttons(request):
    form = EditForm(request.POST or None, instance=Parcel.objects.get())
    if form.is_valid() and "save" in request.POST:
        return redirect(form.save())
    buttons = "<button name=save value=1></button><button name=cancel></button>"
    return HttpResponse(f"<form method=post>{form}{buttons}</form>")


def test_view_that_waits_for_one_of_several_buttons_is_no_success(offer, kept):
    result = offer(with_buttons, method="POST")(note="Wet")
    assert (result.is_error, 'data={"save": "1"} or' in result.text) == (True, True)
    assert not offer(with_buttons, method="POST", data={"save": "1"})(note="Wet").is_error
    assert kept() == {"note": "Wet"}


def test_view_that_only_sends_mail_needs_no_button(offer, mailoutbox):
    def contact(request):
        form = NoteForm(request.POST or None)
        if "cancel" not in request.POST and form.is_valid():
            send_mail("Hello", form.cleaned_data["note"], None, ["desk@example.com"])
        return HttpResponse(f"<form method=post>{form}<button name=send><button name=cancel>")

    result = offer(contact, method="POST")(note="Wet")
    assert (result.is_error, len(mailoutbox)) == (False, 1)
    assert "warning: No button was pressed" in result.text


def test_buttons_with_one_name_are_a_choice_that_must_be_made(offer):
    def decide(request):
        if request.method == "POST":
            return add("Approved" if request.POST.get("verdict") == "yes" else "Rejected")
        buttons = "".join(f"<button name=verdict value={v}></button>" for v in ("yes", "no"))
        return HttpResponse(f"<form method=post>{buttons}</form>")

    tool = offer(decide, method="POST")
    assert "verdict: Give one of: yes, no." in tool().text
    assert "not one of the choices" in tool(verdict="perhaps").text
    assert not tool(verdict="yes").is_error
    assert Carrier.objects.get().name == "Approved"


def test_values_of_two_forms_are_not_sent_as_one(offer):
    page = "<form method=post><input name=a></form><form method=post><input name=b></form>"
    tool = offer(lambda r: HttpResponse(r.POST.get("c") if r.POST else page), method="POST")
    assert "several forms" in tool(inputs={"a": 1, "b": 2}).text


def test_input_that_is_fixed_is_refused(offer, kept):
    tool = offer(with_buttons, method="POST", data={"save": "1", "note": "Fixed"})
    assert "note: This is fixed" in tool(inputs={"note": "Wet"}).text
    assert kept() == {}


def rows_of(parcel, data):
    return ItemFormSet(data, instance=parcel)


def test_page_may_have_more_than_the_one_form_that_the_code_names(offer, parcel):
    def edit(request):
        data = request.POST or None
        both = [EditForm(data, instance=parcel), rows_of(parcel, data)]
        if request.method == "POST" and all(each.is_valid() for each in both):
            return JsonResponse({"rows": len(both[1].save())})
        return HttpResponse(f"<form method=post>{both[0]}{both[1]}</form>")

    assert offer(edit, method="POST")(inputs={"items-0-name": "Lamp"}).data == {"rows": 1}


def test_field_that_this_users_form_lacks_is_an_error(offer, parcel):
    class Edit(UpdateView):
        model, form_class = Parcel, EditForm

        def get_form_class(self):
            return forms.modelform_factory(Parcel, fields=["code"])

    assert "note: This cannot be set" in offer(Edit, method="POST")(pk=parcel.pk, note="Wet").text


def add(name):
    Carrier.objects.create(name=name)
    return redirect("/")


class EitherWay(TemplateView):
    def get(self, request):
        return add("Coastal")

    def post(self, request):
        return self.get(request)


class OnlyDispatch(View):
    def dispatch(self, request):
        return add("Coastal")


def either_way(request):
    data = request.POST if request.method == "POST" else request.GET
    return add(data["name"])


@pytest.mark.parametrize("view", [EitherWay, OnlyDispatch, either_way])
def test_view_that_acts_on_any_method_acts_once(offer, view):
    assert not offer(view, method="POST", params={"name": str})(name="Coastal").is_error
    assert Carrier.objects.count() == 1


def test_what_is_only_kept_in_the_session_is_said_to_be_lost(offer):
    def to_cart(request):
        request.session["cart"] = [7]
        messages.success(request, "Added.")
        return redirect("/")

    told = offer(to_cart, method="POST")().data["messages"]
    assert [(each["level"], "session" in each["text"]) for each in told][1:] == [("warning", True)]


def test_htmx_forms_and_redirects(offer, mount, kept):
    page = '<form hx-post="/save/"><input name=note><input name=next value="/done/"></form>'

    def store(request):
        save(request.POST)
        return HttpResponse(headers={"HX-Redirect": request.POST["next"]})

    mount(path("", lambda request: HttpResponse(page), name="page"), path("save/", store, name="s"))
    tool = offer("s", method="POST", page="page")
    assert tool(inputs={"note": "Wet"}).data["redirect"] == "/done/"
    assert kept() == {"note": "Wet"}
    assert "login page" in tool(inputs={"next": "/accounts/login/"}).text
