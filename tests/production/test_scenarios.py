"""Shortened runs of the scripts. Each asserts as it goes."""

import pytest

from tests.production import endurance, idle_streams, outages

pytestmark = [pytest.mark.services, pytest.mark.timeout(400)]


@pytest.mark.parametrize("layer", ["pubsub", "core"])
def test_nothing_is_lost_or_doubled_while_each_part_is_killed(layer):
    outages.run(layer, seconds=0)


def test_idle_streams_are_cheap_and_all_hear_a_switch():
    idle_streams.run(streams=1000, users=500, server="uvicorn", idle=0.5)


def test_memory_and_connections_stay_flat():
    endurance.run(calls=10_000, server="uvicorn")
