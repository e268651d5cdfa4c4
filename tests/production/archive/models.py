from django.db import models


class Box(models.Model):
    pass


class Scan(models.Model):
    box = models.ForeignKey(Box, models.CASCADE, related_name="scans")
    text = models.TextField()

    @property
    def is_blank(self):
        return not self.text


class Stamp(models.Model):
    box = models.ForeignKey(Box, models.CASCADE)
