"""Which columns a chart draws, and whether it would tell the truth."""

import re
from collections.abc import Sequence
from typing import Any

from mcp_app.exceptions import ToolError, did_you_mean, quote

TYPES = ["bar", "line", "pie", "table"]
MAX_SERIES = 8  # As many as the page has colours.
MAX_TITLE = 200
DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or (
        isinstance(value, str) and bool(DECIMAL.fullmatch(value))
    )


def plan_chart(
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    groups: int = 0,
    type: Any = "bar",
    title: Any = "",
    x: Any = None,
    y: Sequence[Any] = (),
    series: Any = None,
) -> dict[str, Any]:
    """``groups`` is how many of the first columns are known to be labels."""
    if (kind := str(type).strip().lower().removesuffix(" chart")) not in TYPES:
        raise ToolError(f"'type' is one of {', '.join(TYPES)}; not {quote(type)}.")
    if len(set(columns)) < len(columns):
        raise ToolError("Two columns have one name. Name them apart, with AS.")
    values = {name: [row[place] for row in rows] for place, name in enumerate(columns)}
    numeric = [c for c in columns if all(each is None or is_number(each) for each in values[c])]
    y = [column_named(name, columns) for name in y]
    chart = {"type": kind, "title": str(title)[:MAX_TITLE], "y": y}
    if kind == "table":
        return chart
    series = series and column_named(series, columns)
    spare = [name for name in columns if name not in (*y, series)]
    if not (x := column_named(x, columns) if x else next(iter(spare), None)):
        raise ToolError("A chart needs a column of labels beside its numbers.")
    y = y or [
        name for name in spare if name != x and name in numeric and name not in columns[:groups]
    ]
    labels = [name for name in spare if name not in (x, *y)]
    if not series and labels and kind != "pie" and has_repeats(values[x]):
        series = labels[0]
    if not y or not set(y) <= set(numeric):
        choices = ", ".join(name for name in numeric if name != x) or "none"
        raise ToolError(f"'y' must name columns of numbers. This query has: {choices}.")
    check_marks(kind, values, x, y, series)
    return chart | {"x": x, "y": y} | ({"series": series} if series else {})


def column_named(name: Any, columns: Sequence[str]) -> str:
    alike = [column for column in columns if column.casefold() == str(name).strip().casefold()]
    if name not in columns and len(alike) != 1:
        mend = did_you_mean(str(name), columns) or f" The columns are {', '.join(columns)}."
        raise ToolError(f"The query has no column {quote(name)}.{mend}")
    return str(name if name in columns else alike[0])


def has_repeats(values: Sequence[Any]) -> bool:
    return len(set(map(repr, values))) < len(values)


def check_marks(kind: str, values: dict[str, list[Any]], x: str, y: list[str], series: Any) -> None:
    if (series or kind == "pie") and y[1:]:
        raise ToolError(f"This chart shows one number. Give 'y' as one of {', '.join(y)}.")
    if kind == "pie" and (series or any(float(each or 0) < 0 for each in values[y[0]])):
        raise ToolError("A pie cannot show a series or a negative number. Use bars.")
    marks = list(zip(values[x], values[series], strict=True)) if series else values[x]
    if (series or kind == "line") and has_repeats(marks):
        raise ToolError(f"Several rows have the same {x!r}, so one would hide another. Group them.")
    if max(len(y), len(set(map(repr, values.get(series, ()))))) > MAX_SERIES:
        raise ToolError(f"A chart can tell {MAX_SERIES} series apart. Keep the largest of them.")
