"""What the firm does with manage.py, several commands to a process."""

import io
import shutil
from datetime import datetime

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connections, router, transaction
from django.test import SimpleTestCase
from django.utils import timezone

from mcp_app import ProtocolError
from mcp_app.models import AuditEntry, Job, Session, Token
from mcp_app.testing import Client
from tests.hosts.firm.models import Invoice, Member


def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


def primaries():
    return sorted({router.db_for_write(Member), router.db_for_write(Invoice)})


def install():
    manage("makemigrations", "firm")
    for alias in primaries():
        manage("migrate", "--database", alias)
    owner = Member(email="owner@example.com", is_staff=True)
    owner.is_superuser = True
    owner.set_password("owner")
    owner.save()
    other = Member.objects.create(email="other@example.com")
    # In UTC this is still February.
    moment = datetime(2026, 3, 1, 2, 30)
    moment = timezone.make_aware(moment) if settings.USE_TZ else moment
    for member in (owner, owner, owner, owner, other):
        Invoice.objects.create(owner=member.pk, amount=10, issued_at=moment)
    if "replica" in connections:
        shutil.copy(settings.DATABASES["default"]["NAME"], settings.DATABASES["replica"]["NAME"])
    print(manage("mcp", "token", "Owner@example.com"))


def test():
    manage("makemigrations", "firm")
    manage("test", "tests.hosts.firm.suite")


def forget_to_migrate():
    case = SimpleTestCase()
    manage("makemigrations", "firm")
    manage("migrate", "firm", "--database", "accounts")
    manage("migrate", "firm", "--database", "books")
    owner = Member.objects.create(email="owner@example.com")
    with case.assertNoLogs(), transaction.atomic("accounts"):
        Invoice.objects.create(owner=owner.pk, amount=1, issued_at=timezone.now()).delete()
    for command in (["token", owner.email], ["list"], ["disable", "waive"]):
        with case.assertRaisesMessage(CommandError, "manage.py migrate --database accounts"):
            manage("mcp", *command)
    with case.assertLogs("mcp_app") as logs, case.assertRaises(ProtocolError):
        Client(token="mcp_unknown").tools()
    assert "migrations" in logs.output[0]


def keep_house(folder):
    """Run after a day's work, so that each of our tables has rows."""
    home = ["--database", router.db_for_write(Token)]
    manage("makemigrations", "--check")
    for command in (
        ["doctor"],
        ["list"],
        ["exposure"],
        ["exposure", "--user", "owner@example.com"],
    ):
        manage("mcp", *command)

    def rows():
        return [list(model.objects.order_by("pk").values()) for model in models]

    models = Token, Job, Session, AuditEntry
    Session.objects.create(capabilities={"roots": {}})
    before = rows()
    assert all(before)
    for form in ("json", "jsonl", "xml"):
        path = f"{folder}/dump.{form}"
        manage("dumpdata", "mcp_app", *home, "--natural-foreign", "--format", form, "-o", path)
        for model in models:
            model.objects.all().delete()
        manage("loaddata", path, *home)
        assert timeless(rows()) == timeless(before), form

    Member.objects.using(home[1]).get(email="owner@example.com").delete()
    assert not Token.objects.exists()
    assert AuditEntry.objects.filter(username="owner@example.com").exists()


def timeless(tables):
    """Django's JSON keeps only milliseconds."""
    rows = [row for table in tables for row in table]
    return [{name: value for name, value in row.items() if name[-3:] != "_at"} for row in rows]
