"""Rows as CSV or xlsx, spelled so that Excel shows what the database holds and runs none of it."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cache
from itertools import chain, repeat
from tempfile import TemporaryDirectory
from typing import IO, Any

from django.utils import timezone

from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec

Rows = Iterable[Sequence[Any]]

DIGITS = 15  # Excel rounds a number past these.
SHEET_ROWS, CELL_CHARS = 1_048_576, 32_767

FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
# Where Excel expects semicolons, a cell also begins after one or a line break, quoted or not.
INNER_FORMULA = re.compile(r'[;\r\n](?="*+[=+\-@][^;\r\n]*[(|!])')
MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember|t)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# Text that Excel would take for a value, and so change: 00123, 1E5, 3/4, +49 30, MAR1, true.
CONVERTED = re.compile(
    rf"(?![1-9]\d{{0,10}}$)(?=.*\d)(?:[\d .,/:%$€£()+\-]|(?<=\d)e|{MONTH}|[ap]m){{1,100}}+"
    r"|true|false|#N/A",
    re.I,
)


def plain_rows(columns: Sequence[str], rows: Rows) -> Iterator[Iterator[Any]]:
    zone = repeat(timezone.get_current_timezone())
    return (map(plain, row, zone) for row in chain([columns], rows))


def plain(value: Any, zone: tzinfo) -> Any:
    """Return None, text, or a number, date or time that a cell can hold exactly."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if abs(value) < 10**DIGITS else str(value)
    if isinstance(value, Decimal):
        fits = value.is_finite() and len(f"{value:f}".replace(".", "").strip("-0")) <= DIGITS
        return value if fits else f"{value:f}"
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, date):
        if isinstance(value, datetime) and value.tzinfo:
            value = timezone.make_naive(value, zone)
        return value if value.year > 1900 else str(value)
    if isinstance(value, time):
        return value.isoformat() if value.tzinfo else value
    if isinstance(value, timedelta):
        return value if value >= timedelta() else f"-{clock(-value)}"
    encoded = codec.encode(value)
    return codec.decode(encoded) if encoded.startswith(b'"') else encoded.decode()


def clock(duration: timedelta) -> str:
    hours, rest = divmod(duration, timedelta(hours=1))
    return f"{hours}{str(rest)[1:]}"


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        if CONVERTED.fullmatch(value):
            return f'="{value}"'
        return "'" * bool(FORMULA.match(value)) + INNER_FORMULA.sub(escape_formula, value)
    if isinstance(value, int):
        return value if abs(value) < 10**11 else f'="{value}"'  # Or it is shown as 1.23E+11.
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime | time):  # With a fraction, Excel shows no hours.
        return value.replace(microsecond=0)
    return clock(value) if isinstance(value, timedelta) else value


def escape_formula(separator: re.Match[str]) -> str:
    return f"{separator[0]}'"


def write_csv(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    # Excel reads UTF-8 only after a byte-order mark.
    text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    csv.writer(text).writerows(map(csv_cell, row) for row in plain_rows(columns, rows))
    text.detach()


def number_format(value: Any) -> str:
    match value:
        case datetime():
            return "yyyy-mm-dd hh:mm:ss"
        case date():
            return "yyyy-mm-dd"
        case time():
            return "hh:mm:ss"
        case timedelta():
            return "[h]:mm:ss"
        case Decimal() if places := len(f"{value:f}".partition(".")[2]):
            return "0." + "0" * places
        case float() | bool():
            return "General"
    return "0"


def write_xlsx(file: IO[bytes], columns: Sequence[str], rows: Rows) -> None:
    from xlsxwriter import Workbook

    with TemporaryDirectory() as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        style = cache(lambda spelling: book.add_format({"num_format": spelling}))
        sheet.set_row(0, None, book.add_format({"bold": True}))
        sheet.set_column(0, len(columns) - 1, 19)  # A date that does not fit is shown as ####.
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(plain_rows(columns, rows)):
            if number == SHEET_ROWS:
                raise ToolError(f"A sheet holds {SHEET_ROWS:,} rows. Export as CSV.")
            for place, value in enumerate(row):
                if isinstance(value, str):
                    if len(value) > CELL_CHARS:
                        raise ToolError(f"{columns[place]} is too long for a cell. Export as CSV.")
                    write_text(sheet, number, place, value)
                elif value is not None:
                    sheet.write(number, place, value, style(number_format(value)))
        book.close()


def write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # The library would take this for its own markup, and put it in the file unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


FORMATS = {
    "csv": (write_csv, "text/csv; charset=utf-8"),
    "xlsx": (write_xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
}
