from django.db import models


class Order(models.Model):
    reference = models.CharField(max_length=20)
    customer = models.CharField(max_length=100)
    status = models.CharField(max_length=10)
    quantity = models.IntegerField()
    total = models.DecimalField(max_digits=10, decimal_places=2)
    placed_at = models.DateTimeField()
    archived = models.BooleanField(default=False)

    def __str__(self):
        return self.reference
