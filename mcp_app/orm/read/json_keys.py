"""What a JSON field holds at a key, alike on every database.

Django's own transform leaves it to each whether "9" is text or a number, and has no arithmetic.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import FloatField, TextField
from django.db.models.fields.json import KeyTransform

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.adapters import FieldAdapter
from mcp_app.orm.fragments import Sql, compile_expression, compose

KEY = re.compile(r"(?![0-9_ +-]+$)[\w -]{1,100}|[0-9]{1,6}")
MAX_KEYS = 6


class JSONTextField(TextField):
    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return value and json.loads(value)


class JSONTextAdapter(FieldAdapter, field=JSONTextField):
    uses = ("group",)
    reason = "it can hold any type. Put the condition in 'filter', or use query_sql"


JSON_TEXT = JSONTextField()
NUMBER: Any = FloatField()

# Of the column and the key's path; on PostgreSQL, of the value at the key.
TEXTS = {
    "mysql": "NULLIF(CAST(JSON_EXTRACT({0}, {1}) AS BINARY), 'null')",
    "postgresql": "NULLIF(({0})::text, 'null')",
    "sqlite": (
        "NULLIF(CASE WHEN JSON_TYPE({0}, {1}) IN ('true', 'false') THEN JSON_TYPE({0}, {1}) "
        "ELSE JSON_QUOTE(JSON_EXTRACT({0}, {1})) END, 'null')"
    ),
}
TEXTS["mysql"] = f"CONVERT({TEXTS['mysql']} USING utf8mb4) COLLATE utf8mb4_bin"
NUMBERS = {
    "mysql": (
        "CASE WHEN JSON_TYPE(JSON_EXTRACT({0}, {1})) IN "
        "('INTEGER', 'UNSIGNED INTEGER', 'DOUBLE', 'DECIMAL') THEN JSON_EXTRACT({0}, {1}) + 0 END"
    ),
    "postgresql": "CASE WHEN JSONB_TYPEOF({0}) = 'number' THEN ({0})::numeric END",
    "sqlite": (
        "CASE WHEN JSON_TYPE({0}, {1}) IN ('integer', 'real') THEN JSON_EXTRACT({0}, {1}) END"
    ),
}


def check_keys(keys: Sequence[str]) -> None:
    if len(keys) > MAX_KEYS or not all(map(KEY.fullmatch, keys)):
        raise ToolError(
            f"{quote('__'.join(keys))} must be at most {MAX_KEYS} keys of letters, digits, "
            "spaces, '_' and '-'."
        )


def extract(template: str, column: Sql, keys: Sequence[str], connection: Any, field: Any) -> Sql:
    check_keys(keys)
    if connection.vendor == "postgresql":
        expression: Any = column
        for key in keys:
            expression = KeyTransform(key, expression)
        parts = [compile_expression(expression, connection)]
    else:
        steps = [
            f"[{key}]" if re.fullmatch("[0-9]+", key) else f".{json.dumps(key)}" for key in keys
        ]
        parts = [column, Sql("%s", ["$" + "".join(steps)])]
    used = [parts[int(index)] for index in re.findall(r"{(\d)}", template)]
    return compose(re.sub(r"{\d}", "{}", template), *used, field=field)


def text_at(column: Sql, keys: Sequence[str], connection: Any) -> Sql:
    """Return the JSON that is at a key, as text; null if that is null or missing."""
    return extract(TEXTS[connection.vendor], column, keys, connection, JSON_TEXT)


def number_at(column: Sql, keys: Sequence[str], connection: Any) -> Sql:
    """Return the number that is at a key; null if there is anything else."""
    return extract(NUMBERS[connection.vendor], column, keys, connection, NUMBER)


def has_text(column: Sql, word: str, matches: Callable[[Sql], Sql], connection: Any) -> Sql:
    """Whether a text at any depth contains the word. The names of keys do not count."""
    if connection.vendor == "mysql":
        pattern = Sql("%s", [f"%{connection.ops.prep_for_like_query(word)}%"])
        document = "CONVERT({} USING utf8mb4) COLLATE utf8mb4_general_ci"
        return compose(f"(JSON_SEARCH({document}, 'one', {{}}) IS NOT NULL)", column, pattern)
    if connection.vendor == "sqlite":
        parts, text = "JSON_TREE({}) part WHERE part.type = 'text'", "part.atom"
    else:
        parts = "JSONB_PATH_QUERY({}, 'strict $.**') part WHERE JSONB_TYPEOF(part) = 'string'"
        text = "(part #>> '{}')"
    condition = matches(Sql(text, (), TextField()))
    return compose(f"EXISTS (SELECT 1 FROM {parts} AND {{}})", column, condition)
