from decimal import Decimal

from django.conf import settings
from django.db import models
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

    objects = RepQuerySet.as_manager()
    rep_lookup = "customer__rep"

    class Meta:
        ordering = ["-placed_at"]

    def __str__(self):
        return f"Order {self.pk}"

    def get_absolute_url(self):
        return reverse("shop:order-detail", args=[self.pk])

    def update_total(self):
        self.total = sum(line.amount for line in self.lines.all())
        self.save(update_fields=["total"])


class OrderLine(models.Model):
    """A quantity of one product on an order."""

    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT, related_name="lines")
    quantity = models.PositiveIntegerField()
    unit_price = models.DecimalField(
        max_digits=8, decimal_places=2, help_text="In euros, after any discount."
    )

    objects = RepQuerySet.as_manager()
    rep_lookup = "order__customer__rep"

    def __str__(self):
        return f"{self.quantity} x {self.product}"

    @property
    def amount(self):
        return self.quantity * self.unit_price
