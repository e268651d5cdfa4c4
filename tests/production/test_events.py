import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from mcp_app.core import retention
from mcp_app.events import hubs
from mcp_app.events.cursors import Cursor
from mcp_app.events.hubs import Hub
from mcp_app.events.layer import Doorbell
from mcp_app.inputs import codec
from mcp_app.models import Event
from mcp_app.runtime import mode, scheduler
from tests.production.deployment import LAYERS


@pytest.fixture
def make_hub(db, monkeypatch):
    """Each hub stands for a process."""
    monkeypatch.setattr(scheduler, "batches", [])

    def make_hub():
        hub = Hub()
        hub.heard = []
        hub.subscribe("news", hub.heard.append)
        hub.poll()
        return hub

    return make_hub


def commit(*ids):
    topic = codec.digest("news")
    Event.objects.bulk_create(Event(pk=pk, topic=topic, payload=str(pk)) for pk in ids)


def test_every_process_hears_a_broadcast_once(make_hub):
    hubs = make_hub(), make_hub()
    hubs[0].broadcast("news", {"n": 1})
    hubs[0].broadcast("other news")
    for hub in hubs * 2:
        hub.poll()
    assert [hub.heard for hub in hubs] == [[{"n": 1}]] * 2


def test_a_large_batch_that_commits_late_is_still_heard(make_hub):
    hub = make_hub()
    commit(1001)
    hub.poll()
    commit(*range(1, 1001))
    hub.poll()
    hub.poll()
    assert hub.heard == [1001, *range(1, 1001)]


@given(st.permutations(range(1, 30)), st.integers(1, 5))
def test_a_cursor_waits_for_just_the_ids_that_it_has_not_seen(order, at_once):
    cursor = Cursor(0)
    for start in range(0, len(order), at_once):
        cursor.advance(sorted(order[start : start + at_once]))
        awaited = [pk for gap in cursor.gaps for pk in range(gap.first, gap.last + 1)]
        assert awaited == sorted(pk for pk in order[start + at_once :] if pk < cursor.last)


def test_events_are_heard_after_the_database_was_restored(make_hub, monkeypatch):
    commit(1, 500)
    Event.objects.update(created_at=timezone.now() - timedelta(minutes=1))
    hub = make_hub()
    Event.objects.filter(pk=500).delete()
    monkeypatch.setattr(hubs, "REWIND_INTERVAL", 0)
    hub.poll()
    commit(2)
    hub.poll()
    assert hub.heard == [2]


def test_a_subscriber_that_raises_harms_no_other(make_hub):
    hub = make_hub()
    hub.subscribe("news", lambda event: 1 / 0)
    commit(1)
    hub.poll()
    hub.poll()
    assert hub.heard == [1]


def test_only_a_poll_with_subscribers_reads(make_hub, django_assert_num_queries):
    hub = make_hub()
    with django_assert_num_queries(0):
        hub.unsubscribe("news", hub.heard.append)
        assert hub.poll() is None
        hub.subscribe("news", hub.heard.append, brief=True)
    commit(1)
    assert hub.poll() == hubs.POLL_INTERVAL
    assert hub.heard == [1]


def test_old_events_are_deleted_in_chunks_and_new_ones_kept(db):
    old = timezone.now() - timedelta(hours=1)
    Event.objects.bulk_create(Event(created_at=old) for _ in range(retention.CHUNK + 1))
    new = Event.objects.create()
    retention.prune()
    assert Event.objects.count() == 2
    retention.prune()
    assert list(Event.objects.all()) == [new]


@pytest.mark.services
@pytest.mark.parametrize("layer", LAYERS.values())
def test_the_doorbell_rings_through_redis_and_again_after_its_restart(layer, redis, settings):
    settings.CHANNEL_LAYERS = {"default": {"BACKEND": layer, "CONFIG": {"hosts": [redis.url]}}}
    rung = threading.Event()
    speaker, listener = Doorbell(lambda: None), Doorbell(rung.set)

    def is_heard():
        rung.clear()
        return any(speaker.ring() or rung.wait(0.1) for _ in range(200))

    with mode.use(mode.Mode.SERVING):
        listener.connect()
        try:
            assert is_heard()
            redis.kill()
            speaker.ring()
            redis.start()
            assert is_heard()
        finally:
            speaker.stop()
            listener.stop()
    for thread in threading.enumerate():
        if thread.name == "mcp_app.doorbell":
            thread.join(10)
            assert not thread.is_alive()
