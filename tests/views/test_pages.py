"""Views whose inputs only their page knows: formsets, and HTML that a template wrote by hand."""

from datetime import date

import pytest
from django import forms
from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST
from django.views.generic import FormView, ListView, UpdateView

from tests.views.depot.models import Carrier, Parcel


def sheet(request, pk):
    parcel = Parcel.objects.get(pk=pk)
    return HttpResponse(f"""
        <form method=post action="/save/{pk}/">
          <input type=hidden name=action value=delete><input name=reason>
        </form>
        <form method=post action="/save/{pk}/">
          <input type=hidden name=action value=save>
          <input name=code value="{parcel.code}"><textarea name=note>\n{parcel.note}</textarea>
          <input type=checkbox name=insured value=y {"checked" * parcel.insured}>
          <select name=size><option value=1>Small<option value=2 selected>Large</select>
          <input name=weight value=9 disabled>
        </form>
        <form method=post action="/elsewhere/"><input name=weight value=9></form>""")


def store(request, pk):
    parcel = Parcel.objects.get(pk=pk)
    if request.POST.get("action") == "delete":
        parcel.delete()
        return redirect("/")
    assert "weight" not in request.POST
    parcel.code, parcel.note = request.POST.get("code", ""), request.POST.get("note", "")
    parcel.insured, parcel.size = request.POST.get("insured") == "y", request.POST.get("size", 1)
    parcel.save()
    return redirect("/")


def sheet_or_store(request, pk):
    return store(request, pk) if request.method == "POST" else sheet(request, pk)


@pytest.fixture
def post_only(mount):
    mount(
        path("sheet/<int:pk>/", sheet, name="sheet"),
        path("save/<int:pk>/", require_POST(store), name="save"),
    )


def test_inputs_that_a_view_reads_by_hand_keep_their_values(offer, mount, parcel, kept):
    mount(path("save/<int:pk>/", sheet_or_store, name="save"))
    result = offer("save", method="POST", params={"code": str})(pk=parcel.pk, code="p-9")
    assert not result.is_error, result.text
    assert kept() == {"code": "p-9"}


def test_form_on_another_page_is_filled_in_from_there(offer, post_only, parcel, kept):
    save = offer("save", page="sheet")
    assert not save(pk=parcel.pk, inputs={"insured": False}).is_error
    assert kept() == {"insured": False}
    assert not save(pk=parcel.pk, inputs={"insured": True}).is_error
    assert kept() == {}


@pytest.mark.parametrize("name", ["action", "weight", "cod"])
def test_only_inputs_that_the_page_shows_can_be_set(offer, post_only, parcel, kept, name):
    result = offer("save", page="sheet")(pk=parcel.pk, inputs={name: "delete"})
    assert f"{name}: The form's page has no such input." in result.text
    assert kept() == {}


def test_hidden_action_of_a_form_that_may_be_the_wrong_one_is_not_sent(
    offer, post_only, parcel, kept
):
    assert not offer("save", page="sheet")(pk=parcel.pk).is_error
    assert kept() == {}


def test_page_without_the_form_stops_the_call(offer, mount, parcel, kept):
    mount(
        path("sheet/<int:pk>/", lambda request, pk: redirect("/"), name="sheet"),
        path("save/<int:pk>/", require_POST(store), name="save"),
    )
    assert "does not offer it to you" in offer("save", page="sheet")(pk=parcel.pk).text
    assert kept() == {}


def test_without_a_page_an_omission_that_overwrites_is_refused(offer, post_only, parcel, kept):
    save = offer("save", params={"code": str, "note": str, "insured": str, "size": int})
    result = save(pk=parcel.pk, code="p-9", insured="y", size=2)
    assert result.is_error
    assert "note: Give this too" in result.text
    assert kept() == {}
    assert not save(pk=parcel.pk, code="p-9", insured="y", size=2, note="").is_error
    assert kept() == {"code": "p-9", "note": ""}


class SizeForm(forms.Form):
    size = forms.IntegerField(initial=1)


class Resize(FormView):
    form_class = SizeForm

    def render_to_response(self, context):
        return sheet(self.request, self.kwargs["pk"])

    def form_valid(self, form):
        Parcel.objects.update(size=form.cleaned_data["size"], code=form.data["code"])
        return redirect("/")


def resize(request, pk):
    return Resize.as_view()(request, pk=pk)


def test_page_wins_over_a_forms_default_even_behind_a_function(offer, mount, parcel, kept):
    mount(path("save/<int:pk>/", resize, name="save"))
    assert not offer("save", method="POST")(pk=parcel.pk, inputs={"code": "p-9"}).is_error
    assert kept() == {"code": "p-9"}


def test_rendered_field_that_is_read_by_hand_is_sent(offer, mount, parcel, kept):
    class Edit(UpdateView):
        model, fields, success_url = Parcel, ["code", "note", "booked_at"], "/"

        def render_to_response(self, context):
            return HttpResponse(f"<form method=post>{context['form']}</form>")

        def form_valid(self, form):
            form.instance.note = form.data.get("note", "")
            return super().form_valid(form)

    mount(path("edit/<int:pk>/", Edit.as_view(), name="edit"))
    assert not offer("edit", method="POST")(pk=parcel.pk, code="p-9").is_error
    assert kept() == {"code": "p-9"}


class RowForm(forms.ModelForm):
    rank = forms.IntegerField(initial=5)

    class Meta:
        model, fields = Carrier, ["name"]


Rows = forms.modelformset_factory(Carrier, RowForm, extra=2)


def carriers(request):
    formset = Rows(request.POST or None)
    if formset.is_valid():
        formset.save()
        return redirect("/")
    return HttpResponse(f"<form method=post>{formset}</form>")


def test_formset_rows_can_be_set_and_blank_ones_stay_blank(offer, mount, parcel):
    mount(path("carriers/", carriers, name="carriers"))
    result = offer("carriers", method="POST")(inputs={"form-1-name": "Coastal"})
    assert not result.is_error, result.text
    assert [each.name for each in Carrier.objects.order_by("pk")] == ["Northern Freight", "Coastal"]


@pytest.mark.parametrize("form_class", [Rows, lambda **kwargs: RowForm(**kwargs)])
def test_form_class_that_is_no_form_does_not_break_the_list(offer, form_class):
    view = FormView.as_view(form_class=form_class)
    assert list(offer(view, method="POST").properties) == ["inputs"]


def test_view_that_cannot_be_read_is_logged_and_spares_the_others(offer, caplog):
    class OddForm(forms.Form):
        def __init__(self):
            self.fields = {"code": None}

    odd = offer(FormView.as_view(form_class=OddForm), method="POST")
    odd.server.view(carriers)
    assert list(odd.client.tools()) == ["carriers"]
    assert "the view 'tool'" in caplog.text


def test_list_views_form_is_its_search(offer, parcel):
    class SearchForm(forms.Form):
        code = forms.CharField(required=False)

    class Search(ListView):
        form_class = SearchForm

        def get(self, request):
            return HttpResponse(str(Parcel.objects.filter(code=request.GET["code"]).count()))

    assert offer(Search)(code="p-1").text == "1"


def reporting(*levels, response=lambda: redirect("/")):
    def view(request):
        Carrier.objects.create(name="Coastal")
        for level in levels:
            messages.add_message(request, level, f"Level {level}.")
        return response()

    return view


@pytest.mark.parametrize(
    ("method", "view"),
    [
        ("POST", reporting(messages.ERROR)),
        ("GET", reporting(messages.ERROR, messages.WARNING)),
        ("POST", reporting(messages.ERROR, response=lambda: HttpResponse("The same page."))),
    ],
)
def test_error_message_is_an_error(offer, settings, method, view):
    settings.MESSAGE_TAGS = {messages.ERROR: "danger"}
    result = offer(view, method=method, atomic=True)()
    assert result.is_error
    assert "Level 40." in result.text
    assert not Carrier.objects.exists()


def test_error_beside_a_success_leaves_the_work_and_warns(offer):
    result = offer(reporting(messages.SUCCESS, messages.ERROR), method="POST")()
    assert "not done" in result.data["warning"]
    assert Carrier.objects.exists()
    assert "warning" not in offer(lambda request: redirect("/"), method="POST")().data


class AtMostOne(forms.BaseFormSet):
    def clean(self):
        if sum(form.has_changed() for form in self) > 1:
            raise forms.ValidationError("One size at a time.")


def sizes(on_error, on_success=lambda: redirect("/")):
    def view(request):
        make = forms.formset_factory(SizeForm, formset=AtMostOne, extra=2, can_delete=True)
        formset = make(request.POST or None)
        if formset.is_valid():
            return on_success()
        page = HttpResponse(f"<form method=post>{formset}</form>")
        return redirect("/again/") if formset.is_bound and on_error == "redirect" else page

    return view


@pytest.mark.parametrize("on_error", ["render", "redirect"])
def test_invalid_formset_is_an_error(offer, on_error):
    tool = offer(sizes(on_error), method="POST")
    assert "form: One size at a time." in tool(inputs={"form-0-size": 2, "form-1-size": 3}).text
    assert "form-0-size: Enter a whole number" in tool(inputs={"form-0-size": "x"}).text
    assert not tool(inputs={"form-0-size": 2}).is_error


def test_row_that_is_being_deleted_may_be_invalid(offer):
    tool = offer(sizes("render", lambda: HttpResponse("Saved.")), method="POST")
    assert tool(inputs={"form-0-size": "x", "form-0-DELETE": True}).text == "Saved."


class DueForm(forms.Form):
    due = forms.DateField(required=False, widget=forms.SelectDateWidget(years=[2026]))
    note = forms.CharField(required=False, widget=forms.Textarea, strip=False)


def reschedule(request):
    if request.method == "POST" and (form := DueForm(request.POST)).is_valid():
        Parcel.objects.update(**form.cleaned_data)
        return redirect("/")
    form = DueForm(initial=Parcel.objects.values("due", "note").get())
    return HttpResponse(f"<form method=post>{form}</form>")


def test_date_in_three_selects_can_be_set_kept_and_emptied(offer, kept):
    tool = offer(reschedule, method="POST")
    assert not tool().is_error
    assert kept() == {}
    tool(due="2026-05-06")
    assert kept() == {"due": date(2026, 5, 6)}
    tool(due=None)
    assert kept() == {"due": None}


def test_inputs_are_sent_as_a_browser_finds_them(offer):
    def view(request):
        if request.method == "POST":
            request.POST.get("a")
            return JsonResponse(dict(request.POST.lists()))
        return HttpResponse("""
            <input name=early value=1 form=f><table><form method=post id=f><tr><td><input name=a
            value="&lt;1"><textarea name=b>\nx\r\n&amp;y</textarea></table>
            <fieldset disabled><fieldset></fieldset><input name=off value=1></fieldset>
            <template><input name=row value=1></template>
            <select name=c multiple><option selected> One <option selected value=2>Two</select>
            </form><input name=outside value=1>""")

    sent = offer(view, method="POST")().data
    assert sent == {"early": ["1"], "a": ["<1"], "b": ["x\r\n&y"], "c": ["One", "2"]}


def test_declared_params_are_sent_as_the_page_sends_them(offer, post_only, parcel, kept):
    save = offer("save", page="sheet", params={"insured": bool, "size": str})
    assert not save(pk=parcel.pk, insured=True, size="small").is_error
    assert kept() == {"size": 1}


def test_false_leaves_a_box_unticked_and_picks_an_option_that_means_no(offer, mount):
    def comment(request):
        if request.method == "POST":
            return JsonResponse({name: request.POST.get(name) for name in ("public", "mail")})
        return HttpResponse("""<form method=post><input type=checkbox name=public checked>
            <input type=radio name=mail value=1 checked><input type=radio name=mail value=0>""")

    mount(path("comment/", comment, name="comment"))
    params = {"public": bool, "mail": bool}
    tool = offer("comment", method="POST", page="comment", params=params)
    assert tool(public=False, mail=False).text == '{"public":null,"mail":"0"}'


def test_input_that_is_no_choice_is_told_the_choices(offer, post_only, parcel, kept):
    save = offer("save", page="sheet")
    result = save(pk=parcel.pk, inputs={"size": "Huge", "xyz": 1})
    assert "size: 'Huge' is not one of the choices: 1 = Small, 2 = Large." in result.text
    assert "It has: code, note, insured, size." in result.text
    assert not save(pk=parcel.pk, inputs={"size": "Small"}).is_error
    assert kept() == {"size": 1}


def test_page_that_refuses_or_fails_says_why(offer, mount, caplog):
    def refuse(request, pk):
        messages.error(request, f"Parcel {1 // pk} is sealed.")
        return redirect("/")

    mount(
        path("sheet/<int:pk>/", refuse, name="sheet"),
        path("save/<int:pk>/", require_POST(store), name="save"),
    )
    save = offer("save", page="sheet")
    assert "Parcel 1 is sealed." in save(pk=1).text
    assert "failed on the server" in save(pk=0).text
    assert "ZeroDivisionError" in caplog.text


def test_file_input_that_only_the_page_shows_takes_a_file(offer, mount):
    def attach(request):
        if request.method == "POST":
            return JsonResponse({"scan": request.FILES["scan"].read().decode()})
        return HttpResponse("<form method=post><input type=file name=scan></form>")

    mount(path("attach/", attach, name="attach"))
    tool = offer("attach", method="POST", page="attach")
    assert tool(inputs={"scan": {"filename": "a.txt", "content": "aGk="}}).data == {"scan": "hi"}
    assert "scan: The file's content is not valid base64" in tool(inputs={"scan": "a b?"}).text


@pytest.fixture
def change_parcel(offer, admin_user, parcel):
    tool = offer("depot_admin:depot_parcel_change", admin_user, method="POST")
    return lambda inputs: tool(object_id=parcel.pk, inputs=inputs)


def test_rows_are_added_past_those_that_the_page_shows(change_parcel, parcel, kept):
    result = change_parcel(
        {"items-0-name": "Lamp", "items-3-name": "Bulb", "items-11-name": "Cord"}
    )
    assert not result.is_error, result.text
    assert [item.name for item in parcel.items.order_by("pk")] == ["Lamp", "Bulb", "Cord"]
    assert kept() == {}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"items-__prefix__-name": "Lamp"}, "in place of __prefix__: items-3-name"),
        ({"items-1000-name": "Lamp"}, "room for 1000 rows"),
        ({"items-7-nam": "Lamp"}, "Did you mean 'items-7-name'"),
        ({"items-03-name": "Lamp"}, "no such input"),
        ({"items-TOTAL_FORMS": 0}, "no such input"),
        ({"code": ["a", "b"]}, "Give one value"),
        ({"insured": "perhaps"}, "not one of the choices"),
    ],
)
def test_input_that_would_be_dropped_is_refused(change_parcel, parcel, kept, inputs, message):
    assert message in change_parcel(inputs).text
    assert (kept(), parcel.items.exists()) == ({}, False)


def test_missing_row_is_not_reported_as_changed(offer, admin_user):
    tool = offer("depot_admin:depot_parcel_change", admin_user, method="POST")
    result = tool(object_id=404, inputs={"code": "a"})
    assert result.is_error
    assert "exist" in result.text


class ScanForm(forms.Form):
    scan = forms.FileField()
    copies = forms.IntegerField(initial=2)


@pytest.mark.parametrize("wrapper", ["<template>{}</template>", "<script type=x>{}</script>", ""])
def test_added_rows_take_files_and_defaults(offer, wrapper):
    def scans(request):
        formset = forms.formset_factory(ScanForm)(request.POST or None, request.FILES or None)
        if formset.is_valid():
            rows = [[row["scan"].name, row["copies"]] for row in formset.cleaned_data if row]
            return JsonResponse({"rows": rows})
        return HttpResponse(f"<form method=post>{formset}{wrapper.format(formset.empty_form)}")

    file = {"filename": "a.txt", "content": "aGk="}
    result = offer(scans, method="POST")(inputs={"form-2-scan": file})
    assert result.data == {"rows": [["a.txt", 2]]}


def test_row_is_added_where_the_page_has_no_blank_one(offer, parcel):
    def edit(request):
        make = forms.modelformset_factory(Parcel, fields=["code", "insured", "label"], extra=0)
        formset = make(request.POST or None, request.FILES or None)
        if formset.is_valid():
            formset.save()
            return redirect("/")
        return HttpResponse(f"<form method=post>{formset}</form>")

    tool, file = offer(edit, method="POST"), {"filename": "a.txt", "content": "aGk="}
    for name in ("form-1-cod", "form-1-id"):
        assert f"{name}: This cannot be set" in tool(inputs={"form-1-code": "b", name: "1"}).text
    rows = {"form-1-code": "b", "form-1-label": file, "form-3-code": "c", "form-3-insured": False}
    assert not tool(inputs=rows).is_error
    added = Parcel.objects.exclude(pk=parcel.pk).values_list("code", "insured", "label")
    assert list(added) == [("b", True, "a.txt"), ("c", False, "")]


def test_form_is_sent_with_the_query_and_the_only_button_that_it_has(offer):
    def panels(request):
        if request.method == "POST":
            request.POST.get("mail")
            return JsonResponse(request.GET.dict() | request.POST.dict())
        return HttpResponse("""
            <form method=post action="?f=1"><input name=mail><button name=save value=1></form>
            <form method=post action="?f=2"><input name=lock><input type=submit name=save>
            <input type=submit name=delete></form>""")

    tool = offer(panels, method="POST")
    assert tool(inputs={"mail": "a"}).data == {"f": "1", "mail": "a", "save": "1"}
    assert tool(inputs={"lock": "b"}).data == {"f": "2", "lock": "b"}
    assert "several forms" in tool().text


def test_null_empties_what_only_the_page_knows(offer, post_only, parcel, kept):
    save = offer("save", page="sheet", params={"note": str})
    assert not save(pk=parcel.pk, note=None).is_error
    assert not offer("save", page="sheet")(pk=parcel.pk, inputs={"insured": None}).is_error
    assert kept() == {"note": "", "insured": False}


def test_form_that_is_chosen_at_run_time_is_filled_in_by_its_inputs(offer):
    class Unnamed(FormView):
        template_name, success_url = "depot/parcel_form.html", "/"

        def get_form_class(self):
            return forms.modelform_factory(Carrier, fields=["name"])

    tool = offer(Unnamed, method="POST")
    assert tool(inputs={"name": "Coastal"}).data["redirect"] == "/"


class Booking(forms.Form):
    note = forms.CharField(required=False)
    day = forms.DateField(initial=date(2026, 1, 2), show_hidden_initial=True)


def bookings(request):
    """Two formsets, with the prefixes that the admin gives to two inlines of one model."""
    sets = [
        forms.formset_factory(Booking, extra=0, max_num=most)(request.POST or None, prefix=prefix)
        for prefix, most in (("set", 1), ("set-2", 5))
    ]
    if request.method == "POST" and all(each.is_valid() for each in sets):
        return JsonResponse({"rows": [r.prefix for each in sets for r in each if r.has_changed()]})
    inputs = "".join(f"{each.management_form}{each.empty_form}" for each in sets)
    return HttpResponse(f"<form method=post>{inputs}</form>")


def test_only_the_rows_that_were_given_are_added(offer):
    result = offer(bookings, method="POST")(inputs={"set-2-2-note": "Late"})
    assert result.data == {"rows": ["set-2-2"]}, result.text


def test_null_is_never_ignored_by_an_edit(offer, kept, parcel):
    widgets = {"label": forms.FileInput}
    form = forms.modelform_factory(Parcel, fields=["size", "due", "label"], widgets=widgets)
    edit = offer(UpdateView.as_view(model=Parcel, form_class=form), method="POST")
    assert "size: This field is required" in edit(pk=parcel.pk, size=None, due=None).text
    assert "label: This cannot be" in edit(pk=parcel.pk, label=None, due=None).text
    assert kept() == {}


def test_placeholder_is_not_sent_and_a_blank_radio_button_is(offer):
    def edit(request):
        if request.method == "POST":
            return JsonResponse({"size": request.POST.get("size"), **request.POST})
        return HttpResponse("""<form method=post>
            <select name=size><option disabled selected>Choose one<option>Large</select>
            <input type=radio name=tag value=""><input type=radio name=tag value=a checked>""")

    tool = offer(edit, method="POST")
    assert tool(inputs={"tag": None}).data == {"size": None, "tag": [""]}
