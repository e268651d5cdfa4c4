"""An API under a prefix: no admin, sessions, templates, middleware, groups or time zones."""

from tests.hosts.settings.stock import *  # noqa: F403

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "tests.hosts.firm",
    "mcp_app",
]
MCP = {}
MIDDLEWARE = TEMPLATES = []
USERS_HAVE_GROUPS = USE_TZ = False
FORCE_SCRIPT_NAME = "/firm"
