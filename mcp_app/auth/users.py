"""Finding users, whatever the project's user model."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import QuerySet

from mcp_app.exceptions import did_you_mean


def all_users() -> QuerySet[Any]:
    """Those of the default manager, as for Django's login, and never from a lagging replica."""
    model = get_user_model()
    return model._default_manager.using(router.db_for_write(model))


def hides_users() -> bool:
    """Whether the default manager leaves some out, as one does that deletes softly."""
    return bool(all_users().query.where)


def may_sign_in(user: Any) -> bool:
    """A credential's row reaches its user by a join, which passes the default manager by."""
    if user.is_active and user.pk is not None and hides_users():
        return all_users().filter(pk=user.pk).exists()
    return bool(user.is_active)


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
