from types import SimpleNamespace

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from mcp_app import asgi, wsgi
from mcp_app.exceptions import Refusal
from mcp_app.models import Token
from mcp_app.runtime import host, mode, tenants
from mcp_app.runtime.request import MCPRequest
from tests.settings import MIDDLEWARE


def repointing(get_response):
    def middleware(request):
        usual = connection.settings_dict["NAME"]
        connection.settings_dict["NAME"] = "east"
        try:
            return get_response(request)
        finally:
            connection.settings_dict["NAME"] = usual

    return middleware


@pytest.mark.not_serving
def test_an_alias_that_middleware_points_elsewhere_is_refused(db, settings, caplog):
    settings.MIDDLEWARE = [*MIDDLEWARE, f"{__name__}.repointing"]
    request = MCPRequest.local("/mcp")
    mode.begin()
    with pytest.raises(Refusal):
        host.run(request, lambda: None, lambda: pytest.fail("It ran."))
    assert "Give each its own alias" in caplog.text


def test_a_project_with_only_djangos_own_parts_is_never_asked(db, django_assert_num_queries):
    with django_assert_num_queries(0):
        assert tenants.current() is tenants.NONE
    assert "tenant" not in str(Token.objects.values("pk").query)


def route_elsewhere(settings, *labels):
    def db_for_write(model, **hints):
        return "other" if model._meta.app_label in labels else None

    settings.DATABASE_ROUTERS = [SimpleNamespace(db_for_write=db_for_write)]


@pytest.mark.parametrize("with_mcp", [asgi.with_mcp, wsgi.with_mcp])
def test_a_server_does_not_start_with_users_and_tokens_apart(settings, with_mcp):
    route_elsewhere(settings, "auth")
    with pytest.raises(ImproperlyConfigured, match="Have your router"):
        with_mcp(None)
    settings.SILENCED_SYSTEM_CHECKS = ["mcp_app.E008"]
    assert with_mcp(None)


def test_the_toolkits_tables_must_be_with_the_users_if_it_is_used(settings):
    route_elsewhere(settings, "oauth2_provider")
    assert wsgi.with_mcp(None)
    settings.MCP = {"OAUTH": True}
    with pytest.raises(ImproperlyConfigured, match="oauth2_provider"):
        wsgi.with_mcp(None)


@pytest.mark.not_serving
def test_without_with_mcp_each_request_is_refused(settings):
    route_elsewhere(settings, "auth")
    mode.begin()
    with pytest.raises(ImproperlyConfigured, match="Have your router"):
        tenants.current()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only it has a search path.")
def test_a_path_is_set_and_put_back_in_its_statements_own_transaction(transactional_db):
    """Between two transactions, a pooler such as PgBouncer may give the session to another."""
    ask = "SELECT current_setting('search_path'), now() < statement_timestamp()"
    with connection.cursor() as cursor:
        with tenants.Tenant(name="east", paths=(("default", "east"),)).enter():
            assert cursor.execute(ask).fetchone() == ("east", True)
        assert cursor.execute(ask).fetchone()[0] != "east"
