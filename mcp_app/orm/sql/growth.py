"""Refusing, before it runs, a statement whose values could grow without bound.

Each value has a size: the most characters that it can have, where stored text of any length counts
as ``STORED``. What aggregates collect depends on the rows, so that is counted as they run.
"""

import re
from typing import Any

from mcp_app.orm.sql.names import SMALL, Operand
from mcp_app.orm.sql.parsing import refusal

STORED = 10_000
RECURSIVE = 100_000  # Text that a recursive CTE adds to at each step.
COLLECTED = 1_000_000
MAX_VALUE = 4_000_000
MAX_STATEMENT = 40_000_000
MAX_COLLECTED_BYTES = 4_000_000
MAX_COUNT = 1000
MAX_SEARCH = 2_000_000_000  # A database cannot be interrupted inside one search of a text.

TOO_LARGE = "This could build too large a value. Repeat, replace and join text less."
FORMATTING = ("string_to_array", "translate")


def size_of(node: Any, name: str, values: list[Operand]) -> int:
    """Return the size of what a function gives that returns text, JSON or an array."""
    sizes = [value.size for value in values]
    first, second, third = [*sizes, 0, 0, 0][:3]
    match name:
        case "lpad" | "rpad" | "repeat":
            return count(node, name, values[1:]) * (first if name == "repeat" else 1)
        case "left" | "right" | "substr" | "substring" if (values[-1].literal or "").isdecimal():
            is_length = len(values) == (2 if name in ("left", "right") else 3)
            return min(first, int(str(values[-1].literal)[:9])) if is_length else first
        case "replace" if len(values) == 3:
            return max(first, first * third // max(len(values[1].literal or ""), 1))
        case "regexp_replace":
            return (first + 1) * (third + 1)
        case "concat_ws":
            return sum(sizes) + first * len(sizes)
        case "array_to_string":
            return first + first * (second + third) // 4
        case "array_append":
            return first + 2 * second
        case "strftime" | "date_format" | "time_format" | "to_char":  # Only the format counts.
            return 8 * (first if name == "strftime" else second) + SMALL
        case "printf" | "format":
            return formatted(node, values)
    factor = 8 if name in FORMATTING else 2 if "json" in name or "array" in name else 1
    return factor * sum(sizes) + SMALL


def count(node: Any, name: str, values: list[Operand]) -> int:
    text = values[0].literal or "" if values else ""
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) > MAX_COUNT:
        raise refusal(node, f"{name}() takes its length as a plain number, up to {MAX_COUNT}.")
    return int(text)


def formatted(node: Any, values: list[Operand]) -> int:
    template = values[0].literal if values else None
    if template is None or re.search(r"%[-+ #!,.$\d]*(\*|\d{4})", template):
        raise refusal(node, "The format must be a plain string, with widths below 1000.")
    return len(template) + template.count("%") * (MAX_COUNT + 2 * max(v.size for v in values))


def check_search(node: Any, values: list[Operand]) -> None:
    if len(values) > 1 and values[0].size * values[1].size > MAX_SEARCH:
        raise refusal(node, "This searches one long text for another. Shorten one with substr().")
