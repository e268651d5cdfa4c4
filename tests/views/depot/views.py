from django.contrib import messages
from django.contrib.auth.decorators import login_required, permission_required
from django.contrib.auth.mixins import PermissionRequiredMixin
from django.http import JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views import generic
from django.views.decorators.http import require_POST
from django_filters.views import FilterView

from tests.views.depot import forms
from tests.views.depot.models import Parcel

FORM_PAGE = "depot/parcel_form.html"


class Home(generic.TemplateView):
    template_name = "depot/parcel_detail.html"
    extra_context = {"object": "none", "unused": "not on the page"}


class ParcelList(generic.ListView):
    """List the parcels."""

    model = Parcel
    paginate_by = 2


class ParcelFilter(FilterView):
    model = Parcel
    filterset_fields = {"size": ["exact", "in"], "weight": ["gt"]}
    template_name = "depot/parcel_list.html"


class ParcelDetail(PermissionRequiredMixin, generic.DetailView):
    model = Parcel
    permission_required = "depot.view_parcel"


class ParcelCreate(generic.CreateView):
    model = Parcel
    form_class = forms.ParcelForm


class ParcelUpdate(generic.UpdateView):
    model = Parcel
    fields = "__all__"
    slug_field = slug_url_kwarg = "code"


class ParcelDelete(generic.DeleteView):
    model = Parcel
    success_url = "/depot/parcels/"


class Claim(generic.FormView):
    form_class = forms.ClaimForm
    template_name = FORM_PAGE
    success_url = "/depot/"
    prefix = "claim"

    def form_valid(self, form):
        messages.success(self.request, "Claimed {amount} as {reason}.".format(**form.cleaned_data))
        return super().form_valid(form)


@login_required
def claim(request, pk):
    """Claim for a parcel.

    Args:
        pk: The parcel's number.
    """
    Parcel.objects.filter(pk=pk).update(note="claimed")
    form = forms.ClaimForm(request.POST or None)
    if form.is_valid():
        messages.success(request, f"Claimed {form.cleaned_data['amount']}.")
        return redirect("depot:detail", pk)
    return render(request, FORM_PAGE, {"form": form})


def edit_note(request, pk):
    parcel = Parcel.objects.filter(pk=pk)
    if request.method == "POST":
        form = forms.NoteForm(request.POST)
        if form.is_valid():
            parcel.update(**form.cleaned_data)
            return redirect("depot:detail", pk)
    else:
        form = forms.NoteForm(initial=parcel.values("note", "insured").get())
    return render(request, FORM_PAGE, {"form": form})


def edit_with_items(request, pk):
    parcel = get_object_or_404(Parcel, pk=pk)
    data = request.POST if request.method == "POST" else None
    form = forms.ParcelForm(data, instance=parcel)
    formset = forms.ItemFormSet(data, instance=parcel)
    if form.is_valid() and formset.is_valid():
        formset.save()
        return redirect(form.save())
    return render(request, FORM_PAGE, {"form": form, "formset": formset})


@require_POST
@permission_required("depot.change_parcel")
def insure(request, pk):
    return JsonResponse({"changed": Parcel.objects.filter(pk=pk).update(insured=True)})


async def count(request):
    user = await request.auser()
    return JsonResponse({"parcels": await Parcel.objects.acount(), "user": user.username})
