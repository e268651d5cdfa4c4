import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.db import transaction

from mcp_app.runtime import mode


@pytest.mark.not_serving
def test_djangos_own_handler_serves_even_inside_a_transaction(rf, transactional_db):
    assert not mode.is_serving()
    WSGIHandler()(rf.get("/", HTTP_HOST="localhost").environ, lambda *arguments: None)
    with transaction.atomic():
        assert mode.is_serving()


@pytest.mark.not_serving
def test_a_test_client_never_serves(client, mcp_client, server):
    @server.tool
    def serves() -> bool:
        return mode.is_serving()

    mode.begin()  # As after a live server's test.
    assert mcp_client.call("serves").text == "false"
    client.get("/", HTTP_HOST="localhost")
    assert not mode.is_serving()
