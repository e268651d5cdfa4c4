"""Channels, two databases and no default one, ATOMIC_REQUESTS, and a language in each URL."""

from tests.hosts.settings.stock import *  # noqa: F403
from tests.hosts.settings.stock import INSTALLED_APPS, MIDDLEWARE, database

INSTALLED_APPS = ["daphne", *INSTALLED_APPS]
LANGUAGE_CODE = "en"
ASGI_APPLICATION = "tests.hosts.firm.asgi.application"
MIDDLEWARE = [*MIDDLEWARE[:2], "django.middleware.locale.LocaleMiddleware", *MIDDLEWARE[2:]]
DATABASES = {"default": {}} | {
    alias: database(alias, ATOMIC_REQUESTS=True, TEST={"DEPENDENCIES": []})
    for alias in ("accounts", "books")
}
DATABASE_ROUTERS = ["tests.hosts.firm.routers.Split"]
