"""The functions that SQLite lacks, made for one statement."""

import statistics
from array import array
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from mcp_app.orm.sql.growth import MAX_COLLECTED_BYTES
from mcp_app.orm.sql.zones import Zone

MAX_SAMPLE = 2_000_000


def percentile(numbers: Any, fraction: float = 0.5) -> float:
    if not 0 <= fraction <= 1:
        raise ValueError("A percentile is from 0 to 1.")
    ordered = sorted(numbers)
    place, rest = divmod(fraction * (len(ordered) - 1), 1)
    low, high = ordered[int(place)], ordered[int(place) + bool(rest)]
    return float(low + (high - low) * rest)


def variance(numbers: Any, *, lost: int, power: float) -> float | None:
    mean, count = statistics.fmean(numbers), len(numbers) - lost
    return (sum((number - mean) ** 2 for number in numbers) / count) ** power if count else None


MEASURES: dict[str, Callable[..., float | None]] = {
    "median": percentile,
    "percentile_cont": percentile,
    "stddev": partial(variance, lost=1, power=0.5),
    "stddev_pop": partial(variance, lost=0, power=0.5),
    "stddev_samp": partial(variance, lost=1, power=0.5),
    "var_pop": partial(variance, lost=0, power=1),
    "var_samp": partial(variance, lost=1, power=1),
    "variance": partial(variance, lost=1, power=1),
}


class Budget:
    is_spent = False

    def __init__(self, size: int):
        self.left = size

    def spend(self, size: int) -> bool:
        self.left -= size
        if self.left < 0:
            self.is_spent = True
            raise OverflowError
        return True


class Series:
    def __init__(self, measure: Callable[..., float | None], budget: Budget):
        self.measure = measure
        self.budget = budget
        self.numbers = array("d")
        self.options: tuple[Any, ...] = ()

    def step(self, number: Any, *options: Any) -> None:
        if number is not None and self.budget.spend(MAX_COLLECTED_BYTES // MAX_SAMPLE):
            self.numbers.append(number)
            self.options = options

    @cached_property
    def result(self) -> float | None:
        """A window is a whole partition, so this is asked for only after the last step."""
        return self.measure(self.numbers, *self.options) if self.numbers else None

    def value(self) -> float | None:
        return self.result

    def finalize(self) -> float | None:
        self.budget.left += len(self.numbers) * (MAX_COLLECTED_BYTES // MAX_SAMPLE)
        return self.result


def define(driver: Any, sql: str, zone: Zone, budget: Budget) -> None:
    """Give the connection those of our functions that the statement names."""
    if "mcp_local(" in sql:
        driver.create_function("mcp_local", 1, zone.shift, deterministic=True)
    if "mcp_stored(" in sql:
        driver.create_function("mcp_stored", 1, zone.unshift, deterministic=True)
    if "mcp_spend(" in sql:
        driver.create_function("mcp_spend", 1, budget.spend)
    for name, measure in MEASURES.items():
        if f"mcp_{name}(" in sql:
            driver.create_window_function(f"mcp_{name}", -1, partial(Series, measure, budget))
