"""Models of many kinds, for the stock admin."""

import uuid

from celery import Celery
from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.core.mail import send_mail
from django.db import models, transaction

queue = Celery(broker="memory://", set_as_current=False)


class Author(models.Model):
    name = models.CharField(max_length=40, unique=True)
    email = models.EmailField(blank=True)
    url = models.URLField(blank=True)
    born = models.DateField(null=True, blank=True)
    portrait = models.ImageField(blank=True)
    is_living = models.BooleanField(null=True)

    def save(self, **options):
        super().save(**options)
        send_mail("Welcome", self.name, None, [self.email or "desk@example.com"])
        transaction.on_commit(lambda: queue.send_task("index", [self.pk]))


class Shelf(models.Model):
    slug = models.SlugField(primary_key=True)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    opens = models.TimeField(default="08:00")


class Book(models.Model):
    title = models.CharField(max_length=40)
    blurb = models.TextField(blank=True)
    binding = models.CharField(max_length=4, choices={"hard": "Hardback", "soft": "Paperback"})
    price = models.DecimalField(max_digits=6, decimal_places=2, default=9)
    in_print = models.BooleanField(default=True)
    published = models.DateTimeField(null=True, blank=True)
    length = models.DurationField(null=True, blank=True)
    extra = models.JSONField(default=dict, blank=True)
    sample = models.FileField(blank=True)
    author = models.ForeignKey(Author, models.PROTECT)
    editors = models.ManyToManyField(Author, blank=True, related_name="+")
    shelves = models.ManyToManyField(Shelf, blank=True)


class Chapter(models.Model):
    book = models.ForeignKey(Book, models.CASCADE)
    title = models.CharField(max_length=40)
    pages = models.PositiveIntegerField(default=10)
    is_free = models.BooleanField(default=True)
    released = models.DateTimeField(null=True, blank=True)
    scan = models.FileField(blank=True)
    readers = models.ManyToManyField(Author, blank=True)


class Cover(models.Model):
    book = models.OneToOneField(Book, models.CASCADE)
    image = models.ImageField()


class Audiobook(Book):
    narrator = models.ForeignKey(Author, models.PROTECT, related_name="+")


class Club(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.UUID(int=7), editable=False)
    name = models.CharField(max_length=40)
    members = models.ManyToManyField(Author, through="Membership")


class Membership(models.Model):
    club = models.ForeignKey(Club, models.CASCADE)
    author = models.ForeignKey(Author, models.CASCADE)
    joined = models.DateField()


class Note(models.Model):
    content_type = models.ForeignKey(ContentType, models.CASCADE)
    object_id = models.PositiveIntegerField()
    subject = GenericForeignKey()
    text = models.TextField()
