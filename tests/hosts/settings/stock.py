"""What startproject writes, with a user model that has a UUID key and no username."""

import json
import os

import environ

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS


def database(alias, **options):
    config = environ.Env.db_url_config(os.environ["HOST_DATABASE_URL"].format(alias))
    if "sqlite" in config["ENGINE"]:
        config["OPTIONS"] = {"init_command": "PRAGMA synchronous=OFF"}  # Only to save time.
    return config | options


INSTALLED_APPS = [app for app in INSTALLED_APPS if app.startswith("django.")]
INSTALLED_APPS += ["tests.hosts.firm", "mcp_app", "oauth2_provider"]
MIGRATION_MODULES = {"firm": "firm_migrations"}
AUTH_USER_MODEL = "firm.Member"
USERS_HAVE_GROUPS = True
DATABASES = {"default": database("default")}
ROOT_URLCONF = "tests.hosts.firm.urls"
TIME_ZONE = "Asia/Tokyo"
MCP = {"OAUTH": True}
LOGIN_URL = "admin:login"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
}
globals().update(json.loads(os.environ["LIVE_SETTINGS"]))
