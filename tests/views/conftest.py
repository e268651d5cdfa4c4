from datetime import UTC, date, datetime
from types import ModuleType

import pytest
from django.core.cache import cache

from mcp_app import Server
from mcp_app.testing import Client
from tests.views.depot.models import Carrier, Parcel


class Offered:
    """One view, declared on a server of its own. Calling it calls the tool."""

    def __init__(self, user, target, headers=None, view_headers=None, **options):
        options |= {"headers": view_headers} if view_headers else {}
        self.server = Server("views")
        self.server.view(target, name="tool", **options)
        self.client = Client(user, server=self.server, headers=headers)

    def __call__(self, **arguments):
        return self.client.call("tool", arguments)

    @property
    def listed(self):
        return self.client.tools().get("tool")

    @property
    def properties(self):
        return self.listed["inputSchema"]["properties"]

    @property
    def required(self):
        return self.listed["inputSchema"].get("required", [])


@pytest.fixture(autouse=True)
def depot(settings):
    settings.ROOT_URLCONF = "tests.views.depot.urls"
    settings.STORAGES = settings.STORAGES | {
        "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"}
    }
    cache.clear()


@pytest.fixture
def offer(user):
    def offer(target, user=user, **options):
        return Offered(user, target, **options)

    return offer


@pytest.fixture
def mount(settings):
    """Replace the URLconf with these patterns."""

    def mount(*patterns):
        module = ModuleType("mounted_urls")
        module.urlpatterns = list(patterns)
        settings.ROOT_URLCONF = module

    return mount


@pytest.fixture
def parcel(db):
    carrier = Carrier.objects.create(name="Northern Freight")
    parcel = Parcel.objects.create(
        code="p-1",
        note=" Keep dry\n",
        size=Parcel.Size.LARGE,
        weight="2.50",
        due=date(2026, 3, 4),
        booked_at=datetime(2026, 1, 2, 3, 4, 5, 678, tzinfo=UTC),
        carrier=carrier,
        extra={"dock": 4},
        label="labels/p-1.txt",
    )
    parcel.backups.add(carrier)
    return parcel


@pytest.fixture
def kept(parcel):
    """Return the fields that differ from how they began."""
    rows = Parcel.objects.filter(pk=parcel.pk).values()
    before = rows.get()
    return lambda: {k: v for k, v in rows.get().items() if before[k] != v}
