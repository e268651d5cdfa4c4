from datetime import date

from django.shortcuts import get_object_or_404
from ninja import File, Form, Header, NinjaAPI, Query, Schema, UploadedFile
from ninja.security import HttpBearer, django_auth, django_auth_superuser

from tests.views.depot.models import Parcel

api = NinjaAPI(urls_namespace="ninja", auth=django_auth)


class ParcelIn(Schema):
    code: str
    note: str = ""


class Window(Schema):
    due: date | None = None
    sizes: list[int] = []


class PartnerKey(HttpBearer):
    def authenticate(self, request, token):
        return token == "partner"


@api.get("/parcels")
async def find(request, window: Query[Window], limit: int = 10, role: Header[str] = "none"):
    """Find parcels."""
    return {**window.dict(), "limit": limit, "role": role, "user": request.auth.username}


@api.post("/parcels")
def add(request, payload: ParcelIn):
    return {"id": Parcel.objects.create(**payload.dict()).pk}


@api.get("/parcels/{pk}", response=ParcelIn)
def show(request, pk: int):
    return get_object_or_404(Parcel, pk=pk)


@api.put("/parcels/{pk}")
def change(request, pk: int, payload: ParcelIn):
    return Parcel.objects.filter(pk=pk).update(**payload.dict())


@api.delete("/parcels/{pk}", auth=django_auth_superuser, response={204: None})
def remove(request, pk: int):
    Parcel.objects.filter(pk=pk).delete()


@api.post("/sum")
def total(request, numbers: list[int]):
    return sum(numbers)


@api.post("/scans")
def scan(request, title: Form[str], image: File[UploadedFile]):
    return {"title": title, "name": image.name, "size": image.size}


@api.get("/partner", auth=PartnerKey())
def partner(request):
    return "for partners"


@api.get("/crash")
def crash(request):
    raise RuntimeError("hunter2")
