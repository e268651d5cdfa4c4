"""The firm's own tests, for manage.py test. All but the last were written before it had MCP."""

import time

from django.contrib.auth.models import Permission
from django.test import TestCase, TransactionTestCase
from django.urls import reverse
from django.utils import timezone

from mcp_app.models import Token
from mcp_app.testing import Client
from tests.hosts.firm.models import Invoice, Member


def issue(owner="0" * 32):
    return Invoice.objects.create(owner=owner, amount=1, issued_at=timezone.now())


class Counting:
    def test_no_query_is_added(self):
        time.sleep(0.3)  # Longer than anything of ours is cached.
        with self.assertNoLogs(), self.assertNumQueries(1, using="books"):
            issue()
        time.sleep(0.3)
        with self.assertNoLogs(), self.assertNumQueries(0, using="accounts"):
            issue()


class InATransaction(Counting, TestCase):
    databases = {"accounts", "books"}

    def test_no_callback_is_added(self):
        with self.captureOnCommitCallbacks(using="books") as callbacks:
            issue().delete()
        self.assertEqual(callbacks, [])

    def test_whoever_may_delete_members_deletes_one_with_a_token(self):
        manager = Member.objects.create(email="manager@example.com", is_staff=True)
        manager.user_permissions.add(Permission.objects.get(codename="delete_member"))
        leaver = Member.objects.create(email="leaver@example.com")
        Token.objects.issue(leaver)
        self.client.force_login(manager)
        url = reverse("admin:firm_member_delete", args=[leaver.pk])
        self.assertEqual(self.client.post(url, {"post": "yes"}).status_code, 302)
        self.assertFalse(Token.objects.exists())


class WithOneDatabase(TestCase):
    databases = {"books"}

    def test_the_other_is_left_alone(self):
        time.sleep(0.3)
        with self.assertNoLogs():
            issue().delete()


class Committing(Counting, TransactionTestCase):
    databases = {"accounts", "books"}

    def test_with_our_client(self):
        owner = Member.objects.create(email="owner@example.com", is_superuser=True)
        result = Client(owner).call("close_books", invoice=issue(owner.pk).pk)
        self.assertEqual(result.data["result"][2], "2.00")
