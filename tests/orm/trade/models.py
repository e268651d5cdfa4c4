import uuid
from dataclasses import dataclass
from decimal import Decimal

from django.conf import settings
from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.query_utils import DeferredAttribute

from mcp_app import FieldAdapter


class Region(models.Model):
    code = models.CharField(primary_key=True, max_length=10)
    name = models.CharField(max_length=50)


class Tag(models.Model):
    name = models.CharField(max_length=50, unique=True)
    is_internal = models.BooleanField(default=False)


class Customer(models.Model):
    """A company that buys from us."""

    name = models.CharField(max_length=50)
    country = models.CharField(max_length=2, default="DE", help_text="ISO code")
    region = models.ForeignKey(Region, models.PROTECT, null=True, blank=True, db_column="area")
    rep = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_constraint=False
    )
    api_token = models.CharField(max_length=50, blank=True)
    score = models.IntegerField(default=0)

    class Meta:
        ordering = ["-score"]

    @property
    def initial(self):
        """The first letter of the name."""
        return self.name[:1]


class Profile(models.Model):
    customer = models.OneToOneField(Customer, models.CASCADE)
    staff = models.IntegerField()


class LoudField(models.CharField):
    """Needs SQL around its column, as a geometry or an encrypted field does."""

    def select_format(self, compiler, sql, params):
        return f"UPPER({sql})", params


class Wallet(models.Model):
    customer = models.OneToOneField(Customer, models.CASCADE, primary_key=True)
    name = LoudField(max_length=50)
    balance = models.IntegerField(default=0)


class Badge(models.Model):
    """Its key is a secret, like that of Django REST framework's token."""

    key = models.CharField(primary_key=True, max_length=40)
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="badges")
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")


class Note(models.Model):
    content_type = models.ForeignKey(
        ContentType, models.CASCADE, related_name="+", db_constraint=False
    )
    object_id = models.PositiveBigIntegerField()
    subject = GenericForeignKey()
    text = models.CharField(max_length=50)


class Remark(models.Model):
    """A note that can be about a row with any type of key."""

    content_type = models.ForeignKey(
        ContentType, models.CASCADE, related_name="+", db_constraint=False
    )
    object_id = models.CharField(max_length=40)
    subject = GenericForeignKey()


class Product(models.Model):
    name = models.CharField(max_length=50)
    price = models.DecimalField(max_digits=10, decimal_places=2)
    is_secret = models.BooleanField(default=False)
    tags = models.ManyToManyField(Tag, related_name="products", blank=True)
    notes = GenericRelation(Note, related_query_name="product")


class Book(Product):
    pages = models.IntegerField()


class Bargain(Product):
    class Meta:
        proxy = True


class Order(models.Model):
    STATUSES = {"new": "New", "paid": "Paid", "void": "Cancelled"}

    customer = models.ForeignKey(Customer, models.CASCADE, related_name="orders")
    referrer = models.ForeignKey(Customer, models.SET_NULL, null=True, blank=True, related_name="+")
    status = models.CharField(max_length=10, choices=STATUSES, default="new")
    total = models.DecimalField(max_digits=12, decimal_places=2, default=0)
    placed_at = models.DateTimeField()
    shipped_at = models.DateTimeField(null=True, blank=True)
    priority = models.IntegerField(null=True, blank=True)
    margin = models.IntegerField(default=0)

    def clean(self):
        if self.status == "paid" and not self.total:
            raise ValidationError({"total": "A paid order needs a total."})


class Line(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT, related_name="lines")
    quantity = models.PositiveSmallIntegerField()
    unit_price = models.DecimalField(max_digits=10, decimal_places=2)


class Payment(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="payments")
    amount = models.DecimalField(max_digits=20, decimal_places=4)


class Stock(models.Model):
    pk = models.CompositePrimaryKey("product_id", "region_id")
    product = models.ForeignKey(Product, models.CASCADE, related_name="stock")
    region = models.ForeignKey(Region, models.CASCADE, related_name="stock")
    units = models.IntegerField()


class Colour:
    def __init__(self, code):
        self.code = code

    def __str__(self):
        return f"#{self.code}"

    def __len__(self):
        return len(self.code)


class ColourField(models.CharField):
    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def to_python(self, value):
        if value is None or isinstance(value, Colour):
            return value
        return Colour(value.lstrip("#"))

    def get_prep_value(self, value):
        return None if value is None else self.to_python(value).code


class CodeField(models.CharField):
    """Stores "" as null and reads null as "", so that a unique code can be left empty."""

    def from_db_value(self, value, expression, connection):
        return value or ""

    def get_prep_value(self, value):
        return super().get_prep_value(value) or None


class ReversedField(models.CharField):
    """Stores text in a form of its own, as an encrypted field does."""

    def from_db_value(self, value, expression, connection):
        return value[:0:-1]

    def get_prep_value(self, value):
        return f"~{value[::-1]}"


class Coupon(models.Model):
    name = models.CharField(max_length=20, unique=True)
    code = CodeField(max_length=20, unique=True, null=True, blank=True)
    memo = ReversedField(max_length=20, blank=True)
    percent = models.IntegerField()

    def save(self, **kwargs):
        self.name = self.name.upper()
        super().save(**kwargs)


class Sample(models.Model):
    """One field of each built-in type."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    blob = models.BinaryField(null=True, blank=True)
    flag = models.BooleanField(null=True, blank=True)
    day = models.DateField(null=True, blank=True)
    moment = models.DateTimeField(null=True, blank=True)
    clock = models.TimeField(null=True, blank=True)
    span = models.DurationField(null=True, blank=True)
    tiny = models.DecimalField(max_digits=20, decimal_places=10, null=True, blank=True)
    ratio = models.FloatField(null=True, blank=True)
    big = models.BigIntegerField(null=True, blank=True)
    email = models.EmailField(blank=True)
    slug = models.SlugField(blank=True)
    url = models.URLField(blank=True)
    text = models.TextField(blank=True)
    upload = models.FileField(blank=True)
    address = models.GenericIPAddressField(null=True, blank=True)
    data = models.JSONField(null=True, blank=True)
    colour = ColourField(max_length=6, null=True, blank=True)
    notes = GenericRelation(Remark, related_query_name="sample")
    level = models.IntegerField(choices=[(1, "Low"), (2, "High")], null=True, blank=True)
    double = models.GeneratedField(
        expression=models.F("level") * 2, output_field=models.IntegerField(), db_persist=True
    )


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str


class MoneyAttribute(DeferredAttribute):
    def __get__(self, instance, cls=None):
        amount = super().__get__(instance, cls)
        return self if instance is None else Money(amount, instance.currency)

    def __set__(self, instance, value):
        instance.__dict__[self.field.attname] = getattr(value, "amount", value)


class MoneyField(models.DecimalField):
    """Keeps its currency in another column."""

    descriptor_class = MoneyAttribute

    def to_python(self, value):
        return super().to_python(getattr(value, "amount", value))


class MoneyAdapter(FieldAdapter, field=MoneyField):
    kind = "decimal"
    uses = ["compare", "order", "group", "sum"]
    units = ["currency"]

    def to_json(self, value):
        return value.amount


class SaltedField(models.TextField):
    """Stores the same text in another form each time."""

    def from_db_value(self, value, expression, connection):
        return value[32:]

    def get_db_prep_save(self, value, connection):
        return uuid.uuid4().hex + value


class WordsField(models.TextField):
    def from_db_value(self, value, expression, connection):
        return self.to_python(value)

    def to_python(self, value):
        return value.split() if isinstance(value, str) else value

    def get_prep_value(self, value):
        return " ".join(self.to_python(value))


class CentsField(models.IntegerField):
    def from_db_value(self, value, expression, connection):
        return None if value is None else Decimal(value).scaleb(-2)

    def to_python(self, value):
        return Decimal(value)

    def get_prep_value(self, value):
        return int(Decimal(value) * 100)


class Bill(models.Model):
    total = MoneyField(max_digits=10, decimal_places=2, default=0)
    currency = models.CharField(max_length=3, default="EUR")
    payer = SaltedField(default="")
    words = WordsField(default=list)
    fee = CentsField(default=0)


class TicketAttribute(DeferredAttribute):
    def __get__(self, instance, cls=None):
        return self if instance is None else f"T-{super().__get__(instance, cls)}"

    def __set__(self, instance, value):
        instance.__dict__[self.field.attname] = self.field.get_prep_value(value)


class TicketField(models.IntegerField):
    """Only an instance has the prefix."""

    descriptor_class = TicketAttribute

    def get_prep_value(self, value):
        return value and int(str(value).removeprefix("T-"))


class Ticket(models.Model):
    id = TicketField(primary_key=True)
    title = models.CharField(max_length=20)


class Article(models.Model):
    product = models.ForeignKey(Product, models.CASCADE, null=True, related_name="articles")
    body = models.TextField(blank=True)
    data = models.JSONField(null=True)
    blob = models.BinaryField(null=True)

    @property
    def shout(self):
        return self.body.upper()


class Stranger(Customer):
    """Its instances differ from its rows."""

    class Meta:
        proxy = True

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.name = f"{self.name[:1]}."
