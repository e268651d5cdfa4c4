from django.db import models


class Entry(models.Model):
    """Nothing makes ``key`` unique, so that a write done twice shows."""

    key = models.CharField(max_length=100, db_index=True)
