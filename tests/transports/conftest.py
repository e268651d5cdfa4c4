import os
import secrets
from functools import cache

import pytest

from tests.live import Project
from tests.transports.wire import STATELESS, Wire

SETTINGS = {
    "KEEP_ALIVE": 0.15,
    "RATE_LIMIT": None,
    "SIGN_IN_RATE_LIMIT": None,
    "MAX_BODY_BYTES": 200_000,
    "ALLOWED_ORIGINS": ["https://chat.example.com"],
}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with Project(
        folder,
        apps=["tests.transports.desk"],
        settings={"MCP": SETTINGS},
        database_url=os.environ.get("TEST_DATABASE_URL"),
    ) as project:
        yield project


@pytest.fixture(scope="session")
def worker(project):
    """Each kind of server is one worker of the same project, started when it is first needed."""
    return cache(project.serve)


@pytest.fixture
def connect(project, worker):
    def connect(kind="serve", revision=STATELESS, user="root"):
        wire = Wire(worker(kind).url, project.token(user), revision)
        return wire if revision == STATELESS else wire.initialize()

    return connect


@pytest.fixture
def group():
    """A name for a row that no other test writes."""
    return secrets.token_hex(6)
