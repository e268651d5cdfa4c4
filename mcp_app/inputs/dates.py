"""Dates as people and models write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from mcp_app.exceptions import quote

MEND = "Write it as YYYY-MM-DD, or YYYY-MM-DDTHH:MM:SS with an optional offset."


def read_date(text: str) -> date | datetime:
    """Return a ``date``, or a ``datetime`` if a time is given. Never guess: raise ValueError."""
    text = text.strip()
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError):
        if re.match(r"[\d-]{8,10}[Tt ]", text):
            return datetime.fromisoformat(text)
    try:
        month_first, day_first = (spelled(text, dayfirst) for dayfirst in (False, True))
    except (ValueError, OverflowError):
        raise ValueError(f"{quote(text)} is not a whole date. {MEND}") from None
    if month_first != day_first and not re.match(r"\d{4}", text):
        readings = f"{month_first:%Y-%m-%d} or {day_first:%Y-%m-%d}"
        raise ValueError(f"{quote(text)} is ambiguous: it could be {readings}. {MEND}")
    return month_first


def spelled(text: str, dayfirst: bool) -> date | datetime:
    if len(text) > 64 or not re.search(r"\d{4}", text):
        raise ValueError
    # dateutil reads "UTC+2" as two hours behind.
    text = re.sub(r"(?i)(?:UTC|GMT)\s*(?=[+-])", "", text)
    # What the text leaves out comes from the default, so two defaults show what is missing.
    from dateutil import parser  # Most dates are ISO.

    one, other = (
        parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=zone)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
    )
    if one.date() != other.date():
        raise ValueError
    return one if one.hour == other.hour else one.date()


def zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset)) if offset else UTC
    if name:
        raise ValueError  # Abbreviations such as CST name several zones.
    return None
