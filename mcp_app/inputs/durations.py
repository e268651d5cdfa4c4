"""Durations as people and models write them."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils.dateparse import parse_duration

from mcp_app.exceptions import quote

MEND = "Write it with units, as 1h 30m, or as PT1H30M or 01:30:00."
UNITS = {
    "weeks": "w|weeks?",
    "days": "d|days?",
    "hours": "h|hrs?|hours?",
    "minutes": "m|mins?|minutes?",
    "seconds": "s|secs?|seconds?",
}
WORDS = re.compile(
    "".join(rf"(?:(?P<{unit}>\d+(?:\.\d+)?) ?(?:{names})[ ,:]*)?" for unit, names in UNITS.items())
)
# Django reads 1:30 as 90 seconds, pydantic as 90 minutes, and both take a bare number for seconds.
NO_UNIT = re.compile(r"[-+]?[\d.,]+|[^:]*:[^:]*")


def read_duration(value: Any) -> timedelta:
    """Never guess a unit: raise ValueError."""
    text, duration = str(value).strip().lower(), None
    with suppress(ValueError, OverflowError):
        if len(text) > 64 or not re.search(r"\d", text):
            raise ValueError
        if words := WORDS.fullmatch(text):
            duration = timedelta(**{unit: float(n) for unit, n in words.groupdict("0").items()})
        else:
            duration = parse_duration(text.upper() if "p" in text else text)
    if duration is None or abs(duration.days) >= 10**7:
        raise ValueError(f"{quote(value)} is not a duration. {MEND}")
    if duration and not words and NO_UNIT.fullmatch(text):
        raise ValueError(f"The unit of {quote(value)} is ambiguous. {MEND}")
    return duration
