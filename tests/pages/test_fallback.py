"""The user's page in a project that calls ``with_mcp()`` and has not included our URLs."""

import asyncio

import httpx
import pytest
from django.contrib import admin
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.urls import path

from mcp_app import asgi, wsgi
from mcp_app.pages import fallback
from mcp_app.runtime import mode
from tests.auth.flows import BROWSER

urlpatterns = [path("admin/", admin.site.urls)]
pytestmark = [pytest.mark.urls(__name__), pytest.mark.django_db(transaction=True)]
OPTIONS = {"base_url": "http://localhost", "headers": BROWSER, "follow_redirects": True}


@pytest.fixture(autouse=True)
def afresh():
    for cached in (fallback.handler, fallback.urlconf):
        cached.cache_clear()
    yield
    for cached in (fallback.handler, fallback.urlconf):
        cached.cache_clear()
    mode.end()


def get_by_wsgi(url, cookies):
    transport = httpx.WSGITransport(wsgi.with_mcp(WSGIHandler()))
    return httpx.Client(transport=transport, cookies=cookies, **OPTIONS).get(url)


def get_by_asgi(url, cookies):
    transport = httpx.ASGITransport(asgi.with_mcp(ASGIHandler()))
    return asyncio.run(httpx.AsyncClient(transport=transport, cookies=cookies, **OPTIONS).get(url))


@pytest.mark.parametrize("get", [get_by_wsgi, get_by_asgi])
def test_a_browser_logs_in_and_finds_it(client, user, get):
    assert get("/mcp", {}).url.raw_path == b"/admin/login/?next=/mcp/account/"
    client.force_login(user)
    assert "clerk" in get("/mcp", {"sessionid": client.cookies["sessionid"].value}).text
