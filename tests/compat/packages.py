"""For each package: rows to make, and how its Python value is spelled in JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import rules
from django.db import connection
from django_scopes import scopes_disabled
from djmoney.money import Money
from guardian.shortcuts import assign_perm, get_objects_for_user

from tests.compat.zoo import models as m

NUMBERS = [30, 4, 30, 12]


def create(model, value, **fields):
    row = model(value=value, **fields)
    row.save()
    return row


@dataclass
class Package:
    model: Any
    values: list = field(default_factory=NUMBERS.copy)
    spell: Callable = lambda value: value
    make: Callable = create
    hide: Callable | None = None  # Puts a row out of sight, in the package's own way.
    rank: Callable | None = None  # By which values have an order; by default, their spelling.
    options: dict = field(default_factory=dict)

    def fill(self, owners, user):
        with scopes_disabled():
            for value, owner in zip(self.values, cycle(owners)):
                row = self.make(self.model, value, owner=owner)
                if self.model is m.Guarded:
                    assign_perm("view_guarded", user, row)
            if self.hide:
                self.hide(self.make(self.model, self.values[0], owner=owners[-1]))


def tagged(model, value, **fields):
    row = model.objects.create(**fields)
    row.value.set(value)
    return row


def translated(model, value, **fields):
    return model.objects.create(value_en=value[0], value_de=value[1], **fields)


def parlered(model, value, **fields):
    row = model(**fields)
    for language, text in zip(("en", "de"), value, strict=True):
        row.set_current_language(language)
        row.value = text
    row.save()
    return row


def on_site(model, value, **fields):
    return create(model, value, site_id=1, **fields)


def moved(**values):
    return lambda row: type(row)._base_manager.filter(pk=row.pk).update(**values)


def under_first(model, value, **fields):
    return create(model, value, parent=model.objects.first(), **fields)


WORDS = [("Apple", "Zapfel"), ("Soup", "Brühe"), ("Apple", "Zapfel"), ("Zest", "Abrieb")]
MONEY = [Money(10, "EUR"), Money(900, "JPY"), Money(10, "EUR"), Money(10, "USD")]
PARCELS = [m.Parcel(sent=f"2026-01-0{day}", weight="1.50") for day in (3, 1, 3)]
PHONES = ["+49 30 123456", "+44 20 7946 0000", "+4930123456"]
rules.add_perm("zoo.view_ruled", rules.is_authenticated)

PACKAGES = {
    "django-cachalot": Package(m.Cached),
    "django-countries": Package(m.Country, ["DE", "AT", "DE"], lambda country: country.code),
    "django-countries, several": Package(
        m.Countries, [["DE", "FR"], ["AT"], ["DE", "FR"]], lambda all: [c.code for c in all]
    ),
    "django-cte": Package(
        m.Common, hide=moved(value=100), options={"get_queryset": m.Common.small}
    ),
    "django-encrypted-model-fields": Package(m.Encrypted, ["pear", "fig", "pear", "yam"]),
    "django-enum": Package(m.Enumerated, ["s", "l", "s", "m"], lambda size: size.value),
    "django-fernet-encrypted-fields": Package(m.Fernet),
    "django-fsm-2": Package(m.State, ["new", "done", "new"]),
    "django-guardian": Package(
        m.Guarded,
        hide=lambda row: None,
        options={
            "has_view_permission": lambda request: True,
            "get_queryset": lambda request: get_objects_for_user(request.user, "zoo.view_guarded"),
        },
    ),
    "django-hashid-field": Package(m.Hashed, spell=str, rank=lambda hashid: hashid.id),
    "django-model-utils": Package(m.SoftDeleted, hide=lambda row: row.delete()),
    "django-modeltranslation": Package(m.Translated, WORDS, make=translated),
    "django-money": Package(
        m.Priced,
        MONEY,
        lambda money: f"{money.amount:.2f} {money.currency}",
        rank=lambda money: money,
    ),
    "django-mptt": Package(m.Nested, make=under_first),
    "django-multiselectfield": Package(
        m.Selected, [["red", "blue"], ["dark_red"], ["red", "blue"]], list
    ),
    "django-multitenant": Package(m.Tenanted, make=on_site, hide=moved(site=2)),
    "django-parler": Package(m.Parlered, WORDS, make=parlered),
    "django-phonenumber-field": Package(m.Phone, PHONES, str),
    "django-picklefield": Package(m.Pickled, [{"a": 2}, {"a": 1}, {"a": 2}]),
    "django-polymorphic": Package(
        m.Animal, [m.Dog, m.Animal, m.Dog], make=lambda _, kind, **f: kind.objects.create(**f)
    ),
    "django-pydantic-field": Package(m.Typed, PARCELS, lambda p: p.model_dump(mode="json")),
    "django-queryable-properties": Package(
        m.Queryable,
        ["pear", "Fig", "Pear"],
        make=lambda model, name, **fields: model.objects.create(name=name, **fields),
    ),
    "django-safedelete": Package(m.SafeDeleted, hide=lambda row: row.delete()),
    "django-scopes": Package(m.Scoped, make=on_site, hide=moved(site=2)),
    "django-simple-history": Package(m.Recorded),
    "django-sqids": Package(m.Squid, make=lambda model, _, **f: model.objects.create(**f)),
    "django-taggit": Package(
        m.Tagged,
        [["hot"], ["cold"], ["hot"]],
        lambda tags: [tag.pk for tag in tags.all()],
        make=tagged,
    ),
    "django-timezone-field": Package(m.Zoned, ["Europe/Rome", "Asia/Baku", "Europe/Rome"], str),
    "django-tree-queries": Package(m.Recursive, make=under_first),
    "django-treebeard": Package(
        m.Pathed, make=lambda model, value, **fields: model.add_root(value=value, **fields)
    ),
    "rules": Package(m.Ruled),
    "wagtail, StreamField": Package(
        m.Streamed,
        [[{"type": "text", "value": word, "id": "1"}] for word in ("pear", "fig", "pear")],
        lambda stream: list(stream.raw_data),
    ),
}
if connection.vendor == "postgresql":
    PACKAGES["django.contrib.postgres, ArrayField"] = Package(m.Listed, [[3, 1], [2], [3, 1]])
    PACKAGES["django.contrib.postgres, HStoreField"] = Package(
        m.Paired, [{"a": "1"}, {"b": None}, {"a": "1"}]
    )
    PACKAGES["django.contrib.postgres, ranges"] = Package(
        m.Ranged,
        [(6, 9), (1, 3), (6, 9)],
        lambda span: {"lower": span.lower, "upper": span.upper, "bounds": span.bounds},
        rank=lambda span: span,
    )
