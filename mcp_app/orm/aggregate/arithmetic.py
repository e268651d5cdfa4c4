"""Arithmetic that gives the same answer on every database.

SQLite has no decimal type, so there an exact number travels as a whole count of its last place:
12.50 is 1250. Only a quotient, or a float, is approximate.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from django.db import models
from django.db.models.expressions import TemporalSubtraction

from mcp_app.exceptions import ToolError
from mcp_app.orm.fields.adapters import is_custom
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.fields.output import FLOAT_DIGITS, Column, Converter, approximate
from mcp_app.orm.fragments import Sql, compile_expression, compose
from mcp_app.orm.policy.members import Member
from mcp_app.orm.read.execution import TOO_LARGE

MAX_SQLITE_PLACES = 9  # More would leave too few of 64 bits for the whole part.
EVERY_ROW = Sql("1")
QUOTIENT = "(1.0 * {} / NULLIF({}, 0))"
DURATION: Any = models.DurationField()
NUMERIC: Any = models.DecimalField(max_digits=65, decimal_places=20)


class Value(NamedTuple):
    sql: Sql
    kind: str  # A field's kind; any number is "number".
    places: int = 0
    is_exact: bool = True
    is_decimal: bool = False  # Shown as text, as a DecimalField is.
    source: Any = None  # For what is no number: the expression that converts it.

    @property
    def field(self) -> Any:
        return NUMERIC if self.source is None else self.source.output_field

    def through(self, template: str, *others: Sql, **changes: Any) -> "Value":
        return self._replace(sql=compose(template, self.sql, *others), **changes)


class Arithmetic:
    def __init__(self, connection: Any):
        self.connection = connection
        self.is_sqlite = connection.vendor == "sqlite"

    def literal(self, number: Decimal) -> Value:
        places = max(0, -int(number.as_tuple().exponent))
        text = f"{number.scaleb(places) if self.is_sqlite else number:f}"
        return Value(Sql(text), "number", places)

    def column(self, sql: Sql, member: Member) -> Value:
        field, kind = member.output_field, member.kind
        if kind not in NUMBERS or is_custom(field):
            return Value(sql, f"custom {kind}" if is_custom(field) else kind, source=member.source)
        if kind != "decimal":
            return Value(sql, "number", is_exact=kind == "integer")
        places = field.decimal_places
        if places is None or (self.is_sqlite and places > MAX_SQLITE_PLACES):
            return Value(sql, "number", is_exact=False, is_decimal=True)
        value = Value(sql, "number", places, is_decimal=True)
        if not self.is_sqlite:
            return value
        if (field.max_digits or 99) > FLOAT_DIGITS:  # CAST would silently clamp a huge value.
            return value.through(f"ROUND({{}} * {10**places})")
        # Adding and taking away 1.5 * 2**52 rounds a float, at a fraction of ROUND()'s cost.
        magic = 3 * 2**51
        return value.through(f"(CAST({{}} * {10**places}.0 + {magic}.0 AS INTEGER) - {magic})")

    def inexact(self, value: Value) -> Value:
        if not value.is_exact:
            return value
        template = (
            f"({{}} / {10**value.places}.0)" if self.is_sqlite else "CAST({} AS DECIMAL(65, 20))"
        )
        return value.through(template, is_exact=False)

    def widened(self, value: Value) -> Sql:
        """Free a number from the range of its column, which may be small or unsigned."""
        if self.is_sqlite or not value.is_exact or value.places:
            return value.sql
        return compose("CAST({} AS DECIMAL(65, 0))", value.sql)

    def aligned(self, values: Sequence[Value]) -> list[Value]:
        places = max(value.places for value in values)
        shared = {"places": places, "is_decimal": any(value.is_decimal for value in values)}
        if not all(value.is_exact for value in values):
            return [self.inexact(value).through("{}", **shared) for value in values]
        factors = [10 ** (places - value.places) if self.is_sqlite else 1 for value in values]
        return [
            value.through("{}" if factor == 1 else f"{{}} * {factor}", **shared)
            for value, factor in zip(values, factors, strict=True)
        ]

    def apply(self, function: str, values: Sequence[Value]) -> Value:
        kinds = [value.kind for value in values]
        if function == "-" and kinds in (["date", "date"], ["datetime", "datetime"]):
            ends = [compose("{}", value.sql, field=value.field) for value in values]
            return self.duration(TemporalSubtraction(*ends))
        if function == "/" and kinds == ["duration", "number"]:
            return values[0].through(QUOTIENT, self.inexact(values[1]).sql)
        if other := next((kind for kind in kinds if kind != "number"), None):
            raise ToolError(
                f"{function!r} works on numbers, not on a value of type {other}. "
                "A date can also be taken from another, and a duration divided by a number."
            )
        first = values[0]
        match function:
            case "+" | "-":
                left, right = self.aligned(values)
                sql = compose(f"({{}} {function} {{}})", self.widened(left), self.widened(right))
                return left._replace(sql=sql)
            case "*":
                return self.multiply(*values)
            case "/":
                return self.divide(*values)
            case "coalesce":
                left, right = self.aligned(values)
                return left.through("COALESCE({}, {})", right.sql)
            case "abs":
                return first.through("ABS({})")
        return self.inexact(first)._replace(is_decimal=False)

    def multiply(self, left: Value, right: Value) -> Value:
        places = left.places + right.places
        is_exact = left.is_exact and right.is_exact
        if not is_exact or places > (MAX_SQLITE_PLACES if self.is_sqlite else 20):
            left, right = self.inexact(left), self.inexact(right)
            places, is_exact = max(left.places, right.places), False
        sql = compose("({} * {})", self.widened(left), right.sql)
        return Value(sql, "number", places, is_exact, left.is_decimal or right.is_decimal)

    def divide(self, left: Value, right: Value) -> Value:
        if right.is_exact and not right.places and right.sql.text in ("10", "100", "1000"):
            # A percentage of money is still exact.
            return self.multiply(left, self.literal(1 / Decimal(right.sql.text)))
        is_decimal = left.is_decimal or right.is_decimal
        return self.inexact(left).through(QUOTIENT, self.inexact(right).sql, is_decimal=is_decimal)

    def round(self, value: Value, places: int) -> Value:
        self.apply("abs", [value])
        if value.is_exact and places >= value.places:
            return value
        if not self.is_sqlite:
            template = f"ROUND(CAST({{}} AS DECIMAL(65, 20)), {places})"
        elif value.is_exact:
            template = f"ROUND({{}} / {10 ** (value.places - places)}.0)"
        else:
            # The inner rounding drops the noise that would tip an exact half the wrong way.
            template = f"ROUND(ROUND({{}} * {10**places}, 7))"
        return value.through(template, places=places, is_exact=True)

    def duration(self, expression: Any) -> Value:
        sql = compile_expression(expression, self.connection)
        return Value(sql, "duration", source=Sql("", (), DURATION))

    def comparable(self, value: Value) -> Sql:
        """Return the value as a filter's lookups expect to find it."""
        if value.kind == "number" and self.is_sqlite:
            return compose("CAST({} AS NUMERIC)", self.inexact(value).sql, field=NUMERIC)
        return compose("{}", value.sql, field=value.field)

    def convert(self, value: Value, is_typed: bool, column: Column) -> Column:
        """Return the JSON for a column of results, or with ``is_typed`` Python's values."""
        if value.kind == "number":
            shown = [None if raw is None else self.show(value, raw) for raw in column]
            return (
                [text and Decimal(text) for text in shown]
                if is_typed and value.is_decimal
                else shown
            )
        if value.kind == "duration":  # An average has a fraction of a microsecond.
            column = [round(v) if isinstance(v, float | Decimal) else v for v in column]
        return Converter(value.source, self.connection, is_typed=is_typed)(column, self.connection)

    def show(self, value: Value, raw: Any) -> Any:
        if not value.is_exact:
            return (
                approximate(raw, value.places) if value.is_decimal else float(approximate(raw, 0))
            )
        if isinstance(raw, float) and abs(raw) >= 2**53:
            raise ToolError(TOO_LARGE)
        number = Decimal(int(raw)).scaleb(-value.places) if self.is_sqlite else Decimal(raw)
        if value.is_decimal:
            return f"{number or Decimal(0):.{value.places}f}"
        return float(number) if value.places else int(number)
