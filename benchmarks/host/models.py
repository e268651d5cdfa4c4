from django.conf import settings
from django.db import models


class Order(models.Model):
    reference = models.CharField(max_length=20)
    customer = models.CharField(max_length=100)
    status = models.CharField(max_length=10)
    quantity = models.IntegerField()
    total = models.DecimalField(max_digits=10, decimal_places=2)
    placed_at = models.DateTimeField()
    archived = models.BooleanField(default=False)
    team = models.IntegerField(default=1)

    def __str__(self):
        return self.reference


class Membership(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    tenant = models.IntegerField()
    team = models.IntegerField()

    def __str__(self):
        return f"Team {self.team}"
