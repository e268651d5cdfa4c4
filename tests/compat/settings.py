"""A project with every package of the compatibility table."""

from tests.settings import *  # noqa: F403
from tests.settings import MIDDLEWARE

INSTALLED_APPS = [
    "modeltranslation",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.postgres",
    "cachalot",
    "djmoney",
    "guardian",
    "mcp_app",
    "parler",
    "polymorphic",
    "rules",
    "safedelete",
    "simple_history",
    "taggit",
    "tests.compat.zoo",
]
AUTHENTICATION_BACKENDS = [
    "rules.permissions.ObjectPermissionBackend",
    "django.contrib.auth.backends.ModelBackend",
    "guardian.backends.ObjectPermissionBackend",
]
MIDDLEWARE = [
    *MIDDLEWARE,
    "django.middleware.locale.LocaleMiddleware",
    "tests.compat.zoo.models.first_site",
]
MIGRATION_MODULES = {app.rpartition(".")[2]: None for app in INSTALLED_APPS}
ROOT_URLCONF = "tests.compat.zoo.models"
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "German")]

ANONYMOUS_USER_NAME = None
CACHALOT_ONLY_CACHABLE_TABLES = ["zoo_cached"]
FIELD_ENCRYPTION_KEY = "A" * 43 + "="
HASHID_FIELD_SALT = SALT_KEY = "only-for-tests"
