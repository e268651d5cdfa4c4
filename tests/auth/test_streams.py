"""One round of checks finds a lost credential, however many streams are ahead of it."""

from contextlib import ExitStack
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from mcp_app.auth import Caller
from mcp_app.auth.drf import DRFAuthenticator
from mcp_app.auth.streams import OPAQUE_PER_ROUND, check_streams, guarding, monitors
from mcp_app.runtime.request import MCPRequest


@pytest.fixture
def open_last(user):
    def open_stream(caller):
        stream = Mock(request=Mock(caller=caller), subscriptions=[])
        streams.enter_context(guarding(stream))
        return stream

    with ExitStack() as streams:
        for _ in range(3 * OPAQUE_PER_ROUND):
            open_stream(Caller(user=user))
        yield open_stream
    monitors.clear()


def is_woken(stream):
    check_streams()
    return stream.post.called


def test_a_stream_is_woken_when_its_credential_expires(open_last, user):
    caller = Caller(user=user, expires_at=timezone.now() + timedelta(hours=1))
    stream = open_last(caller)
    assert not is_woken(stream)
    caller.expires_at = timezone.now()
    assert is_woken(stream)


def test_a_stream_is_woken_when_the_row_of_its_drf_token_is_deleted(open_last, user):
    row = Group.objects.create(name="Stands for a token")
    authenticator = DRFAuthenticator(Mock(authenticate=lambda request: (user, row)))
    stream = open_last(authenticator(MCPRequest.local("/mcp")))
    assert not is_woken(stream)
    Group.objects.all().delete()
    assert is_woken(stream)
