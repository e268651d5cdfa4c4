import pytest
from django.db import connection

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
