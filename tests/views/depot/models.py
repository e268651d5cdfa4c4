from django.core.validators import MaxValueValidator
from django.db import models
from django.utils import timezone


class Carrier(models.Model):
    name = models.CharField(max_length=40)

    def __str__(self):
        return self.name


class Parcel(models.Model):
    class Size(models.IntegerChoices):
        SMALL = 1
        LARGE = 2

    code = models.SlugField(max_length=12, unique=True, help_text="As printed on the <b>label</b>")
    note = models.TextField(blank=True)
    size = models.IntegerField(choices=Size, default=Size.SMALL)
    weight = models.DecimalField(
        max_digits=6, decimal_places=2, null=True, blank=True, validators=[MaxValueValidator(30)]
    )
    insured = models.BooleanField(default=True)
    due = models.DateField(null=True, blank=True)
    booked_at = models.DateTimeField(default=timezone.now)
    carrier = models.ForeignKey(Carrier, models.PROTECT, null=True, blank=True)
    backups = models.ManyToManyField(Carrier, blank=True, related_name="+")
    extra = models.JSONField(default=dict, blank=True)
    label = models.FileField(blank=True)

    class Meta:
        ordering = ["code"]

    def __str__(self):
        return self.code

    def get_absolute_url(self):
        return f"/depot/parcels/{self.pk}/"


class Item(models.Model):
    parcel = models.ForeignKey(Parcel, models.CASCADE, related_name="items")
    name = models.CharField(max_length=40)
