"""Tenants as projects make them by hand. A thread stays in the last one, as with django-tenants."""

import threading

from django.conf import settings
from django.db import connection

TENANTS = ("east", "west")

local = threading.local()


class Router:
    def db_for_write(self, model, **hints):
        is_own = model._meta.app_label in settings.PER_TENANT
        return getattr(local, "name", None) if is_own else "default"

    db_for_read = db_for_write


def schema_of(name):
    return f"{settings.SCHEMA_PREFIX}_{name}"


def enter(name):
    if not settings.SCHEMA_PREFIX:
        local.name = name
        return
    if hasattr(connection, "set_schema"):  # django-tenants' backend sets it for each cursor.
        connection.set_schema(schema_of(name) if name else "public")
        return
    with connection.cursor() as cursor:
        if connection.vendor == "mysql":
            cursor.execute(f"USE {schema_of(name) if name else connection.settings_dict['NAME']}")
        else:
            cursor.execute(f"SET search_path = {f'{schema_of(name)}, ' if name else ''}public")


def middleware(get_response):
    """Goes by the header, or else by the user."""

    def choose(request):
        name = request.headers.get("X-Tenant")
        if name == "the user's":
            name = request.user.last_name
        enter(name)
        return get_response(request)

    return choose
