"""What a host meets on the way in, and what must stay as it was."""

import datetime
import types

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.core import checks
from django.http import HttpResponse
from django.urls import include, path, re_path
from pydantic import AwareDatetime

from tests.hosts.hosting import Host

OURS = path("", include("mcp_app.urls"))
CATCH_ALL = re_path("", HttpResponse)


def findings():
    return [message.id for message in checks.run_checks(tags=["mcp"])]


def test_the_hosts_own_tests_pass(tmp_path):
    Host(tmp_path, "split").run("test")


def test_before_migrate_the_host_works_and_is_told_what_to_run(tmp_path):
    Host(tmp_path, "split").run("forget_to_migrate")


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([OURS, CATCH_ALL], []),
        ([CATCH_ALL], []),
        ([CATCH_ALL, OURS], ["mcp_app.W004"]),
        (i18n_patterns(OURS), ["mcp_app.W004"]),
        ([path("api/", include([OURS]))], ["mcp_app.W004"]),
    ],
)
def test_urls_that_clients_cannot_reach_are_reported(settings, patterns, expected):
    settings.ROOT_URLCONF = tuple(patterns)
    assert findings() == expected


@pytest.mark.parametrize(
    ("apps", "expected"), [({"auth"}, ["mcp_app.E008"]), ({"auth", "mcp_app"}, [])]
)
def test_a_router_that_parts_tokens_from_users_is_reported(settings, apps, expected):
    def db_for_write(model, **hints):
        return "other" if model._meta.app_label in apps else None

    settings.DATABASE_ROUTERS = [types.SimpleNamespace(db_for_write=db_for_write)]
    assert findings() == expected


def test_without_time_zones_a_tool_gets_an_offset_only_if_it_asks(settings, server, mcp_client):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"

    @server.tool
    def echo(local: datetime.datetime, aware: AwareDatetime) -> list[datetime.datetime]:
        return [local, aware]

    moment = "2026-03-01T00:00:00Z"
    assert mcp_client.call("echo", local=moment, aware=moment).data["result"] == [
        "2026-03-01T09:00:00",
        moment,
    ]
    # The TypeScript client drops a result whose "date-time" has no offset.
    assert mcp_client.tools()["echo"]["outputSchema"]["properties"]["result"]["items"] == {
        "type": "string"
    }


@pytest.mark.parametrize(
    ("apps", "expected"),
    [({"auth"}, ["mcp_app.E008"]), ({"auth", "mcp_app"}, []), (set(), [])],
)
def test_a_tenants_database_with_users_needs_our_tables_too(settings, apps, expected):
    def allow_migrate(db, app_label, **hints):
        return db == "default" or app_label in apps

    settings.DATABASE_ROUTERS = [types.SimpleNamespace(allow_migrate=allow_migrate)]
    assert findings() == expected
