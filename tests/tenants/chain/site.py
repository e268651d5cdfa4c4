"""Setting the project up, and a page through which a test acts as a tenant's operator."""

import json
import shutil

from django.apps import apps
from django.conf import settings
from django.contrib import admin, auth
from django.contrib.auth.models import Group, User
from django.db import connection, connections, router
from django.http import JsonResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt, ensure_csrf_cookie

from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Token
from tests.tenants.chain.models import Note
from tests.tenants.chain.tenancy import TENANTS, enter, schema_of


def install():
    for name in TENANTS:
        (copy_schema if settings.SCHEMA_PREFIX else copy_database)(name)
    for name in TENANTS:
        enter(name)
        Note.objects.create(text=f"note of {name}")


def copy_database(name):
    shutil.copy(settings.DATABASES["default"]["NAME"], settings.DATABASES[name]["NAME"])


def copy_schema(name):
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE SCHEMA {schema_of(name)}")
        for model in apps.get_models(include_auto_created=True):
            if model._meta.app_label in settings.PER_TENANT and not model._meta.proxy:
                table = model._meta.db_table
                like = f"(LIKE {table} INCLUDING ALL)".replace(
                    " INCLUDING ALL" * (connection.vendor == "mysql"), ""
                )
                cursor.execute(f"CREATE TABLE {schema_of(name)}.{table} {like}")


def issue(key, name, home=""):
    """A token for the superuser with this key, who is made if this tenant has none."""
    defaults = {"username": name, "last_name": home, "is_superuser": True, "is_staff": True}
    return Token.objects.issue(User.objects.get_or_create(pk=key, defaults=defaults)[0])[1]


def wipe(key):
    """As when a schema is dropped: no signal is sent, and nothing cascades."""
    with connections[router.db_for_write(User)].cursor() as cursor:
        cursor.execute("DELETE FROM auth_user WHERE id = %s", [key])


ACTIONS = {
    "wipe": wipe,
    "join": lambda key: Group.objects.create(pk=key, name=key).user_set.add(key),
    "restrict": lambda groups: bool(set_switches("default", ["tool:spare"], groups=groups)),
    "issue": issue,
    "switch": lambda enabled: bool(set_switches("default", ["tool:spare"], enabled=enabled)),
    "revoke": lambda key: [token.revoke() for token in Token.objects.filter(user=key)],
    "delete": lambda key: User.objects.filter(pk=key).delete(),
    "annotate": lambda text: Note.objects.update(text=text),
    "logged": lambda text: AuditEntry.objects.filter(arguments__contains=text).count(),
}


@csrf_exempt
def act(request):
    action, *arguments = json.loads(request.body)
    return JsonResponse(ACTIONS[action](*arguments), safe=False)


@ensure_csrf_cookie
def log_in(request, key):
    auth.login(request, User.objects.get(pk=key))
    return JsonResponse({})


urlpatterns = [
    path("", include("mcp_app.urls")),
    path("act", act),
    path("log-in/<key>", log_in),
    path("admin/", admin.site.urls),
]
