"""Compare a project's views as tools and in a browser: python -m tests.views.differential NAME."""

import logging
import sys
import warnings
from importlib import import_module

import django
from django.conf import settings
from django.core.management import call_command
from django.test.utils import setup_test_environment

from tests import settings as shared

project = import_module(f"tests.views.differential.projects.{sys.argv[1]}")
apps = [app for app in shared.INSTALLED_APPS if app.startswith(("django.", "mcp_app"))]
values = {name: getattr(shared, name) for name in dir(shared) if name.isupper()} | {
    "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    "MEDIA_URL": "/media/",
    "ROOT_URLCONF": project.__name__,
    "SITE_ID": 1,
    "STORAGES": {
        "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
        "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    },
}
values |= project.SETTINGS | {"INSTALLED_APPS": list(dict.fromkeys([*apps, *project.APPS]))}
settings.configure(**values)
django.setup()
setup_test_environment()
if not sys.argv[2:]:  # With a part of a name, only those views are compared, and errors are shown.
    logging.disable()
warnings.simplefilter("ignore")
project.urlpatterns = project.get_urls()
if not project.NEEDS_MIGRATIONS:
    settings.MIGRATION_MODULES = dict.fromkeys(django.apps.apps.app_configs)
call_command("migrate", run_syncdb=True, verbosity=0)

users = django.contrib.auth.get_user_model().objects
root = users.create_superuser("root", "root@example.com", "root")
clerk = users.create_user("clerk", "clerk@example.com", "clerk")
users.update(date_joined="2020-07-01T22:30:00Z")
project.seed(root)
comparison = import_module("tests.views.differential.compare").Comparison(project, [root, clerk])
tallies = comparison.run(*sys.argv[2:])
for (name, method), tally in tallies.items():
    for line in filter(None, [tally.refused and f"refused: {tally.refused}", *tally.differences]):
        print(method, name, line)
print(
    f"{len(tallies)} views and methods: "
    f"{sum(not (t.refused or t.differences) for t in tallies.values())} equal, "
    f"{sum(bool(t.refused) for t in tallies.values())} refused at declaration, "
    f"{sum(bool(t.differences) for t in tallies.values())} different. "
    f"{sum(t.runs for t in tallies.values())} inputs: "
    f"{sum(t.wrote for t in tallies.values())} had effects, "
    f"{sum(t.failed for t in tallies.values())} failed."
)
