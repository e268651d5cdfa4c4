"""JSON in and out."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from typing import Any

import msgspec
from django.core.files import File
from django.utils.functional import Promise

# Turning a number such as 1e999999999 into an integer would take hours.
MAX_EXPONENT = 1000
# For pydantic, whose warnings would put values in the log.
AS_JSON = {"mode": "json", "by_alias": True, "warnings": False}


def plain(value: Any) -> Any:
    """Turn a value that JSON has no form for into one that it has."""
    if isinstance(value, str | Promise | PurePath | IPv4Address | IPv6Address | tzinfo):
        # Joining drops subclasses such as SafeString, which str() keeps.
        return "".join([str(value), ""])
    if serializer := getattr(value, "__pydantic_serializer__", None):
        return serializer.to_python(value, **AS_JSON, fallback=plain)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, File):  # Iterating it would give its lines.
        return value.name
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form.")


def read_number(text: str) -> float | Decimal:
    """Read a JSON fraction as a float, unless that would lose digits."""
    number = float(text)
    if len(text) < 16 and "e" not in text.lower():
        return number
    exact = Decimal(text)
    if abs(exact.adjusted()) > MAX_EXPONENT:
        raise ValueError("A number's exponent is too large")
    return number if Decimal(repr(number)) == exact else exact


encode = msgspec.json.Encoder(enc_hook=plain).encode
decode = msgspec.json.Decoder(float_hook=read_number).decode


def digest(*values: Any) -> str:
    """Return a fingerprint that does not depend on the order of keys."""
    text = msgspec.json.encode(values, enc_hook=plain, order="sorted")
    return hashlib.sha256(text).hexdigest()[:32]


def is_deeper(value: Any, limit: int) -> bool:
    """Whether lists and objects nest more than ``limit`` deep."""
    level: list[Any] = [[value]]
    for _ in range(limit + 1):
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, dict | list)
        ]
        if not level:
            return False
    return True
