"""What others commit while a write runs, also where its transaction reads a snapshot."""

import pytest
from django.db import connection

from mcp_app.core.switches import set_switches
from mcp_app.models import Token
from mcp_app.orm.write import batches, finding
from tests.core.test_guards import WITHDRAWALS, as_an_operator
from tests.orm.write import models as s
from tests.orm.write.conftest import ALL, Author, create, update

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor == "sqlite", reason="It has one writer at a time."),
]

STOPS = WITHDRAWALS | {
    "switched off": lambda: set_switches("test", ["operation:studio.tally.update"], enabled=False)
}


@pytest.fixture
def clerk(server, author, user, monkeypatch):
    level = 3 if connection.vendor == "postgresql" else "repeatable read"
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "isolation_level", level)
    connection.close()
    server.model(s.Tally, fields="__all__", operations=ALL, writable_fields=["count"])
    s.Tally.objects.create(pk=101)
    yield Author(token=Token.objects.issue(user)[1], server=server)
    connection.close()


@pytest.fixture
def meanwhile(monkeypatch):
    """Have work committed once, just before a step of the call, which has its snapshot by then."""

    def meanwhile(owner, name, work):
        def step(*args):
            monkeypatch.setattr(owner, name, usual)
            s.Tally.objects.count()
            as_an_operator(work)
            return usual(*args)

        usual = getattr(owner, name)
        monkeypatch.setattr(owner, name, step)

    return meanwhile


@pytest.mark.parametrize("cause", STOPS)
def test_a_withdrawal_is_seen(clerk, meanwhile, cause):
    meanwhile(finding, "lock", STOPS[cause])
    assert cause in clerk.send(update("tally", 101, count=1)).text
    assert s.Tally.objects.get().count == 0


def test_no_update_is_lost(clerk, meanwhile):
    meanwhile(finding, "lock", lambda: s.Tally.objects.update(count=5))
    change = update("tally", 101, count=1) | {"expect": {"count": 0}}
    assert "Try again" in clerk.send(change).text
    assert s.Tally.objects.get().count == 5


def test_a_constraint_that_fails_only_at_the_commit_is_explained(server, author):
    server.model(s.Stage, fields="__all__", operations=ALL, writable_fields=["code"])
    s.Light.objects.create(stage=s.Stage.objects.create(pk=101, code="old"))
    assert "other records depend on" in author.refusal(update("stage", 101, code="new"))


def test_a_key_that_was_used_meanwhile_gives_its_result(clerk, meanwhile):
    def send():
        results.append(clerk.send(create("tally", count=7), key="k").data)

    results = []
    meanwhile(batches.ChangeBatch, "claim_key", send)
    send()
    assert results[0] == results[1]
    assert s.Tally.objects.filter(count=7).count() == 1
