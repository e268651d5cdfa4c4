"""What callers' rights rest on, as fingerprints that are cheap to read for thousands at once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import Field, ManyToManyField, Model, QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast
from django.utils import timezone

from mcp_app.models import Token
from mcp_app.models.base import primary
from mcp_app.runtime.request import Caller

FLAGS = ("is_staff", "is_superuser", "password")
CHUNK = 900

Prints = dict[Any, int]


@dataclass(kw_only=True, eq=False)
class VerifiedCaller(Caller):
    """A caller from one of our authenticators, with the credential's row if it has one."""

    row: Model | None = None


# The usable credentials of each model whose rules we know, as values that begin with the key.
usable: dict[type[Model], Callable[[], QuerySet[Any, Any]]] = {
    Token: lambda: (
        Token.everyones.filter(revoked_at=None)
        .exclude(expires_at__lte=timezone.now())
        .values_list(
            "pk", "user_id", Cast("read_only", TextField()), Cast("components", TextField())
        )
    )
}


def read(model: type[Model], keys: Collection[Any]) -> Prints:
    """Return a number for each key that is still good. It changes when the rights may have."""
    if model is get_user_model():
        return read_users(model, keys)
    rows = usable[model]() if model in usable else primary(model).values_list("pk")
    return {row[0]: hash(row) for row in among(rows, "pk", keys)}


def read_users(model: type[Model], keys: Collection[Any]) -> Prints:
    users = primary(model).values_list("pk", *(f for f in FLAGS if field_of(model, f)))
    if field_of(model, "is_active"):
        users = users.filter(is_active=True)
    prints = {row[0]: hash(row) for row in among(users, "pk", keys)}
    memberships, group_prints = list(links(model, "groups", prints)), defaultdict[Any, int](int)
    if memberships:
        group: Any = model._meta.get_field("groups").related_model
        for row in links(group, "permissions", {key for _, key in memberships}):
            group_prints[row[0]] += hash(row)
    for user, key in memberships:
        prints[user] += hash(("group", key, group_prints[key]))
    for row in links(model, "user_permissions", prints):
        prints[row[0]] += hash(row)
    return prints


def field_of(model: type[Model], name: str) -> "Field[Any, Any] | None":
    fields = (*model._meta.concrete_fields, *model._meta.many_to_many)
    return next((field for field in fields if field.name == name), None)


def links(model: type[Model], name: str, keys: Collection[Any]) -> Iterable[tuple[Any, Any]]:
    """Return the pairs of keys in a many-to-many field, if the model has it."""
    field: Any = field_of(model, name)
    if not isinstance(field, ManyToManyField):
        return ()
    relation: Any = field
    source, target = relation.m2m_field_name(), relation.m2m_reverse_field_name()
    return among(primary(relation.remote_field.through).values_list(source, target), source, keys)


def among(rows: QuerySet[Any, Any], field: str, keys: Collection[Any]) -> Iterator[Any]:
    parts: list[Any]
    if keys and all(type(key) is int for key in keys):
        # Preparing thousands of parameters would cost ten times as much as the query.
        parts = [RawSQL(",".join(map(str, keys)), [])]
    else:
        listed = list(keys)
        parts = [listed[start : start + CHUNK] for start in range(0, len(listed), CHUNK)]
    for part in parts:
        yield from rows.filter(**{f"{field}__in": part}).order_by()
