"""Models whose ``save()`` and ``delete()`` do more, or less, than they are asked."""

import time
import uuid
from pathlib import Path

from django.core import mail
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, models
from django.db.models.functions import Now


class Loop(Exception):
    pass


class Folder(models.Model):
    """A tree with a materialised path. Only one folder is the default."""

    path = models.CharField(max_length=20)
    is_default = models.BooleanField(default=False)
    is_private = models.BooleanField(default=False)
    position = models.IntegerField(default=0, editable=False)

    def save(self, **kwargs):
        if self.path == "loop":
            raise Loop("A folder cannot be inside itself.")
        if self.path == "busy":
            raise Loop(f"The store at {self.path}:s3cret refuses.")
        if self.path == "far":
            raise ValueError(f"Only {self.position + 7} folders fit in {self.path}.")
        if self.path == "shut":
            raise PermissionDenied("The archive is closed.")
        if self.path == "twice":
            raise IntegrityError("It is there already.")
        if self.path == "opaque":
            raise Loop(self.path.upper())
        if self.path == "bug":
            raise RuntimeError("s3cret")
        if self.is_default:
            Folder.objects.exclude(pk=self.pk).update(is_default=False)
        if self._state.adding:
            Folder.objects.update(position=models.F("position") + 1)
        super().save(**kwargs)

    def delete(self, **kwargs):
        return Folder.objects.filter(path__startswith=self.path).delete()


class Living(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(is_gone=False)


class Soft(models.Model):
    is_gone = models.BooleanField(default=False, editable=False)

    objects = Living()

    class Meta:
        abstract = True

    def delete(self, **kwargs):
        self.is_gone = True
        self.save()


class Album(Soft):
    """Deleting it leaves its tracks, unless it is a box."""

    title = models.CharField(max_length=20)

    def delete(self, **kwargs):
        if self.title == "box":
            self.tracks.update(is_gone=True)
        if self.title != "classic":
            super().delete()


class Track(Soft):
    album = models.ForeignKey(Album, models.CASCADE, related_name="tracks")
    is_private = models.BooleanField(default=False)


class Gig(models.Model):
    name = models.CharField(max_length=20, unique=True)
    seats = models.IntegerField(default=0)
    poster = models.FileField(blank=True)
    details = models.JSONField(default=dict, blank=True)
    notes = models.TextField(blank=True)

    def save(self, **kwargs):
        self.seats = min(self.seats, 500)
        super().save(**kwargs)
        mail.send_mail("Saved", "", "a@example.com", ["b@example.com"])

    def delete(self, **kwargs):
        mail.send_mail("Deleted", "", "a@example.com", ["b@example.com"])
        return super().delete(**kwargs)


class Ticket(models.Model):
    """Keeps its gig's seats up to date, and leaves a receipt."""

    gig = models.ForeignKey(Gig, models.CASCADE, related_name="tickets")
    holder = models.CharField(max_length=20)

    def save(self, **kwargs):
        super().save(**kwargs)
        Gig.objects.filter(pk=self.gig_id).update(seats=self.gig.tickets.count())
        Receipt.objects.create(gig_id=self.gig_id)


class Receipt(models.Model):
    gig = models.ForeignKey(Gig, models.CASCADE)
    text = models.TextField(null=True)


class Score(models.Model):
    """Has no code of its own."""

    count = models.IntegerField(default=0)
    day = models.DateField(null=True)
    span = models.DurationField(null=True)
    data = models.JSONField(null=True)
    changed_at = models.DateTimeField(auto_now=True)


class Tally(models.Model):
    count = models.IntegerField(default=0)
    # Saving a row that has one makes that file, and then waits to be killed.
    trap = models.CharField(max_length=200, blank=True)

    def save(self, **kwargs):
        super().save(**kwargs)
        if self.trap:
            Path(self.trap).touch()
            time.sleep(60)


class Venue(models.Model):
    """From Django 6.1, the database itself deletes its rooms and unlinks its posters."""


class Room(models.Model):
    venue = models.ForeignKey(Venue, getattr(models, "DB_CASCADE", models.CASCADE))


class Poster(models.Model):
    room = models.ForeignKey(Room, getattr(models, "DB_SET_NULL", models.SET_NULL), null=True)


class Voucher(models.Model):
    """Its key is text, which a new instance holds as a UUID. It is numbered by a second save."""

    id = models.CharField(primary_key=True, max_length=36, default=uuid.uuid4)
    holder = models.CharField(max_length=20)
    is_main = models.BooleanField(default=False)
    token = models.CharField(max_length=20, default="s3cret")
    trail = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint("holder", condition=models.Q(is_main=True), name="one_main")
        ]

    def save(self, **kwargs):
        if self._state.adding:
            super().save(**kwargs)
        self.trail.append(self.holder)
        super().save()


class Takings(models.Model):
    """A view, which a test creates."""

    score = models.OneToOneField(Score, models.DO_NOTHING, primary_key=True)

    class Meta:
        managed = False


class Stage(models.Model):
    code = models.CharField(max_length=10, unique=True)


class Light(models.Model):
    stage = models.ForeignKey(Stage, models.CASCADE, to_field="code")


class Genre(models.Model):
    """Works out its own key."""

    slug = models.SlugField(primary_key=True, editable=False)
    name = models.CharField(max_length=20)
    is_private = models.BooleanField(default=False)

    def save(self, **kwargs):
        self.slug = self.name.lower()
        super().save(**kwargs)


class Booking(models.Model):
    album = models.ForeignKey(Album, models.PROTECT, null=True, blank=True)
    made_at = models.DateTimeField(db_default=Now())
    seat = models.IntegerField(db_default=1)
    place = models.GeneratedField(
        expression=models.F("seat") + 1,
        output_field=models.IntegerField(),
        db_persist=True,
        unique=True,
    )


class Cable(models.Model):
    """As inspectdb gives a table, which a test creates."""

    stage = models.ForeignKey(Stage, models.DO_NOTHING)
    is_private = models.BooleanField(default=False)

    class Meta:
        managed = False
