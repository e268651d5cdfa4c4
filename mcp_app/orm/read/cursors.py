"""Cursors: the last row's place in the order, sealed, since a key may not be for showing."""

import base64
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.utils.crypto import salted_hmac

from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec

SALT = "mcp_app.orm.cursors"  # Cursors that clients hold were sealed with it.

# What drivers return and JSON cannot tell apart. Any other value is compared as its text.
TYPES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind for kind in (bytes, date, datetime, Decimal, time, timedelta, UUID)
}


@lru_cache(maxsize=1)
def get_cipher(secret: str) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(salted_hmac(SALT, "", secret, algorithm="sha256").digest())


def seal(position: Sequence[Any], query: Any) -> str:
    """Return a cursor that is valid only for ``query``."""
    tagged = [
        (type(value).__name__, str(value) if isinstance(value, float) else value)
        for value in position
    ]
    plain = msgspec.json.encode(tagged, enc_hook=str)
    sealed = get_cipher(settings.SECRET_KEY).encrypt(plain, [codec.digest(query).encode()])
    return base64.urlsafe_b64encode(sealed).rstrip(b"=").decode()


def unseal(cursor: Any, query: Any) -> list[Any]:
    from cryptography.exceptions import InvalidTag

    try:
        sealed = base64.urlsafe_b64decode(f"{str(cursor).strip()}===")
        plain = get_cipher(settings.SECRET_KEY).decrypt(sealed, [codec.digest(query).encode()])
    except (ValueError, InvalidTag):
        raise ToolError(
            "This cursor does not belong to this query. Pass 'next_cursor' unchanged, with the "
            "same model, filter, search and order_by; or leave it out to start again."
        ) from None
    return [restore(kind, value) for kind, value in msgspec.json.decode(plain)]


def restore(kind: str, value: Any) -> Any:
    if kind == "float":
        return float(value)
    if kind == "ellipsis":
        return ...
    return msgspec.convert(value, TYPES[kind]) if kind in TYPES else value
