"""JSON in and out."""

import hashlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import msgspec
import pydantic_core
from django.db.models import Model
from django.utils.functional import Promise


def plain(value: Any) -> Any:
    """Turn a value that JSON has no form for into one that it has."""
    if isinstance(value, str | Promise | PurePath):
        # Joining drops subclasses such as SafeString, which str() keeps.
        return "".join([str(value), ""])
    if hasattr(value, "__pydantic_serializer__"):
        return value.__pydantic_serializer__.to_python(value, by_alias=True, fallback=identity)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, Model):
        return list(value)
    return pydantic_core.to_jsonable_python(value)


def identity(value: Any) -> Any:
    return value


def read_number(text: str) -> float | Decimal:
    """Read a JSON fraction as a float, unless that would lose digits."""
    number = float(text)
    if len(text) < 16 and "e" not in text.lower():
        return number
    exact = Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


encode = msgspec.json.Encoder(enc_hook=plain).encode
decode = msgspec.json.Decoder(float_hook=read_number).decode


def digest(*values: Any) -> str:
    """Return a fingerprint that does not depend on the order of keys."""
    text = msgspec.json.encode(values, enc_hook=plain, order="sorted")
    return hashlib.sha256(text).hexdigest()[:32]
