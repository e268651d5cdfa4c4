"""The aggregate functions. The parser, the planner and the tool's description read this table."""

from collections.abc import Callable
from typing import NamedTuple

from django.db import models

from mcp_app.exceptions import ToolError
from mcp_app.orm.aggregate.arithmetic import DURATION, EVERY_ROW, Arithmetic, Value
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.fragments import Sql, compose

ORDERED = ("number", *NUMBERS, "string", "date", "datetime", "time", "duration")
ADDED = ("number", *NUMBERS, "duration")


class Aggregate(NamedTuple):
    compile: Callable[[Arithmetic, Value], Value]
    kinds: tuple[str, ...] = ()  # What it takes; anything, if empty.
    use: str = ""  # What a project's own field must be good for; see ``FieldAdapter.uses``.
    ignores_repeats: bool = False  # A row that a join repeats does not change it.


def count(math: Arithmetic, value: Value) -> Value:
    is_every_row = value.sql is EVERY_ROW
    return Value(Sql("COUNT(*)") if is_every_row else compose("COUNT({})", value.sql), "number")


def count_distinct(math: Arithmetic, value: Value) -> Value:
    return Value(compose("COUNT(DISTINCT {})", value.sql), "number")


def total(math: Arithmetic, value: Value) -> Value:
    if value.kind == "duration":
        return math.duration(models.Sum(compose("{}", value.sql, field=DURATION)))
    return value.through("SUM({})")


def average(math: Arithmetic, value: Value) -> Value:
    if value.kind == "duration":
        return math.duration(models.Avg(compose("{}", value.sql, field=DURATION)))
    if value.kind != "number":  # A project's field may not be able to hold a fraction.
        raise ToolError(f"avg() cannot be taken of a value of type {value.kind}.")
    if math.connection.vendor == "mysql":  # It would keep only four more places.
        return math.inexact(value).through("AVG({})")
    return math.inexact(value.through("AVG({})"))


AGGREGATES = {
    "count": Aggregate(count),
    "count_distinct": Aggregate(count_distinct, use="group", ignores_repeats=True),
    "sum": Aggregate(total, ADDED, "sum"),
    "avg": Aggregate(average, ADDED, "sum"),
    "min": Aggregate(lambda _, value: value.through("MIN({})"), ORDERED, "order", True),
    "max": Aggregate(lambda _, value: value.through("MAX({})"), ORDERED, "order", True),
}


def apply(function: str, math: Arithmetic, value: Value) -> Value:
    aggregate = AGGREGATES[function]
    if aggregate.kinds and value.kind.removeprefix("custom ") not in aggregate.kinds:
        raise ToolError(f"{function}() cannot be taken of a value of type {value.kind}.")
    return aggregate.compile(math, value)
