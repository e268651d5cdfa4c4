"""A benchmark that would time wrong answers proves nothing."""

import json

import pytest

from benchmarks import comparisons, load
from benchmarks.host import sample
from benchmarks.servers import BARE, Server
from benchmarks.wire import Connection, WrongAnswer


def result_with(rows):
    text = json.dumps({"rows": rows}, default=str)
    return {"content": [{"text": text}], "structuredContent": json.loads(text)}


def test_rows_that_are_missing_or_changed_are_refused():
    check = comparisons.querying([1, 2]).check
    first, second = sample.order(1), sample.order(2)

    check(result_with([first, second]), [])
    for wrong in ([first], [second, first], [first, {**second, "total": "2.75"}]):
        with pytest.raises(WrongAnswer):
            check(result_with(wrong), [])


@pytest.mark.services
def test_wrong_replies_under_load_are_noticed():
    server = Server(BARE, {})
    try:
        server.wait_until_ready()
        request = Connection(server.url).encode("tools/call", {"arguments": {"a": 2, "b": 3}})

        assert load.run(server, *request, marker='"sum":5', size=0, seconds=1).rate > 0
        with pytest.raises(WrongAnswer, match="timed requests failed"):
            load.run(server, *request, marker='"sum":6', size=0, seconds=1)
        with pytest.raises(WrongAnswer, match="not 5000 each"):
            load.run(server, *request, marker="", size=5000, seconds=1)
    finally:
        server.stop()
