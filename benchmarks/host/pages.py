"""The URLconf of the view benchmark: ordinary views, each also declared as a tool."""

from django import forms
from django.contrib.auth import get_user_model, login
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.template import Context, Template
from django.urls import include, path

from benchmarks.host.models import Order
from mcp_app import mcp

PAGE = Template(
    "<html><body><nav><a href='/'>Home</a></nav><main><h1>Orders</h1><table>"
    "<tr><th>Order</th><th>Customer</th><th>Status</th><th>Total</th></tr>"
    "{% for o in orders %}<tr><td><a href='/orders/{{ o.pk }}/'>{{ o.reference }}</a></td>"
    "<td>{{ o.customer }}</td><td>{{ o.status }}</td><td>{{ o.total }}</td></tr>{% endfor %}"
    "</table></main></body></html>"
)


class QuantityForm(forms.ModelForm):
    class Meta:
        model = Order
        fields = ["quantity"]


def sign_in(request):
    login(request, get_user_model().objects.get())
    return HttpResponse(get_token(request))


def ping(request):
    return JsonResponse({"answer": "pong"})


@login_required
def order(request, pk):
    return JsonResponse(Order.objects.values().get(pk=pk))


@login_required
def orders(request, content_type="text/html"):
    page = PAGE.render(Context({"orders": Order.objects.all()[:25]}))
    return HttpResponse(page, content_type=content_type)


@login_required
def edit(request, pk):
    form = QuantityForm(request.POST, instance=Order.objects.get(pk=pk))
    return redirect("order", form.save().pk)


urlpatterns = [
    path("", include("mcp_app.urls")),
    path("sign-in/", sign_in),
    path("ping/", ping, name="ping"),
    path("orders/", orders, name="orders"),
    path("orders.txt", orders, {"content_type": "text/plain"}, name="orders-unconverted"),
    path("orders/<int:pk>/", order, name="order"),
    path("orders/<int:pk>/edit/", edit, name="edit"),
]

for name in ("ping", "order", "orders", "orders-unconverted"):
    mcp.view(name)
mcp.view("edit", method="POST")
