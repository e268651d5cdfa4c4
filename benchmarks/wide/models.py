from django.db import models


class Tag(models.Model):
    def __str__(self):
        return f"Tag {self.pk}"


class Invoice(models.Model):
    note = models.TextField()
    tags = models.ManyToManyField(Tag, blank=True)

    def __str__(self):
        return f"Invoice {self.pk}"


class Line(models.Model):
    invoice = models.ForeignKey(Invoice, models.CASCADE, related_name="lines")
    quantity = models.IntegerField()
    price = models.DecimalField(max_digits=8, decimal_places=2)

    def __str__(self):
        return f"Line {self.pk}"
