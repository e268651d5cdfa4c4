import signal
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_app.auth import counters, limits
from mcp_app.auth.limits import Limiter, address_of, find_client, read_rate


def admitted(limiters, tries, rate, key="clerk"):
    return sum(not limiters[n % len(limiters)].hit(key, rate)[0] for n in range(tries))


@pytest.mark.parametrize("rate", ["5/minute", "5/m", " 5 per Minute ", "5 / mins"])
def test_rates_are_read_as_people_write_them(rate):
    assert read_rate(rate) == (5, 60)


@pytest.mark.parametrize("count", [1, 7, 250, 601])
def test_exactly_the_limit_gets_through_from_many_threads(count):
    limiter = Limiter("test")
    with ThreadPoolExecutor(8) as threads:
        tries = threads.map(lambda _: admitted([limiter], 100, f"{count}/hour"), range(8))
    assert sum(tries) == count


def test_a_limit_lifts_when_it_said_it_would(monkeypatch):
    limiter, now = Limiter("test"), time.monotonic()
    assert admitted([limiter], 3, "2/minute") == 2
    assert limiter.hit("clerk", "2/minute") == (2, 60)
    monkeypatch.setattr(limits, "monotonic", lambda: now + 61)
    assert admitted([limiter], 3, "2/minute") == 2


def test_a_flood_of_addresses_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEYS", 100)
    limiter = Limiter("test")
    for number in range(1000):
        limiter.hit(str(number), "1/day")
    assert len(limiter.windows) <= 100


@pytest.mark.parametrize(
    ("proxies", "peer", "forwarded", "client"),
    [
        ([], "10.0.0.1", "192.0.2.1", "10.0.0.1"),
        (["10.0.0.1"], "10.0.0.1", "198.51.100.9, 192.0.2.1", "192.0.2.1"),
        (["10.0.0.0/8"], "10.0.0.1", "192.0.2.1,10.2.2.2", "192.0.2.1"),
        (["10.0.0.1"], "198.51.100.9", "192.0.2.1", "198.51.100.9"),
        (["10.0.0.1"], "::ffff:10.0.0.1", "192.0.2.1:4711", "192.0.2.1"),
        (["10.0.0.1"], "10.0.0.1", "192.0.2.1, unknown", "10.0.0.1"),
        (["10.0.0.1"], "10.0.0.1", "", "10.0.0.1"),
        (["127.0.0.1"], "", "[2001:DB8::7]:443", "2001:db8::/64"),
    ],
)
def test_only_a_trusted_proxy_can_name_the_client(configure, rf, proxies, peer, forwarded, client):
    configure(TRUSTED_PROXIES=proxies)
    assert address_of(rf.get("/", REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=forwarded)) == client


@given(st.text(), st.text("0123456789abcdef.:[], %"))
def test_any_forwarded_header_gives_an_address(text, near_miss):
    for forwarded in (text, near_miss):
        assert ip_network(find_client("10.0.0.1", forwarded, ("10.0.0.1",)))
        assert find_client("10.0.0.1", f"{forwarded}, 192.0.2.1", ("10.0.0.1",)) == "192.0.2.1"


def layer(host):
    backend = "channels_redis.core.RedisChannelLayer"
    return {"default": {"BACKEND": backend, "CONFIG": {"hosts": [host]}}}


def cache(url):
    return {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url}}


@pytest.mark.services
@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("CHANNEL_LAYERS", lambda redis: layer(redis.url)),
        ("CHANNEL_LAYERS", lambda redis: layer(("127.0.0.1", redis.port))),
        ("CHANNEL_LAYERS", lambda redis: layer({"address": redis.url, "socket_timeout": 20})),
        ("CACHES", lambda redis: cache([redis.url])),
        ("CELERY_BROKER_URL", lambda redis: redis.url),
    ],
)
def test_processes_count_together_in_whichever_redis_there_is(redis, settings, setting, value):
    setattr(settings, setting, value(redis))
    processes = [Limiter("test") for _ in range(3)]
    assert admitted(processes, 30, "10/minute") == 10
    assert admitted(processes, 3000, "601/minute", "busy") == 601
    assert admitted(processes, 1, "10/minute", "another") == 1
    assert admitted([Limiter("another")], 1, "10/minute") == 1


@pytest.mark.services
@pytest.mark.parametrize("fault", ["is dead", "hangs"])
def test_each_process_counts_alone_while_redis(fault, redis, settings, monkeypatch, caplog):
    settings.CELERY_BROKER_URL = redis.url
    monkeypatch.setattr(counters, "RETRY", 0.5)
    processes = [Limiter("test"), Limiter("test")]
    assert admitted(processes, 4, "10/minute") == 4
    redis.process.send_signal(signal.SIGKILL if fault == "is dead" else signal.SIGSTOP)
    assert admitted(processes, 100, "10/minute") == 16
    redis.kill()
    redis.start()
    time.sleep(0.5)
    assert admitted(processes, 100, "10/minute", "later") == 10
    assert [record.name for record in caplog.records] == ["mcp_app.limits"] * 2
