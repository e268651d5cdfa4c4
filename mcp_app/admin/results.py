"""A call's result as parts that a person can read. Templates escape every one of them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from mcp_app.inputs import codec

Part = dict[str, Any]

MAX_ROWS = 200
MAX_COLUMNS = 50
MAX_TEXT = 100_000
# Formats that cannot carry a script, as SVG can.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
BASE64 = re.compile(r"[A-Za-z0-9+/=]*")


def pretty(value: Any) -> str:
    return json.dumps(json.loads(codec.encode(value)), indent=2, ensure_ascii=False)


def spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_part(text: str) -> Part:
    return {"text": text[:MAX_TEXT], "is_cut": len(text) > MAX_TEXT}


def is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(v and type(v) is dict for v in value)


def table_part(title: str, rows: list[dict[str, Any]]) -> Part:
    shown = rows[:MAX_ROWS]
    names = list(dict.fromkeys(name for row in shown for name in row))
    cells = [[row.get(name, "") for name in names[:MAX_COLUMNS]] for row in shown]
    return grid_part(title, names, cells, len(rows))


def is_grid(data: Any) -> bool:
    """Whether it holds a table as its columns' names, and an array for each row."""
    if not (isinstance(data, dict) and data.get("columns")):
        return False
    rows = data.get("rows")
    return isinstance(rows, list) and all(isinstance(row, list) for row in [data["columns"], *rows])


def grid_part(title: str, names: list[Any], rows: list[list[Any]], count: int) -> Part:
    return {
        "title": title,
        "count": count,
        "columns": names[:MAX_COLUMNS],
        "rows": [[spell(value) for value in row[:MAX_COLUMNS]] for row in rows[:MAX_ROWS]],
        "is_cut": count > MAX_ROWS or len(names) > MAX_COLUMNS,
    }


def data_parts(data: Any) -> Iterator[Part]:
    """Show lists of objects as tables, and the rest of an object as names and values."""
    if isinstance(data, dict) and len(data) == 1:
        (only,) = data.values()
        if isinstance(only, dict) or ("result" in data and not is_table(only)):
            data = only
    if is_grid(data):
        yield grid_part("", data["columns"], data["rows"], len(data["rows"]))
        if rest := {name: value for name, value in data.items() if name not in ("columns", "rows")}:
            yield from data_parts(rest)
    elif is_table(data):
        yield table_part("", data)
    elif not isinstance(data, dict) or not data:
        yield text_part(data if isinstance(data, str) else pretty(data))
    else:
        for are_tables, members in groupby(data.items(), lambda member: is_table(member[1])):
            if are_tables:
                yield from (table_part(name, rows) for name, rows in members)
            else:
                pairs = [(name, spell(value)) for name, value in members]
                yield {"pairs": pairs[:MAX_ROWS], "is_cut": len(pairs) > MAX_ROWS}


def block_parts(block: Mapping[str, Any]) -> Iterator[Part]:
    """``block`` is one of a tool's blocks, of a resource's contents or of a prompt's messages."""
    if "role" in block:
        yield {"role": block["role"]}
        block = block["content"]
    block = block.get("resource", block)
    media_type, data = block.get("mimeType", ""), block.get("data") or block.get("blob")
    if "text" in block:
        if media_type == "application/json":
            with suppress(ValueError):
                yield from data_parts(json.loads(block["text"]))
                return
        yield text_part(block["text"])
    elif data and BASE64.fullmatch(data):
        name = block.get("uri", "").rpartition("/")[2] or block.get("type", "file")
        file = {"name": name, "type": media_type, "data": data, "size": len(data) * 3 // 4}
        yield {"file": file, "is_picture": media_type in PICTURES}
    else:
        yield text_part(block.get("uri") or pretty(block))


def readable(result: Mapping[str, Any]) -> dict[str, Any]:
    """``result`` is what a client received for a tool, a resource or a prompt."""
    blocks = result.get("content") or result.get("contents") or result.get("messages") or []
    parts: list[Part] = []
    if (data := result.get("structuredContent")) is not None:
        parts += data_parts(data)
        blocks = [block for block in blocks if not repeats(block, data)]
    parts += (part for block in blocks for part in block_parts(block))
    return {"parts": parts, "is_error": result.get("isError"), "raw": text_part(pretty(result))}


def repeats(block: Mapping[str, Any], data: Any) -> bool:
    """Whether a block is the structured content again, for clients that read only text."""
    text = block.get("text")
    if text is None:
        return False
    with suppress(ValueError):
        if data in (said := json.loads(text), {"result": said}):
            return True
    return bool(data == {"result": text})
