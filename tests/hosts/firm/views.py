from django.contrib.auth.decorators import login_required
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.http import require_POST

from tests.hosts.firm.models import Invoice


@login_required
def invoice(request, pk):
    found = get_object_or_404(Invoice, pk=pk, owner=request.user.pk)
    link = reverse("invoice", args=[pk])
    return JsonResponse({"amount": found.amount, "link": link, "path": request.path})


@require_POST
def waive(request, pk):
    return JsonResponse({"waived": Invoice.objects.filter(pk=pk).update(amount=0)})
