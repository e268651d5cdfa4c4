"""Guessing whose rows a model holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model

TENANT = re.compile(
    "tenant|org|organi[sz]ation|company|business|workspace|team|account|practice|clinic|school"
    "|shop|store|agency|hospital|institution"
)
# The likeliest first. Any other key to a user says only who last touched the row.
OWNERS = "owner user rep assigned_to assignee manager customer members users author".split()  # noqa: SIM905
# These users have to do with a tenant, and do not belong to it.
OUTSIDERS = re.compile("invit|request|applica|pending|block|banned|former|follow|like|favou?rit")
ACTIVE = ("is_active", "active")


@dataclass(frozen=True)
class Guess:
    """With neither a ``lookup`` nor ``parents``, no row is shown."""

    reason: str
    lookup: str = ""  # Leads to the user's key.
    parents: tuple[str, ...] = ()
    flag: str = ""  # Leads to what says that a membership still holds.


def concrete(model: Any) -> Any:
    return model and model._meta.concrete_model


def is_user(model: Any) -> bool:
    return bool(model) and issubclass(model, concrete(get_user_model()))


def is_tenant(model: Any) -> bool:
    opts = concrete(model)._meta
    is_named = opts.label_lower == str(getattr(settings, "TENANT_MODEL", "")).lower()
    has_members = any(
        re.search("member(ship)?$", each.related_model._meta.model_name)
        and links_to_users(each.related_model)
        and foreign_keys(each.related_model)[:1] == [each.field]
        for each in opts.related_objects
    )
    return not is_user(model) and bool(is_named or has_members or TENANT.fullmatch(opts.model_name))


def foreign_keys(model: Any) -> list[Any]:
    """Those to anything but users, the links to the models that it inherits from among them."""
    keys = (field for field in model._meta.concrete_fields if field.is_relation)
    return [key for key in keys if not is_user(key.related_model)]


def links_to_users(model: Any) -> list[str]:
    """Name the model's own fields that hold a user, the likeliest owner first."""
    fields = [*model._meta.concrete_fields, *model._meta.many_to_many]
    names = [
        f.name for f in fields if is_user(f.related_model) or f.name in ("user_id", "owner_id")
    ]
    return sorted(names, key=lambda name: [*OWNERS, name].index(name) if name in OWNERS else 99)


def links_to_members(tenant: Any) -> Iterator[tuple[str, str]]:
    """Yield the lookups by which users may belong to a tenant, each with its ``Guess.flag``."""
    relations = [each for each in tenant._meta.related_objects if not each.hidden]
    relations = [r for r in relations if not OUTSIDERS.search(r.related_model._meta.model_name)]
    for pattern in "member", "profile|user|employee|staff":
        for each in relations:
            opts = each.related_model._meta
            if is_user(opts.model):
                yield each.name, ""
            elif re.search(pattern, opts.model_name) and (names := links_to_users(opts.model)):
                flags = (f"{each.name}__{f.name}" for f in opts.concrete_fields if f.name in ACTIVE)
                yield f"{each.name}__{names[0]}", next(flags, "")
    yield from ((name, "") for name in links_to_users(tenant))


def own_scope(model: Any) -> Guess | None:
    if is_user(model):
        return Guess("Each user sees only their own row.", "pk")
    if is_tenant(model):
        for lookup, flag in links_to_members(model):
            if not OUTSIDERS.search(lookup):
                reason = "It looks like a tenant. Each user sees those that they belong to."
                return Guess(reason, lookup, flag=flag)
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
    for field in model._meta.many_to_many if not has_tenant else ():
        if is_tenant(field.related_model):
            return Guess(f"Its rows belong to the tenants in {field.name!r}.")
    is_generic = {"content_type", "object_id"} <= {field.name for field in model._meta.fields}
    if is_generic or any(f.many_to_one and not f.related_model for f in model._meta.private_fields):
        return Guess("Its rows can belong to rows of any model.")
    return None


def guess_scopes(declared: Collection[Any], restricted: Collection[Any]) -> dict[Any, Guess]:
    """Return a guess for each model that is not everybody's.

    ``declared`` are the models that will be, and ``restricted`` those that have a scope already.
    """
    models = [model for model in apps.get_models() if not model._meta.proxy]
    guesses = {model: guess for model in models if (guess := own_scope(model))}
    guesses |= {concrete(model): Guess("It has a scope of its own.") for model in restricted}
    owned = list(guesses)
    add_children(models, guesses, declared)
    # Only now is it known which of a model's keys lead to rows that are somebody's.
    for model, guess in guesses.items():
        keys = [key for key in foreign_keys(model) if concrete(key.related_model) in guesses]
        keys = [key for key in keys if not descends(concrete(key.related_model), model, guesses)]
        if model not in owned:
            if all(k.null or is_tenant(k.related_model) for k in keys if k.name in guess.parents):
                above = {m: guesses[m] for m in (concrete(k.related_model) for k in keys)}
                guesses[model] = inherited_scope(model, above, declared) or guess
        elif guess.lookup and not is_user(model):
            names = (k.name for k in keys if bounds(k, guess) and k.related_model in declared)
            guesses[model] = replace(guess, parents=tuple(names))
    addresses = [m for m in models if m not in guesses and m._meta.label_lower.endswith("address")]
    guesses |= {model: guess for model in addresses if (guess := holders_scope(model, guesses))}
    add_children(models, guesses, declared)
    return guesses


def add_children(models: list[Any], guesses: dict[Any, Guess], declared: Collection[Any]) -> None:
    """A generation at a time, so that no model comes to be scoped by its own child."""
    while children := {
        model: guess
        for model in models
        if model not in guesses and (guess := inherited_scope(model, guesses, declared))
    }:
        guesses |= children


def descends(model: Any, ancestor: Any, guesses: dict[Any, Guess]) -> bool:
    names = guesses[model].parents if model in guesses else ()
    parents = (model._meta.get_field(name).related_model for name in names)
    return model is ancestor or any(descends(concrete(p), ancestor, guesses) for p in parents)


def bounds(key: Any, guess: Guess) -> bool:
    """Whether a user must also see the key's row: a tenant, or what a note was written on."""
    is_mere_author = guess.lookup in ("user", "author") or guess.lookup not in OWNERS
    is_inside = key.remote_field.parent_link or is_tenant(key.related_model)
    return not key.null and (is_inside or is_mere_author)


def inherited_scope(model: Any, known: dict[Any, Guess], declared: Collection[Any]) -> Guess | None:
    keys = [key for key in foreign_keys(model) if concrete(key.related_model) in known]
    if not (keys := [key for key in keys if not key.null] or keys[:1]):
        return None
    reason = f"A row is seen by those who see its {' and '.join(repr(key.name) for key in keys)}."
    parents = tuple(key.name for key in keys if key.related_model in declared)
    if not (others := [key for key in keys if key.name not in parents]):
        return Guess(reason, parents=parents)
    name, above = others[0].name, known[concrete(others[0].related_model)]
    if others[1:] or above.parents or not above.lookup:
        return Guess(f"Its rows belong to their {name!r}, whose model is not declared.")
    return Guess(reason, f"{name}__{above.lookup}", parents, above.flag and f"{name}__{above.flag}")


def holders_scope(model: Any, known: dict[Any, Guess]) -> Guess | None:
    """An address has no key to its owner: an order, or a customer, has one to it."""
    holders = [each for each in model._meta.related_objects if each.related_model in known]
    for each in holders:
        above = known[each.related_model]
        if above.lookup and not (each.hidden or above.parents or above.flag):
            reason = f"A row is seen by those whose {each.name!r} has it."
            return Guess(reason, f"{each.name}__{above.lookup}")
    return Guess("Its rows belong to the rows that point at them.") if holders else None
