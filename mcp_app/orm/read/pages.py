"""Keeping a result within ``MAX_RESULT_CHARS``: fewer rows, and the beginnings of long values."""

import re
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import msgspec

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs import codec
from mcp_app.orm.fields.kinds import is_djangos, is_unbounded, kind_of
from mcp_app.orm.fields.output import Column, encode
from mcp_app.orm.fragments import Sql, compose
from mcp_app.orm.read.json_keys import JSON_TEXT

FEW_ROWS = 6  # No value takes more than this share of a page that has as many rows.
NARROWEST = 20
MARK = "…[cut at "
NOTES_LENGTH = 400
MAX_FETCHED = 8_000_000  # Characters, unless results may be so large that they need more.
SURPLUS = 8  # Where sizes are unknown, reading stops when it could fill this many results.
CUT_VALUES = 'Values that end in "…[cut at N]" are cut; query_records gives the rest.'
# What a note says of a page's own size, and of how to get the rest. It is untrue of a file.
ON_ROWS = re.compile(r"Cut to (the first )?\d+ (rows|groups)\. [^.]*\. ?")
ON_VALUES = re.compile(r"(Values that end|Where \S+ ends|Lists of \S+ were cut[^.]*\.) .*?\.( |$)")


def room() -> int:
    return min(conf.MAX_RESULT_CHARS, conf.MAX_RESULT_BYTES)


def most_fetched() -> int:
    """Return how many characters of long values one statement may bring."""
    return max(MAX_FETCHED, 2 * SURPLUS * room())


def width_for(rows: int) -> int:
    """Return how many characters one value may have in a result of this many rows."""
    return max(int(0.9 * room()) // min(max(rows, 1), FEW_ROWS), NARROWEST)


def length(encoded: bytes) -> int:
    """Return the size of JSON as the limits count it."""
    is_heavy = len(encoded) > conf.MAX_RESULT_BYTES
    return len(encoded) if is_heavy or encoded.isascii() else len(encoded.decode())


def narrower(width: int, size: int, space: int) -> int:
    """Return a width at which a row that took ``size`` characters may fit in ``space``."""
    if width <= NARROWEST:
        raise ToolError(
            f"One row alone is over the limit of {room():,} characters. Ask for fewer fields."
        )
    return max(int(0.9 * width * space / size), NARROWEST)


def leading(items: Sequence[Any], space: int) -> int:
    """Return how many of the first items fit in ``space`` characters."""
    sizes = accumulate(length(encode(item)) + 1 for item in items[: max(space, 0) // 2])
    return bisect(list(sizes), space)


def wants_table(format: Any) -> bool:
    name = str(format or "objects").strip().lower()
    if name not in ("table", "objects"):
        raise ToolError(f'\'format\' is "table" or "objects", not {quote(format)}.')
    return name == "table"


@lru_cache(maxsize=4096)
def can_cut(field: Any) -> bool:
    """Whether values can be long, and the database can give their beginnings."""
    is_text = is_djangos(type(field)) and kind_of(field) in ("string", "json")
    return field is JSON_TEXT or (is_text and is_unbounded(field))


def beginning(column: Sql, width: int, connection: Any, start: int = 0) -> Sql:
    """Select one character more than is shown, which tells whether there are others."""
    cast = "::text" if connection.vendor == "postgresql" else ""
    template = f"SUBSTR(({{}}){cast}, {start + 1}, {width + 1})"
    if connection.vendor == "sqlite" and not (start or column.params):
        # Nearly all are short, and SUBSTR() is slow even then.
        template = f"CASE WHEN LENGTH({{}}) > {width} THEN {template} ELSE CAST({{}} AS TEXT) END"
    return compose(template, *[column] * template.count("{}"), field=column.output_field)


def shorten(text: str, width: int, start: int = 0) -> str:
    """Cut a text that is what follows ``start`` in a value."""
    return text if len(text) <= width else f"{text[:width]}{MARK}{start + width}]"


def shorten_column(
    texts: Column, convert: Callable[[Column], Column], width: int, start: int = 0
) -> tuple[Column, bool]:
    """Convert what ``beginning()`` selected, where it is whole. Also tell whether any is cut."""
    is_cut = max(map(len, filter(None, texts)), default=0) > width
    if not (is_cut or start):
        return convert(texts), False
    return [
        text and (shorten(text, width, start) if start or text[width:] else convert([text])[0])
        for text in texts
    ], is_cut


def cut(value: Any, width: int, start: int = 0) -> tuple[Any, bool]:
    """Return a short value as it is, and a part of a long one's text or JSON; and if it is cut."""
    if not isinstance(value, str | bytes | memoryview | list | tuple | dict):
        return value, False
    plain = value if isinstance(value, str | list | tuple | dict) else msgspec.to_builtins(value)
    text = plain if isinstance(plain, str) else codec.encode(plain).decode()
    if not start and len(text) <= width + len(MARK) + 10:  # It may have been cut before.
        return value, False
    return shorten(text[start : start + width + 1], width, start), len(text) > start + width


def fit_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    as_table: bool = True,
    reserved: int = 0,
) -> tuple[dict[str, Any], list[str]]:
    """Return a result with the first rows that fit, and notes on what was cut.

    The rows hold JSON values. ``reserved`` characters are left for what the caller adds.
    """

    def shaped(rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        if as_table:
            return {"columns": columns, "rows": rows}
        return {"rows": [dict(zip(columns, row, strict=True)) for row in rows]}

    whole, space = shaped(rows), room() - reserved
    if length(encoded := encode(whole)) <= space:
        return whole, [CUT_VALUES] if MARK.encode() in encoded else []
    space -= min(NOTES_LENGTH, space // 4) + length(encode(shaped([])))
    width = width_for(len(rows))
    while True:
        result = shaped([[cut(value, width)[0] for value in row] for row in rows])
        if size := leading(result["rows"], space):
            break
        width = narrower(width, length(encode(result["rows"][:1])), space)
    notes = [f"Cut to the first {size} rows."] if size < len(rows) else []
    result["rows"] = result["rows"][:size]
    return result, [*notes, CUT_VALUES] if MARK.encode() in encode(result) else notes
