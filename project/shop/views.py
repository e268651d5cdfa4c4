import re
from datetime import timedelta

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.contrib.auth.mixins import PermissionRequiredMixin
from django.contrib.messages.views import SuccessMessageMixin
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Count, Q, Sum
from django.http import HttpResponse, HttpResponseBadRequest, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views import generic

from project.shop import reports
from project.shop.forms import OrderForm, RefundForm
from project.shop.models import Customer, Order, Product


class OwnRecordsMixin(PermissionRequiredMixin):
    def get_queryset(self):
        return super().get_queryset().visible_to(self.request.user)


class Dashboard(PermissionRequiredMixin, generic.TemplateView):
    """Sales of the last 30 days, the best customers and the latest orders."""

    permission_required = "shop.view_order"
    template_name = "shop/dashboard.html"

    def get_context_data(self, **kwargs):
        orders = Order.objects.visible_to(self.request.user)
        since = timezone.now() - timedelta(days=30)
        sales = orders.filter(status__in=Order.SETTLED, placed_at__gte=since)
        by_customer = sales.values("customer", "customer__name").annotate(revenue=Sum("total"))
        return super().get_context_data(
            sales=sales.aggregate(revenue=Sum("total", default=0), count=Count("pk")),
            pending=orders.filter(status=Order.Status.PENDING).count(),
            best=by_customer.order_by("-revenue")[:5],
            orders=orders.select_related("customer")[:8],
        )


class OrderList(OwnRecordsMixin, generic.ListView):
    """List orders, newest first, optionally of one status."""

    permission_required = "shop.view_order"
    queryset = Order.objects.select_related("customer")
    context_object_name = "orders"
    paginate_by = 25
    extra_context = {"statuses": Order.Status.choices, "today": timezone.localdate}

    def get_queryset(self):
        orders = super().get_queryset()
        status = self.request.GET.get("status")
        return orders.filter(status=status) if status in Order.Status.values else orders


class OrderDetail(OwnRecordsMixin, generic.DetailView):
    """Show an order with its customer and lines."""

    permission_required = "shop.view_order"
    queryset = Order.objects.select_related("customer").prefetch_related("lines__product")


class PlaceOrder(PermissionRequiredMixin, generic.FormView):
    """Place an order for one product at its list price."""

    permission_required = "shop.add_order"
    form_class = OrderForm
    template_name = "shop/form.html"
    extra_context = {"title": "New order"}

    def get_form(self, form_class=None):
        form = super().get_form(form_class)
        form.fields["customer"].queryset = Customer.objects.visible_to(self.request.user)
        return form

    def form_valid(self, form):
        try:
            order = form.save()
        except ValidationError as error:
            form.add_error(None, error)
            return self.form_invalid(form)
        messages.success(self.request, f"{order} was placed.")
        return redirect(order)


class CustomerList(OwnRecordsMixin, generic.ListView):
    """List customers by name."""

    permission_required = "shop.view_customer"
    model = Customer
    context_object_name = "customers"
    paginate_by = 25


class CustomerDetail(OwnRecordsMixin, generic.DetailView):
    """Show a customer and their orders."""

    permission_required = ["shop.view_customer", "shop.view_order"]
    model = Customer


class CustomerUpdate(OwnRecordsMixin, SuccessMessageMixin, generic.UpdateView):
    """Change a customer's name or contact details."""

    permission_required = "shop.change_customer"
    model = Customer
    fields = ["name", "email", "city", "country"]
    template_name = "shop/form.html"
    extra_context = {"title": "Edit customer"}
    success_message = "%(name)s was saved."


@permission_required(["shop.view_customer", "shop.view_order", "shop.view_product"])
def search(request):
    """Find an order by its number, customers by name or city, and products by name or SKU."""
    q = request.GET.get("q", "").replace("\0", "").strip()  # PostgreSQL refuses NUL.
    number = re.fullmatch(r"(?:order)?[ #]*([0-9]{1,9})", q, re.IGNORECASE)
    orders = Order.objects.visible_to(request.user).filter(pk=number[1]) if number else []
    customers = Customer.objects.visible_to(request.user)
    customers = Paginator(customers.filter(Q(name__icontains=q) | Q(city__icontains=q)), 20)
    products = Paginator(Product.objects.filter(Q(name__icontains=q) | Q(sku__iexact=q)), 20)
    longer = max(customers, products, key=lambda paginator: paginator.count)
    page = longer.get_page(request.GET.get("page"))
    context = {"q": q, "orders": orders, "page_obj": page}
    for name, paginator in ("customers", customers), ("products", products):
        context[name] = paginator.page(page.number) if page.number in paginator.page_range else []
        context[f"{name}_count"] = paginator.count
    return render(request, "shop/search.html", context)


@permission_required("shop.change_order")
def refund(request, pk):
    """Refund a paid or shipped order in full."""
    order = get_object_or_404(Order.objects.visible_to(request.user), pk=pk)
    form = RefundForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            order.refund("Refunded ({reason}). {comment}".format(**form.cleaned_data))
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"{order} was refunded.")
            return redirect(order)
    return render(request, "shop/form.html", {"form": form, "title": f"Refund order {pk}"})


@permission_required("shop.view_order")
def orders_csv(request, year, month):
    """Download one month's orders as CSV."""
    if not (2000 <= year <= 2999 and 1 <= month <= 12):
        return HttpResponseBadRequest("Give a year from 2000 to 2999 and a month from 1 to 12.")
    orders = Order.objects.visible_to(request.user)
    rows = reports.csv_rows(orders.filter(placed_at__year=year, placed_at__month=month))
    disposition = f'attachment; filename="orders-{year}-{month:02}.csv"'
    return HttpResponse(
        reports.as_csv(rows), content_type="text/csv", headers={"Content-Disposition": disposition}
    )


@permission_required("shop.view_product")
async def low_stock(request, below):
    """List the products with fewer units in stock than the given number."""
    products = Product.objects.filter(stock__lt=below).order_by("stock", "sku")
    return JsonResponse({"products": [p async for p in products.values("sku", "name", "stock")]})
