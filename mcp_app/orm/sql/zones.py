"""Making a statement's dates and times those of the active time zone.

PostgreSQL is told the zone. SQLite and MySQL know none, so there a stored datetime is compared and
sorted as it is, and shifted wherever anything else is done with it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import DateTimeField, Lookup
from django.db.models.functions import Cast
from django.db.models.sql import Query
from django.utils import timezone

from mcp_app.exceptions import ToolError
from mcp_app.orm.read.lookups import require_time_zones
from mcp_app.orm.sql.names import Operand
from mcp_app.orm.sql.tables import VisibleTable

CLOCKS = {"date": "%Y-%m-%d", "time": "%H:%M:%S", "datetime": "%Y-%m-%d %H:%M:%S"}
AS_STORED = re.compile(r"[-0-9]{10}( [0-9:.]+)?")


class Zone:
    def __init__(self, connection: Any):
        self.connection = connection
        self.active = timezone.get_current_timezone()
        self.name = timezone.get_current_timezone_name()
        self.differs = settings.USE_TZ and self.name != connection.timezone_name
        self.is_shifted = self.differs and connection.vendor != "postgresql"
        self.moment = datetime.now(self.active).replace(microsecond=0)

    @property
    def known_name(self) -> str:
        """The zone's name in the tz database, where the sign of a fixed offset is reversed."""
        if isinstance(self.active, ZoneInfo):
            return self.name
        hours, rest = divmod(self.moment.utcoffset() or timedelta(), timedelta(hours=1))
        if rest:
            raise ToolError(f"SQL needs a named time zone, and the active one is {self.name}.")
        return f"Etc/GMT{-hours:+d}"

    def local(self, sql: str) -> str:
        if self.connection.vendor == "sqlite":
            return f"mcp_local({sql})"
        return self.convert(sql, self.connection.timezone_name, self.known_name)

    def convert(self, sql: str, source: str, target: str) -> str:
        require_time_zones("datetime", self.connection)
        return sql if source == target else f"CONVERT_TZ({sql}, '{source}', '{target}')"

    def shift(self, text: Any) -> Any:
        """SQLite's ``mcp_local()``. It may see hidden rows, so it never fails."""
        try:
            moment = datetime.fromisoformat(text)
            moment = moment if moment.tzinfo else moment.replace(tzinfo=self.connection.timezone)
            return str(moment.astimezone(self.active).replace(tzinfo=None))
        except (TypeError, ValueError, OverflowError):
            return text

    def unshift(self, text: Any) -> Any:
        """SQLite's ``mcp_stored()``, the reverse of ``shift()``."""
        try:
            return self.as_stored(datetime.fromisoformat(text))
        except (TypeError, ValueError, OverflowError):
            return text

    def now(self, kind: str) -> Operand:
        prefix = kind.replace("datetime", "timestamp") if self.connection.vendor == "mysql" else ""
        text = self.moment.strftime(CLOCKS[kind])
        value = Operand(f"{prefix.upper()} '{text}'".strip(), kind, is_safe=True)
        if kind == "datetime" and self.is_shifted:
            value.stored = f"{prefix.upper()} '{self.as_stored(self.moment)}'".strip()
        return value

    def as_stored(self, moment: datetime) -> str:
        if settings.USE_TZ:
            moment = moment if moment.tzinfo else moment.replace(tzinfo=self.active)
            moment = moment.astimezone(self.connection.timezone)
        elif moment.tzinfo:
            moment = moment.astimezone(self.active)
        return str(moment.replace(tzinfo=None))

    def comparable(self, value: Operand) -> str:
        """Return what to compare with a datetime's ``key``, or nothing."""
        if value.kind == "datetime":
            return value.stored if self.is_shifted else value.sql
        text = value.literal or ""
        if not self.is_shifted and value.kind == "string" and AS_STORED.fullmatch(text):
            return value.sql  # Other programs store a day alone, or a fraction of one digit.
        with suppress(ValueError, OverflowError):
            if value.kind == "string" and text[4:5] == "-":
                stored = self.as_stored(datetime.fromisoformat(text))
                # To SQLite a day is a text that comes just before that day's first moment.
                is_day = len(text) == 10 and self.connection.vendor == "sqlite"
                return f"'{stored[:-1] if is_day else stored}'"
        return ""

    def check_scope(self, table: VisibleTable) -> None:
        """PostgreSQL's zone holds for a scope too, which must not come to mean other rows."""
        if self.differs and not self.is_shifted:
            scopes = [table.scope, *(scope for _, scope, _ in table.ends)]
            if any(map(rests_on_zone, (p for s in scopes for p in parts(s.source.queryset.query)))):
                raise ToolError(
                    f"SQL cannot read {table.scope.name} in this time zone, since its queryset "
                    "leaves it to the database to turn a datetime into a date. Use query_records. "
                    "For the project: write TruncDate() in the place of that cast or comparison."
                )


def parts(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, Query):
        inner = [node.where, *node.annotations.values(), *node.combined_queries]
    else:
        inner = node.get_source_expressions() if hasattr(node, "get_source_expressions") else []
    for part in inner:
        yield from parts(part)


def rests_on_zone(node: Any) -> bool:
    if not isinstance(node, Lookup | Cast):
        return False
    sides = [*node.get_source_expressions(), *([node] if isinstance(node, Cast) else [])]
    fields = [getattr(side, "output_field", None) for side in sides]
    return len({isinstance(field, DateTimeField) for field in fields if field}) > 1
