"""Reads go to a replica that never catches up. It has an admin, and no groups or time zones."""

from tests.hosts.settings.stock import *  # noqa: F403
from tests.hosts.settings.stock import database

DATABASES = {
    "default": database("default", ATOMIC_REQUESTS=True),
    "replica": database("replica", TEST={"MIRROR": "default"}),
}
DATABASE_ROUTERS = ["tests.hosts.firm.routers.Replica"]
USERS_HAVE_GROUPS = USE_TZ = False
