"""Choosing the fields to start with."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from django.db import models

from mcp_app.inputs.secrets import is_secret_field, words_of

SHOWN, SECRET, PERSONAL, BINARY = "", "secrets", "personal data", "binary data"

PERSONAL_NAME = re.compile(
    r"e ?mail|phone|\b(mobile|fax|tel|ip|iban|bic|dob|gender|sex|lat|lng|lon|zip|vat|nin)\b|address"
    r"|street|post(al)? ?code|zipcode|\bline [1-4]\b|birth|passport|salary|latitude|longitude"
    r"|(first|last|middle|full|given|family|maiden|user|sur|nick) ?name|(tax|national) (id|number)"
    r"|(account|licen[cs]e|insurance) (no|number)|sort code|ethnic|religio|diagnos|user agent"
    r"|\bb?cc\b|form data"
)
PERSON = re.compile("customer|person|contact|patient|employee|user|profile|member|student|lead")
# Their texts are personal under any name: a city, a card's number, a mail with a link to log in.
WHOLLY_PERSONAL = re.compile("(address|(bank|credit|debit|payment)card|bankaccount|email)$")
# Whoever knows the code can spend it.
SPENDABLE = re.compile("(voucher|coupon|giftcard|invite|invitation)(code)?$")


def is_personal(field: Any) -> bool:
    if isinstance(field, models.ForeignKey):  # Its column is a copy of the one that it points at.
        return is_personal(field.target_field)
    if field.is_relation or isinstance(field, models.BooleanField):
        return False
    if isinstance(field, models.EmailField | models.GenericIPAddressField):
        return True
    owner = field.model._meta.model_name
    if WHOLLY_PERSONAL.search(owner) and isinstance(field, models.CharField | models.TextField):
        return not (field.primary_key or field.choices)
    if field.name == "name":
        return bool(PERSON.search(owner) and not re.search("group|type|tag|status|role", owner))
    return bool(PERSONAL_NAME.search(words_of(field.name)))


def sort_of(field: Any) -> str:
    is_code = field.name == "code" and SPENDABLE.search(field.model._meta.model_name)
    if is_code or is_secret_field(field):
        return SECRET
    if is_personal(field):
        return PERSONAL
    return BINARY if isinstance(field, models.BinaryField) else SHOWN


def sort_fields(model: Any, declared: Collection[Any]) -> dict[str, list[str]]:
    """Return the names to show, under ``SHOWN``, and the others by why they are left out."""
    names = defaultdict(list)
    for field in model._meta.concrete_fields:
        if not getattr(field.remote_field, "parent_link", False):
            names[sort_of(field)].append(field.name)
    for relation in (*model._meta.many_to_many, *model._meta.related_objects):
        is_own = relation.model is model and not getattr(relation, "parent_link", False)
        if is_own and not relation.hidden and relation.related_model in declared:
            names[SHOWN].append(relation.name)
    return names


def can_show(model: Any) -> bool:
    """A row's key is in every answer about it."""
    return all(sort_of(field) == SHOWN for field in model._meta.pk_fields)
