from decimal import Decimal

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone


class RepQuerySet(models.QuerySet):
    def visible_to(self, user):
        """A sales rep sees their own customers' records; a manager sees them all."""
        if user.has_perm("shop.view_all_customers"):
            return self.all()
        return self.filter(**{self.model.rep_lookup: user})


class Customer(models.Model):
    """A business that buys from us."""

    class Country(models.TextChoices):
        DE = "DE", "Germany"
        ES = "ES", "Spain"
        FR = "FR", "France"
        IE = "IE", "Ireland"
        IT = "IT", "Italy"
        NL = "NL", "Netherlands"

    name = models.CharField(max_length=100)
    email = models.EmailField(help_text="Where invoices are sent.")
    city = models.CharField(max_length=60)
    country = models.CharField(max_length=2, choices=Country)
    rep = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, related_name="customers", verbose_name="sales rep"
    )
    credit_notes = models.TextField(blank=True, help_text="For the finance team only.")

    objects = RepQuerySet.as_manager()
    rep_lookup = "rep"

    class Meta:
        ordering = ["name"]
        permissions = [("view_all_customers", "Can view every rep's customers")]

    def __str__(self):
        return self.name

    def get_absolute_url(self):
        return reverse("shop:customer-detail", args=[self.pk])


class Product(models.Model):
    """An item in the catalogue."""

    class Category(models.TextChoices):
        COFFEE = "coffee"
        TEA = "tea"
        EQUIPMENT = "equipment"

    sku = models.CharField("SKU", max_length=12, unique=True)
    name = models.CharField(max_length=100)
    category = models.CharField(max_length=12, choices=Category)
    price = models.DecimalField(max_digits=8, decimal_places=2, help_text="List price in euros.")
    cost = models.DecimalField(max_digits=8, decimal_places=2, help_text="What we pay for it.")
    grams = models.PositiveIntegerField(help_text="Shipping weight.")
    stock = models.PositiveIntegerField(default=0, help_text="Units in the warehouse.")

    class Meta:
        ordering = ["sku"]

    def __str__(self):
        return self.name


class Order(models.Model):
    """A customer's purchase of one or more products."""

    class Status(models.TextChoices):
        PENDING = "pending"
        PAID = "paid"
        SHIPPED = "shipped"
        REFUNDED = "refunded"
        CANCELLED = "cancelled"

    SETTLED = [Status.PAID, Status.SHIPPED]

    customer = models.ForeignKey(Customer, models.PROTECT, related_name="orders")
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    total = models.DecimalField(
        max_digits=12,
        decimal_places=2,
        default=Decimal("0.00"),
        editable=False,
        help_text="The sum of the lines, in euros.",
    )
    placed_at = models.DateTimeField(default=timezone.now, db_index=True)
    note = models.TextField(blank=True)
    # From the form that placed it, so that a double click places one order.
    form_key = models.UUIDField(null=True, unique=True, editable=False)

    objects = RepQuerySet.as_manager()
    rep_lookup = "customer__rep"

    class Meta:
        ordering = ["-placed_at"]

    def __str__(self):
        return f"Order {self.pk}"

    def get_absolute_url(self):
        return reverse("shop:order-detail", args=[self.pk])

    def refund(self, remark):
        with transaction.atomic():
            order = Order.objects.select_for_update().get(pk=self.pk)
            if order.status not in self.SETTLED:
                raise ValidationError(f"{order} is {order.status}, so it cannot be refunded.")
            order.status, order.note = self.Status.REFUNDED, f"{order.note}\n{remark}".strip()
            order.save(update_fields=["status", "note"])


class OrderLine(models.Model):
    """A quantity of one product on an order."""

    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT, related_name="lines")
    quantity = models.PositiveIntegerField(validators=[MinValueValidator(1)])
    unit_price = models.DecimalField(
        max_digits=8,
        decimal_places=2,
        blank=True,
        help_text="In euros. By default, the list price.",
    )

    def __str__(self):
        return f"{self.quantity} x {self.product}"

    def save(self, **options):
        """A new line takes its goods out of stock, whether a form, the admin or a tool adds it."""
        if not self._state.adding:
            raise ValidationError("A line cannot be changed. Place another order.")
        with transaction.atomic():
            order = Order.objects.select_for_update().get(pk=self.order_id)
            product = Product.objects.select_for_update().get(pk=self.product_id)
            self.check_against(order, product)
            if self.unit_price is None:
                self.unit_price = product.price
            super().save(**options)
            product.stock -= self.quantity
            product.save(update_fields=["stock"])
            order.total += self.amount
            order.save(update_fields=["total"])

    def clean(self):
        if self._state.adding and self.product_id and self.quantity:
            self.check_against(getattr(self, "order", Order()), self.product)

    def check_against(self, order, product):
        if order.status != Order.Status.PENDING:
            raise ValidationError(f"{order} is {order.status}, so nothing can be added to it.")
        if self.quantity > product.stock:
            raise ValidationError({"quantity": f"Only {product.stock} are in stock."})

    @property
    def amount(self):
        return self.quantity * self.unit_price
