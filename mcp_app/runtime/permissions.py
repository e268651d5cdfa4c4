"""``user.has_perm()`` for Django's own backend, without two queries for each request.

Users share their groups, so what a set of groups may do is read once for all of them.
"""

from functools import cache
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_backends, get_user_model
from django.db import connections
from django.db.models import F, Q
from django.db.models.lookups import In
from django.utils.functional import cached_property

from mcp_app.runtime import tenants
from mcp_app.runtime.caches import BriefCache, Prepared

STALENESS = 0.25

of_groups: BriefCache[frozenset[str]] = BriefCache(STALENESS)


def names(condition: Any) -> Any:
    permissions = apps.get_model("auth", "Permission")._base_manager.filter(condition)
    return permissions.values_list("content_type__app_label", "codename").order_by()


group_permissions = Prepared(lambda *keys: names(In(F("group"), keys)))
user_permissions = Prepared(lambda key: names(Q(user=key)))
user_groups = Prepared(
    lambda key: get_user_model()._base_manager.filter(pk=key).values_list("groups").order_by()
)


@cache
def has_djangos_fields(model: Any) -> bool:
    from django.contrib.auth.models import PermissionsMixin

    if not issubclass(model, PermissionsMixin) or not issubclass(model, get_user_model()):
        return False
    # A field that is inherited, and not declared anew, keeps its place in the order of creation.
    own = {field.name: field.creation_counter for field in model._meta.many_to_many}
    inherited = PermissionsMixin._meta.local_many_to_many
    return all(own.get(field.name) == field.creation_counter for field in inherited)


@cache
def djangos_backends(model: Any, paths: tuple[str, ...]) -> list[bool]:
    """For each backend in turn, whether it answers for this model just as ``ModelBackend`` does."""
    from django.contrib.auth.backends import ModelBackend
    from django.contrib.auth.models import PermissionsMixin

    if not has_djangos_fields(model) or model.has_perm is not PermissionsMixin.has_perm:
        return [False]
    methods = {name: getattr(ModelBackend, name) for name in dir(ModelBackend) if "perm" in name}
    return [
        all(getattr(type(backend), name, None) is method for name, method in methods.items())
        for backend in get_backends()
    ]


class Permissions:
    """One user's, for one step of a request. The arguments spare queries, if they are at hand."""

    def __init__(self, user: Any, group_keys: list[Any] | None = None, has_own: bool = True):
        self.user = user
        self.model: type = type(user)
        self.has_own = has_own
        self.answers: dict[str, bool] = {}
        if group_keys is not None:
            self.group_keys = group_keys

    @cached_property
    def group_keys(self) -> list[Any]:
        user = self.user
        if not hasattr(user, "groups") or user.pk is None:
            return []
        if not has_djangos_fields(self.model):
            return list(user.groups.values_list("pk", flat=True))
        return [key for (key,) in user_groups(*stored_key(user.pk)) if key is not None]

    @cached_property
    def granted(self) -> frozenset[str]:
        keys = tuple(sorted(self.group_keys))
        granted = of_groups.get(keys, read_groups, keys) if keys else frozenset()
        if self.has_own:
            granted |= spell(user_permissions(*stored_key(self.user.pk)))
        return granted

    def has(self, name: str) -> bool:
        if name not in self.answers:
            self.answers[name] = self.decide(name)
        return self.answers[name]

    def decide(self, name: str) -> bool:
        user = self.user
        backends = djangos_backends(self.model, tuple(settings.AUTHENTICATION_BACKENDS))
        # Django's own cache may have been filled by the project, with permissions of its choice.
        if backends[0] and user.is_active and user.pk and not hasattr(user, "_perm_cache"):
            if user.is_superuser or name in self.granted:
                return True
            if all(backends):
                return False
        return bool(user.has_perm(name))


def stored_key(key: Any) -> tuple[str, Any]:
    """Return the users' database, and a user's key as that takes it."""
    model = get_user_model()
    using = tenants.alias(model)
    return using, model._meta.pk.get_db_prep_value(key, connections[using])


def read_groups(keys: tuple[Any, ...]) -> frozenset[str]:
    return spell(group_permissions(tenants.alias(get_user_model()), *keys))


def spell(rows: Any) -> frozenset[str]:
    return frozenset(f"{app_label}.{codename}" for app_label, codename in rows)
