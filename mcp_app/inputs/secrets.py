"""The one rule for what is a secret, for model fields, arguments, headers and logs alike."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from django.apps import apps
from django.db import models

from mcp_app.inputs import codec

REDACTED = "[redacted]"
PSEUDONYM = re.compile(r"masked:[0-9a-f]{16}")
MAX_NAME = 200

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Both are matched against a name's words, in lower case and joined by spaces.
SECRET = re.compile(
    r"pass ?(wor[dt]|wd|phrase|code)|secret(?!ar)|token(?!i[sz])|credential|authori[sz]ation|cookie"
    r"|(auth|key|signature)\b|card ?(num|no\b)|credit ?card$|social ?security|session ?(data|id\b)"
    r"|(backup|recovery|verification|reset|auth|access|security|mfa|2 fa|one time) ?code"
    r"|activation ?code|(seed|recovery) ?phrase|security ?answer|connection ?string|key ?store"
    r"|\b(database|db) url\b|\bmnemonic\b"
    r"|\b(pw|ps?wd|pass|pin|salt|hash|hashed|digest|[ht]?otp|jwt|oidc|cvv|cvc|ssn|dsn)\b"
)
HARMLESS = re.compile(
    r"\b(primary|foreign|natural|public|sort|cache|lookup|partition|group|object|idempotency"
    r"|translation|project|issue|ticket|hot|turn) ?key\b|\b(mon|don|tur|hoc|joc|whis)key\b"
    r"|\bkey (account|contact|date|fact|feature|metric|point|result|skill|word)s?\b"
    r"|\b(e ?mail|mail) signature\b|\bpin code\b|\bpass (rate|mark)\b|\bhash tags?\b"
)
# In a sentence these are just words: "Signature: required on delivery".
EVERYDAY = re.compile(
    r"authori[sz]ation|cookies?|credentials?|digest|hash|key|pass|pin|salt|secret|signature|token",
    re.IGNORECASE,
)
PLAIN_WORD = re.compile(r"[^\W\d_][a-zß-ÿ]{0,19}[.,;:!?)]*|[A-Z]{1,12}[.,;:!?)]*|[0-9.,]{1,3}")
PLAIN_FIELDS = (models.BooleanField, models.DateField, models.TimeField, models.DurationField)
NUMBER_FIELDS = (models.IntegerField, models.FloatField, models.DecimalField)
SECRET_NUMBER = re.compile(r"\b(pin|ssn|[ht]?otp|cvv|cvc|code|num|number|no|secret)\b|pass ?code")
SECRET_CLASS = re.compile("Encrypt|Password|Secret|Fernet")

URL_PASSWORD = re.compile(r"(://[^/\s:]*:)[^/\s]*(?=@|…$)")
SCHEME = re.compile(r"\b(Bearer|Basic|Token) +(\S+)")
LABEL = re.compile(r"(?<![\w-])([\w-]+)([\"']? *[=:] *)")
VALUE = re.compile(r"\"(?:[^\"\\]|\\.)*\"?|'[^']*'?|[^\s&]+")


def words_of(name: str) -> str:
    return " ".join(WORD.findall(name[:MAX_NAME])).lower()


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Judge a name in any spelling: ``api_key``, ``apiKey`` or ``X-Api-Key``."""
    return SECRET.search(HARMLESS.sub("", words_of(name))) is not None


def is_secret_field(field: Any) -> bool:
    """Judge a model's field by its name, by its class, and by what it can hold."""
    if isinstance(field, models.ForeignKey):  # Its column is a copy of the one that it points at.
        return is_secret_field(field.target_field)
    if field.is_relation:
        return False
    if is_encrypted(field):
        return True
    # No secret is a flag, a date, a choice or an amount: "token_expires", "tokens_used".
    if isinstance(field, PLAIN_FIELDS) or field.choices:
        return False
    if isinstance(field, NUMBER_FIELDS) and not SECRET_NUMBER.search(words_of(field.name)):
        return False
    return is_secret_name(field.name)


def is_encrypted(field: Any) -> bool:
    return any(SECRET_CLASS.search(cls.__name__) for cls in type(field).__mro__)


@cache
def encrypted_names() -> frozenset[str]:
    """Return the names of the project's encrypted fields, whose plain text we must not store."""
    fields = (field for model in apps.get_models() for field in model._meta.concrete_fields)
    return frozenset(field.name.casefold() for field in fields if is_encrypted(field))


def redact(value: Any, names: Collection[str] = ()) -> Any:
    """Return JSON without its secrets. ``names``, in lower case, count as secret too."""

    def is_secret(name: Any) -> bool:
        parts = str(name)[:MAX_NAME].replace(".", "__").split("__")  # As in a filter.
        return any(is_secret_name(part) or part.strip().casefold() in names for part in parts)

    def is_label(item: Any) -> bool:
        return isinstance(item, str) and not re.search(r"[\s=:/]", item) and is_secret(item)

    if isinstance(value, str):
        # Models often send an object as a string, with its secrets inside.
        if value.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                clean = redact(decoded := codec.decode(value), names)
                return value if clean == decoded else codec.encode(clean).decode()
        return redact_text(value, names)
    if isinstance(value, list):
        # A pair such as ["Authorization", ...], or an option of a command.
        return [
            REDACTED
            if is_label(before) and (len(value) == 2 or before.startswith("-"))
            else redact(item, names)
            for before, item in pairwise(["", *value])
        ]
    if isinstance(value, dict):
        hidden = {name for name in value if is_secret(name)}
        if "value" in value and any(is_label(value[name]) for name in value if name != "value"):
            hidden.add("value")
        return {n: REDACTED if n in hidden else redact(item, names) for n, item in value.items()}
    return value


def redact_text(text: str, names: Collection[str] = ()) -> str:
    """Take out passwords in URLs, tokens after their scheme, and values after a secret's name."""
    text = URL_PASSWORD.sub(rf"\1{REDACTED}", text)
    text = SCHEME.sub(lambda m: m[0] if PLAIN_WORD.fullmatch(m[2]) else f"{m[1]} {REDACTED}", text)
    pieces, end = [], 0
    for label in LABEL.finditer(text):
        name, sign = label.groups()
        if label.start() < end or not (is_secret_name(name) or name.casefold() in names):
            continue
        if value := VALUE.match(text, label.end()):
            is_prose = sign.strip() == ":" and EVERYDAY.fullmatch(name)
            if not (is_prose and PLAIN_WORD.fullmatch(value[0])):
                pieces += [text[end : value.start()], REDACTED]
                end = value.end()
    return "".join([*pieces, text[end:]])
