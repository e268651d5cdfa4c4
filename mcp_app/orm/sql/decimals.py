"""The types of numbers, and keeping decimals exact on SQLite, whose own are floating point."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

from django.db.models import DecimalField

from mcp_app.orm.aggregate import arithmetic
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.fragments import Sql
from mcp_app.orm.policy.members import Member
from mcp_app.orm.sql.names import Operand


def number_kind(values: Sequence[Operand]) -> str:
    """Return what arithmetic on these gives. A number written with a point goes with either."""
    kinds = {value.kind for value in values} - {"null"}
    if not kinds or not kinds.issubset(NUMBERS):
        return ""
    if any(value.kind == "float" and value.places is None and value.member for value in values):
        return "float"
    return next(kind for kind in ("decimal", "float", "integer") if kind in kinds)


@cache
def any_decimal(places: int) -> Member:
    return Member("", DecimalField(decimal_places=places))


class Decimals:
    def __init__(self, connection: Any):
        self.arithmetic = arithmetic.Arithmetic(connection)
        self.is_needed = connection.vendor == "sqlite"

    def units(self, value: Operand) -> str:
        """Return a column or a constant as a count of its last place, if that is needed."""
        if not (self.is_needed and value.places and value.places <= arithmetic.MAX_SQLITE_PLACES):
            return ""
        if value.literal:
            return self.arithmetic.literal(Decimal(value.literal)).sql.text
        is_own = value.member and not value.member.adapter
        member = value.member if is_own and value.member else any_decimal(value.places)
        return self.arithmetic.column(Sql(value.sql), member).sql.text

    def are_exact(self, values: Sequence[Operand]) -> bool:
        """Whether these are exact, and SQLite's own arithmetic on them would not be."""
        numbers = [value for value in values if value.kind != "null"]
        is_exact = all(v.kind in NUMBERS and (v.stored or v.places == 0) for v in numbers)
        return self.is_needed and is_exact and any(value.stored for value in numbers)

    def counted(self, value: Operand) -> arithmetic.Value:
        return arithmetic.Value(Sql(f"({value.stored or value.sql})"), "number", value.places or 0)

    def aligned(self, values: Sequence[Operand]) -> list[str]:
        return [each.sql.text for each in self.arithmetic.aligned(list(map(self.counted, values)))]

    def from_units(self, value: Operand, units: str, places: int) -> Operand:
        sql = self.arithmetic.inexact(arithmetic.Value(Sql(units), "number", places)).sql.text
        return replace(value, sql=sql, stored=units, places=places)

    def apply(self, operator: str, result: Operand, values: list[Operand]) -> Operand:
        exact = self.arithmetic.apply(operator, list(map(self.counted, values)))
        if not exact.is_exact:
            return result
        value = self.from_units(result, exact.sql.text, exact.places)
        # A rate such as 1 - 0.15 stays a float until it meets a decimal.
        return value if result.kind == "decimal" else replace(value, sql=result.sql)

    def round(self, result: Operand, value: Operand, places: int) -> Operand:
        number = self.counted(value)
        if not self.are_exact([value]):
            number = arithmetic.Value(Sql(f"({value.sql})"), "number", is_exact=False)
        exact = self.arithmetic.round(number, places)
        return self.from_units(result, exact.sql.text, exact.places)
