import pytest

from tests.services import Redis


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis
