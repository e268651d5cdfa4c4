"""A view of each kind, whose work grows with its input."""

from django import forms
from django.contrib import admin
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path
from django.views import generic
from ninja import NinjaAPI
from rest_framework import generics, serializers

from benchmarks.wide.models import Invoice, Line


def lines(size):
    return Line.objects.filter(pk__lte=size).order_by("pk")


def function(request, size):
    return JsonResponse({"rows": list(lines(size).values())})


async def coroutine(request, size):
    return JsonResponse({"rows": [row async for row in lines(size).values()]})


def download(request, size):
    rows = (f"{line},{line.price}\n" for line in lines(size))
    return StreamingHttpResponse(rows, content_type="text/csv")


class Table(generic.ListView):
    def get_queryset(self):
        return lines(self.kwargs["size"])


class Detail(generic.DetailView):
    model = Invoice


class Update(generic.UpdateView):
    model = Invoice
    form_class = forms.modelform_factory(Invoice, fields=["note", "tags"])
    success_url = "/saved/"


class LineSerializer(serializers.ModelSerializer):
    class Meta:
        model = Line
        fields = ["id", "quantity", "price"]


class Rest(generics.ListAPIView):
    serializer_class = LineSerializer

    def get_queryset(self):
        return lines(self.kwargs["size"])


api = NinjaAPI(urls_namespace="api")


@api.get("/{size}")
def operation(request, size: int):
    return {"rows": list(lines(size).values())}


urlpatterns = [
    path("function/<int:size>", function, name="function"),
    path("coroutine/<int:size>", coroutine, name="coroutine"),
    path("download/<int:size>", download, name="download"),
    path("table/<int:size>", Table.as_view(), name="table"),
    path("detail/<int:pk>", Detail.as_view(), name="detail"),
    path("update/<int:pk>", Update.as_view(), name="update"),
    path("rest/<int:size>", Rest.as_view(), name="rest"),
    path("ninja/", api.urls),
    path("admin/", admin.site.urls),
]
