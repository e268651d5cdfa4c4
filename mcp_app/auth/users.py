"""Finding users, whatever the project's user model."""

from functools import cache
from typing import Any

from django.conf import settings
from django.contrib.auth import get_backends, get_user_model
from django.contrib.auth.backends import ModelBackend
from django.core.exceptions import ValidationError
from django.db.models import Manager, Model, QuerySet

from mcp_app.exceptions import did_you_mean
from mcp_app.runtime import tenants


def all_users() -> QuerySet[Any]:
    """Those of the default manager, as for Django's login, and never from a lagging replica."""
    model = get_user_model()
    return model._default_manager.using(tenants.alias(model))


@cache
def has_plain_manager(model: type[Model]) -> bool:
    """Whether the default manager gives every row as it is, unlike one that deletes softly."""
    manager = model._default_manager
    return type(manager).get_queryset is Manager.get_queryset and type(manager.all()) is QuerySet


@cache
def strict_backends(paths: tuple[str, ...]) -> list[Any]:
    """Those with a ``user_can_authenticate()`` of their own, unless ``ModelBackend`` is listed.

    Whom one backend refuses may still log in through another. A backend that merely inherits the
    method says nothing, since many of those only add permissions.
    """
    backends, usual = get_backends(), ModelBackend.user_can_authenticate
    if any(type(backend) is ModelBackend for backend in backends):
        return []
    return [b for b in backends if getattr(type(b), "user_can_authenticate", usual) is not usual]


def depends_on_code() -> bool:
    """Whether more than ``is_active`` decides who may sign in."""
    backends = strict_backends(tuple(settings.AUTHENTICATION_BACKENDS))
    return bool(backends) or not has_plain_manager(get_user_model())


def may_sign_in(user: Any) -> bool:
    if not (user.is_active and depends_on_code()):
        return bool(user.is_active)
    backends = strict_backends(tuple(settings.AUTHENTICATION_BACKENDS))
    if backends and not any(backend.user_can_authenticate(user) for backend in backends):
        return False
    # A credential's row may have reached its user by a join, which passes the manager by.
    is_plain = user.pk is None or has_plain_manager(get_user_model())
    return is_plain or all_users().filter(pk=user.pk).exists()


def find_user(name: str) -> Any:
    """Return the active user whose name an operator typed, or raise ``ValidationError``."""
    users = all_users()
    field = users.model.USERNAME_FIELD
    try:
        found = list(users.filter(**{field: name})) or list(
            users.filter(**{f"{field}__iexact": name.strip()})[:2]
        )
    except (ValueError, ValidationError):
        found = []
    if len(found) != 1:
        hint = did_you_mean(name, map(str, users.values_list(field, flat=True)[:1000]))
        raise ValidationError(f"No user has the {field} {name!r}.{hint}")
    if not found[0].is_active:
        raise ValidationError(f"The user {name!r} is inactive. Activate them first.")
    return found[0]
