"""The split host with a Celery app of its own, and no time zones."""

from tests.hosts.firm.celery import app  # noqa: F401
from tests.hosts.settings.split import *  # noqa: F403

USE_TZ = False
