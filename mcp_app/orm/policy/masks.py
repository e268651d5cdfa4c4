"""Pseudonyms, which stand for a value without telling it.

The database computes them, so that they can be grouped and no statement sees the value.
"""

import hashlib
from typing import Any

from django.db.models import CharField, Value
from django.db.models.functions import Cast
from django.utils.crypto import salted_hmac

from mcp_app.inputs import codec
from mcp_app.orm.fields.kinds import kind_of
from mcp_app.orm.fragments import Sql, compile_expression, compose

FIELD: Any = CharField(max_length=23)
TEMPLATES = {
    "mysql": "CONCAT('masked:', LEFT(SHA2(CONCAT({}, {}), 256), 16))",
    "postgresql": (
        "('masked:' || LEFT(ENCODE(SHA256(CONVERT_TO({} || ({})::text, 'UTF8')), 'hex'), 16))"
    ),
    "sqlite": "('masked:' || SUBSTR(SHA256({} || {}), 1, 16))",
}


def secret_of(name: str) -> str:
    """Each field has its own, so that what is learnt of one tells nothing of another."""
    return salted_hmac("mcp_app.orm.masks", name, algorithm="sha256").hexdigest()


def mask_column(name: str, column: Sql, connection: Any) -> Sql:
    # As a literal, since PostgreSQL takes two uses of a parameter for two different groups.
    secret = Sql(f"'{secret_of(name)}'")
    if connection.vendor == "postgresql" and kind_of(column.output_field) == "datetime":
        column = compose("EXTRACT(EPOCH FROM {})", column)  # Its text depends on the time zone.
    return compose(TEMPLATES[connection.vendor], secret, column, field=FIELD)


def mask_stored(name: str, value: Any, field: Any, connection: Any) -> Any:
    """Return what ``mask_column()`` gives for a row with this value."""
    expression: Any = Value(value, output_field=field)
    is_padded = connection.vendor == "mysql" and kind_of(field) in ("datetime", "decimal", "time")
    if is_padded or connection.vendor == "postgresql":
        expression = Cast(expression, field)
    sql = mask_column(name, compile_expression(expression, connection, field), connection)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {sql.text}", sql.params)
        return cursor.fetchone()[0]


def mask_json(name: str, value: Any) -> str | None:
    """Return a pseudonym for a value that only Python knows."""
    if value is None:
        return None
    digest = hashlib.sha256(secret_of(name).encode() + codec.encode(value))
    return f"masked:{digest.hexdigest()[:16]}"
