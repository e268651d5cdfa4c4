"""Guessing whose rows a model holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model

TENANT = re.compile(
    r"(tenant|org|organi[sz]ation|company|business|workspace|team|account|practice|clinic|school)"
)
# The likeliest first. Any other key to a user says only who last touched the row.
OWNERS = "owner user rep assigned_to assignee manager customer members users author".split()  # noqa: SIM905


@dataclass(frozen=True)
class Guess:
    """With neither a ``lookup`` nor ``parents``, no row is shown."""

    reason: str
    lookup: str = ""  # Leads to the user's key.
    parents: tuple[str, ...] = ()


def concrete(model: Any) -> Any:
    return model and model._meta.concrete_model


def is_user(model: Any) -> bool:
    return bool(model) and issubclass(model, concrete(get_user_model()))


def is_tenant(model: Any) -> bool:
    is_named = model._meta.label_lower == str(getattr(settings, "TENANT_MODEL", "")).lower()
    return not is_user(model) and (is_named or bool(TENANT.fullmatch(model._meta.model_name)))


def foreign_keys(model: Any) -> list[Any]:
    keys = (field for field in model._meta.concrete_fields if field.is_relation)
    return [key for key in keys if not key.remote_field.parent_link]


def links_to_users(model: Any) -> list[str]:
    """Name the model's own fields that hold a user, the likeliest owner first."""
    fields = [*model._meta.concrete_fields, *model._meta.many_to_many]
    names = [
        f.name for f in fields if is_user(f.related_model) or f.name in ("user_id", "owner_id")
    ]
    return sorted(names, key=lambda name: [*OWNERS, name].index(name) if name in OWNERS else 99)


def links_to_members(tenant: Any) -> Iterator[str]:
    """Yield the lookups by which users may belong to a tenant."""
    yield from (field.name for field in tenant._meta.many_to_many if is_user(field.related_model))
    relations = [each for each in tenant._meta.related_objects if not each.hidden]
    yield from (each.name for each in relations if is_user(each.related_model))
    for each in relations:
        if re.search("member|profile|user|employee|staff", each.related_model._meta.model_name):
            yield from (f"{each.name}__{name}" for name in links_to_users(each.related_model)[:1])
    yield from links_to_users(tenant)


def own_scope(model: Any) -> Guess | None:
    if is_user(model):
        return Guess("Each user sees only their own row.", "pk")
    if is_tenant(model):
        if lookup := next(links_to_members(model), ""):
            return Guess(
                "It looks like a tenant. Each user sees those that they belong to.", lookup
            )
        return Guess("It looks like a tenant, but nothing says which users belong to it.")
    has_tenant = any(is_tenant(key.related_model) for key in foreign_keys(model))
    if names := [name for name in links_to_users(model) if name in OWNERS or not has_tenant]:
        return Guess(f"Each user sees the rows whose {names[0]!r} they are.", names[0])
    for field in model._meta.concrete_fields:
        stem = field.name.removesuffix("_id")
        if (
            TENANT.fullmatch(stem)
            and (stem == "tenant" or stem != field.name)
            and not field.is_relation
        ):
            return Guess(f"{field.name!r} looks like a tenant's key.")
    if any(field.many_to_one and not field.related_model for field in model._meta.private_fields):
        return Guess("Its rows can belong to rows of any model.")
    return None


def guess_scopes(declared: Collection[Any], restricted: Collection[Any]) -> dict[Any, Guess]:
    """Return a guess for each model that is not everybody's.

    ``declared`` are the models that will be, and ``restricted`` those that have a scope already.
    """
    models = [model for model in apps.get_models() if not model._meta.proxy]
    guesses = {model: guess for model in models if (guess := own_scope(model))}
    guesses |= {model: Guess("It has a scope of its own.") for model in restricted}
    for model, guess in guesses.items():  # An owner's rows in another tenant stay hidden too.
        if guess.lookup and not (is_user(model) or is_tenant(model)):
            keys = [key for key in foreign_keys(model) if is_tenant(key.related_model)]
            names = (key.name for key in keys if key.related_model in declared and not key.null)
            guesses[model] = Guess(guess.reason, guess.lookup, tuple(names))
    # A generation at a time, so that no model comes to be scoped by its own child.
    while children := {
        model: guess
        for model in models
        if model not in guesses and (guess := inherited_scope(model, guesses, declared))
    }:
        guesses |= children
    return guesses


def inherited_scope(model: Any, known: dict[Any, Guess], declared: Collection[Any]) -> Guess | None:
    keys = [key for key in foreign_keys(model) if concrete(key.related_model) in known]
    keys = [key for key in keys if not is_user(key.related_model)]
    if not (keys := [key for key in keys if not key.null] or keys[:1]):
        return None
    reason = f"A row is seen by those who see its {' and '.join(repr(key.name) for key in keys)}."
    parents = tuple(key.name for key in keys if key.related_model in declared)
    if not (others := [key for key in keys if key.name not in parents]):
        return Guess(reason, parents=parents)
    above = known[concrete(others[0].related_model)]
    if others[1:] or above.parents or not above.lookup:
        return Guess(f"Its rows belong to their {others[0].name!r}, whose model is not declared.")
    return Guess(reason, f"{others[0].name}__{above.lookup}", parents)
