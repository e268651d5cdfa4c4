"""Writes that a call makes outside its transaction, which its change must own up to."""

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, transaction

from mcp_app.core import calls
from mcp_app.core.changes import observer as observing
from mcp_app.core.context import current_call
from mcp_app.models import AuditEntry, Change
from mcp_app.testing import Client
from tests.orm.trade.models import Tag

pytestmark = pytest.mark.django_db(transaction=True)


def change_of(tool, server, user):
    server.tool(tool)
    assert not Client(user, server=server).call(tool.__name__).is_error
    return Change.objects.get(pk=AuditEntry.objects.get(component__endswith=tool.__name__).change)


def test_writes_outside_the_transaction_are_owned_up_to(server, user):
    def after_commit() -> None:
        Tag.objects.create(name="now")
        transaction.on_commit(lambda: Tag.objects.create(name="later"))

    change = change_of(after_commit, server, user)
    assert change.counts == {"create": {"trade.tag": 2}}
    assert (change.incomplete, change.irreversible) == (observing.AFTERWARDS, "")

    def write():
        Tag.objects.create(name="elsewhere")
        connection.close()

    async def on_a_thread() -> None:
        await sync_to_async(write, thread_sensitive=False)()

    change = change_of(on_a_thread, server, user)
    assert change.counts == {"create": {"trade.tag": 1}}
    assert change.incomplete == change.irreversible == observing.ELSEWHERE

    def with_a_task() -> None:
        tag = Tag.objects.create(name="sent")
        calls.commit_early(current_call.get())  # As when it sends a Celery task,
        worker = connection.connection.cursor()  # whose worker then changes the row.
        worker.execute(f"UPDATE trade_tag SET name = 'done' WHERE id = {tag.pk}")

    assert change_of(with_a_task, server, user).irreversible == observing.INTERLEAVED
