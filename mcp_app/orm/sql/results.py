"""Running a caller's statement, and converting what it gives."""

import math
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db import DatabaseError

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.orm import execution
from mcp_app.orm.fields.output import Column, Converter, approximate, as_json, encode, localized
from mcp_app.orm.policy.access import Access
from mcp_app.orm.read import pages
from mcp_app.orm.read.execution import TOO_LARGE
from mcp_app.orm.sql import errors, growth, parsing, sqlite
from mcp_app.orm.sql.names import Frame, Operand
from mcp_app.orm.sql.selects import Select
from mcp_app.orm.sql.statement import Rewrite
from mcp_app.orm.sql.tables import Catalog
from mcp_app.runtime.request import MCPRequest
from mcp_app.runtime.statements import ReadOnly

JSONB = 3802  # Django leaves it to its fields to decode PostgreSQL's type of this number.
PLAIN = (int, str, bool, type(None))


class PreparedSelect:
    """A statement that is ready to run, and gives at most ``most`` rows."""

    def __init__(self, request: MCPRequest, text: Any, parameters: Mapping[str, Any], most: int):
        if not isinstance(text, str) or len(text) > parsing.MAX_LENGTH:
            raise ToolError(f"'sql' must be a text of at most {parsing.MAX_LENGTH:,} characters.")
        catalog = Catalog(Access(request), text)
        self.connection = catalog.connection
        if self.connection.vendor not in parsing.DIALECTS:
            raise ToolError("SQL cannot be run on this database. Use query_records.")
        self.most = most
        self.statement = Rewrite(catalog, parameters)
        select = Select(self.statement, Frame())
        select.most = most
        try:
            query = select.query(parsing.parse(text, self.connection.vendor))
        except RecursionError:
            raise ToolError(parsing.TOO_DEEP) from None
        self.sql, self.params = self.statement.finish(query.sql)
        self.columns = [output.name for output in query.outputs]
        self.values = [output.value for output in query.outputs]
        # A cursor on the server would cost PostgreSQL its parallel plans.
        row = sum(value.size for value in self.values)
        self.is_large = row >= growth.STORED or row * most > pages.MAX_FETCHED
        self.is_large |= self.statement.is_unlimited
        self.types: list[Any] = []

    def batches(self, seconds: float | None = None) -> Generator[execution.Rows, None, None]:
        connection, statement = self.connection, self.statement
        budget = sqlite.Budget(growth.MAX_COLLECTED_BYTES)
        cursor = execution.streaming_cursor(connection) if self.is_large else connection.cursor()
        # Compiling a long expression takes longer than running it, and cannot be cancelled.
        settings = [
            "SET LOCAL jit = off",
            *["SET LOCAL mcp_app.collected = 0"] * statement.collects,
        ]
        if statement.zone.differs and connection.vendor == "postgresql":
            settings.append(f"SET LOCAL TIME ZONE '{statement.zone.known_name}'")
        is_brief = not (self.is_large or statement.zone.differs)
        if connection.vendor == "sqlite":
            sqlite.define(connection.connection, self.sql, statement.zone, budget)
        try:
            with execution.reading(connection, seconds, settings, is_brief=is_brief), cursor:
                cursor.execute(ReadOnly(self.sql), self.params)
                left = self.most
                for rows in execution.batches(cursor):
                    self.types = self.types or [column[1] for column in cursor.description]
                    yield rows
                    if (left := left - len(rows)) < 0:
                        return
                if connection.vendor == "mysql":
                    self.heed_warnings()
        except DatabaseError as error:
            if budget.is_spent:
                raise ToolError(errors.COLLECTS_TOO_MUCH) from None
            if explained := errors.explain(error, statement):
                raise explained from None
            raise
        except (ValueError, OverflowError):  # From the driver's converters.
            raise ToolError(errors.OUT_OF_RANGE) from None

    def heed_warnings(self) -> None:
        if self.connection.connection.warning_count():
            for _, code, _ in execution.control(self.connection, "SHOW WARNINGS"):
                if code in errors.MYSQL_WARNINGS:
                    raise ToolError(errors.MYSQL_WARNINGS[code])

    def convert(self, rows: execution.Rows, *, is_typed: bool) -> list[tuple[Any, ...]]:
        """Return rows of JSON's values, or with ``is_typed`` of Python's."""
        columns = zip(self.values, self.types, zip(*rows, strict=True), strict=False)
        return list(zip(*(self.column(*column, is_typed) for column in columns), strict=True))

    def column(self, value: Operand, code: Any, cells: Column, is_typed: bool) -> Column:
        connection = self.connection
        if value.member and value.kind != "datetime":
            with suppress(
                TypeError, ValueError, ArithmeticError
            ):  # SQLite holds any value anywhere.
                return Converter(value.member.source, connection, is_typed=is_typed)(
                    cells, connection
                )
        read = self.reader(value, code)
        cells = [None if cell is None else read(cell) for cell in cells]
        if is_typed:
            return [as_json(c) if isinstance(c, list | dict | bytes) else c for c in cells]
        return [cell if type(cell) in (*PLAIN, float) else as_json(cell) for cell in cells]

    def reader(self, value: Operand, code: Any) -> Callable[[Any], Any]:
        is_postgresql = self.connection.vendor == "postgresql"
        if code == JSONB if is_postgresql else value.kind == "json":
            return decoded
        if value.kind == "datetime" and not is_postgresql:
            return lambda cell: self.moment(cell, bool(value.stored))
        if value.kind == "duration" and not is_postgresql:
            return lambda cell: timedelta(microseconds=round(cell))
        return lambda cell: self.cell(cell, value)

    def moment(self, cell: Any, is_stored: bool) -> Any:
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell) if isinstance(cell, str) else cell
        if not isinstance(cell, datetime) or self.connection.timezone is None:
            return cell
        zone = self.connection.timezone if is_stored else self.statement.zone.active
        return localized([cell if cell.tzinfo else cell.replace(tzinfo=zone)])[0]

    def cell(self, cell: Any, value: Operand) -> Any:
        if isinstance(cell, list):
            return [
                self.cell(item, Operand("", "decimal" * isinstance(item, Decimal))) for item in cell
            ]
        if isinstance(cell, datetime) and cell.tzinfo:
            # Django labels it with the connection's zone, whichever the statement ran in.
            return cell.replace(tzinfo=self.statement.zone.active)
        if type(cell) not in (int, float, Decimal):
            return cell
        if not math.isfinite(cell) and not Decimal(cell).is_finite():
            return str(Decimal(cell))
        if value.stored and value.kind == "decimal":
            if isinstance(cell, float) and abs(cell) >= 2**53:
                raise ToolError(TOO_LARGE)
            cell = Decimal(cell).scaleb(-(value.places or 0))
        if value.kind == "decimal":
            is_exact = value.places is not None and isinstance(cell, Decimal)
            return Decimal(
                f"{cell or 0:.{value.places}f}"
                if is_exact
                else approximate(cell, value.places or 0)
            )
        if isinstance(cell, Decimal) and cell.adjusted() < sys.float_info.max_10_exp:
            return int(cell) if cell == cell.to_integral_value() else float(cell)
        return cell


def decoded(cell: Any) -> Any:
    try:
        return codec.decode(cell)
    except Exception:
        return cell


def page(request: MCPRequest, text: Any, parameters: Mapping[str, Any]) -> bytes:
    """Return the first rows that fit in a result."""
    reading = PreparedSelect(request, text, parameters, conf.MAX_ROWS + 1)
    rows: list[Any] = []
    size, has_more = 0, False
    with closing(reading.batches()) as batches:
        for batch in batches:
            rows += batch
            size += len(repr(batch)) if reading.is_large else 0
            if has_more := size > pages.MAX_FETCHED // 4 or len(rows) > conf.MAX_ROWS + 1:
                break
    has_more = has_more or len(rows) > conf.MAX_ROWS
    rows = reading.convert(rows[: conf.MAX_ROWS], is_typed=False)
    notes = list(reading.statement.notes)[:5]
    reserved = len(codec.encode(notes)) + 200
    result, cuts = pages.fit_table(reading.columns, rows, reserved=reserved)
    if has_more or len(result["rows"]) < len(rows):
        notes.append(
            f"Cut to the first {len(result['rows'])} rows. Aggregate or filter, go on with "
            "ORDER BY and OFFSET, or export."
        )
    if pages.CUT_VALUES in cuts:
        notes.append('Values that end in "…[cut at N]" are cut; substr() gives the rest.')
    return encode(result | {"note": " ".join(notes)} if notes else result)


def every_row(
    request: MCPRequest, text: Any, parameters: Mapping[str, Any]
) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """Return the columns, and all rows as Python's values, in flat memory."""
    reading = PreparedSelect(request, text, parameters, conf.MAX_EXPORT_ROWS + 1)
    batches = execution.spooled(reading.batches(conf.EXPORT_TIMEOUT))
    return reading.columns, (r for rows in batches for r in reading.convert(rows, is_typed=True))
