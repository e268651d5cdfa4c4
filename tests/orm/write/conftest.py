import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.db import connection

from tests.orm.conftest import Caller
from tests.orm.write import models as s

ALL = ["create", "update", "delete"]


class Author(Caller):
    def send(self, *changes, **options):
        return self.call("change_records", changes=list(changes), **options)

    def change(self, *changes, **options):
        """Save the changes, confirming whatever is asked."""
        result = self.send(*changes, **options)
        for _ in range(2):
            if result.structured and "confirm" in result.data:
                result = self.send(*changes, **options, confirm=result.data["confirm"])
        assert not result.is_error, result.text
        assert "change" in result.data
        return result.data

    def refusal(self, *changes, **options):
        before, result = dump(), self.send(*changes, **options)
        if result.structured and "confirm" in result.data:
            result = self.send(*changes, **options, confirm=result.data["confirm"])
        assert result.is_error, result.text
        assert dump() == before
        return result.text

    def undo(self, data):
        return self.call("undo_change", change=data["change"])


def create(model, **values):
    return {"op": "create", "model": model, "values": values}


def update(model, which, **values):
    return delete(model, which) | {"op": "update", "values": values}


def delete(model, which):
    return {"op": "delete", "model": model, "filter" if isinstance(which, dict) else "pk": which}


def dump():
    """Every row of the project's tables, as the driver gives them."""
    tables = {}
    for app in "trade", "studio":
        for model in apps.get_app_config(app).get_models(include_auto_created=True):
            if not model._meta.managed:
                continue
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT * FROM {connection.ops.quote_name(model._meta.db_table)}")
                tables[model._meta.db_table] = sorted(map(repr, cursor.fetchall()))
    return tables


def declare(server, **gig):
    def public(model):
        return lambda request: model.objects.filter(is_private=False)

    everything = {"fields": "__all__", "operations": ALL}
    writable = ["path", "is_default"]
    server.model(s.Folder, **everything, writable_fields=writable, get_queryset=public(s.Folder))
    server.model(s.Album, **everything, writable_fields=["title"])
    server.model(s.Track, fields=["id", "album"], get_queryset=public(s.Track))
    writable = ["name", "poster", "details", "notes", "tickets"]
    server.model(s.Gig, **everything | {"writable_fields": writable} | gig)
    server.model(s.Ticket, **everything, writable_fields=["gig", "holder"])
    server.model(s.Voucher, **everything, writable_fields=["holder", "is_main"])


@pytest.fixture
def author(server, user, settings, tmp_path):
    """A client that cannot be asked, with every permission on models that a test then declares."""
    settings.MEDIA_ROOT = tmp_path
    if connection.vendor == "postgresql":  # Its sequences know nothing of the fixtures' keys.
        connection.cursor().execute(
            "SELECT setval(sequencename::text, 1000) FROM pg_sequences "
            "WHERE sequencename ~ '^(trade|studio)_' AND COALESCE(last_value, 0) < 1000"
        )
    permissions = Permission.objects.filter(content_type__app_label__in=["studio", "trade"])
    user.user_permissions.set(permissions)
    return Author(user, server=server)


@pytest.fixture
def studio(server, author):
    declare(server)
    return author


@pytest.fixture
def seller(trade, author):
    return author


@pytest.fixture
def deny(user):
    return lambda name: user.user_permissions.remove(*Permission.objects.filter(codename=name))


@pytest.fixture
def gig(db):
    """Has two tickets, and their receipts."""
    (gig,) = s.Gig.objects.bulk_create([s.Gig(id=101, name="Jam")])
    for pk, holder in (101, "Ann"), (102, "Bob"):
        s.Ticket.objects.create(id=pk, gig=gig, holder=holder)
    return gig
