"""The audit log in figures: calls, errors and latency over time, and the busiest components."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Q, Sum
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from mcp_app.models import AuditEntry

Outcome = AuditEntry.Outcome
REFUSED = Q(outcome__in=[Outcome.REFUSED, Outcome.LIMITED])
FAILED = Q(outcome__in=[Outcome.ERROR, Outcome.CRASHED, Outcome.LOST])


class Period(NamedTuple):
    label: Any
    step: timedelta
    steps: int
    date_format: str


PERIODS = {
    "hour": Period(_("Last hour"), timedelta(minutes=2), 30, "TIME_FORMAT"),
    "day": Period(_("24 hours"), timedelta(hours=1), 24, "TIME_FORMAT"),
    "week": Period(_("7 days"), timedelta(hours=6), 28, "SHORT_DATETIME_FORMAT"),
    "month": Period(_("30 days"), timedelta(days=1), 30, "MONTH_DAY_FORMAT"),
}
BUSIEST = 10


@dataclass
class Tally:
    calls: int = 0
    errors: int = 0
    milliseconds: float = 0
    refusals: int = 0

    def add(self, calls: int, errors: int, milliseconds: float) -> None:
        self.calls += calls
        self.errors += errors
        self.milliseconds += milliseconds

    @property
    def latency(self) -> float:
        return self.milliseconds / self.calls if self.calls else 0


class Activity:
    def __init__(self, period: Period):
        self.total = Tally()
        self.steps: dict[datetime, Tally] = {}
        self.components: dict[tuple[str, str], Tally] = defaultdict(Tally)
        now = timezone.now()
        local = timezone.localtime(now) if timezone.is_aware(now) else now
        since_midnight = local - local.replace(hour=0, minute=0, second=0, microsecond=0)
        latest = now - since_midnight % period.step
        for back in reversed(range(period.steps)):
            self.count(latest - back * period.step, period.step)

    def count(self, start: datetime, length: timedelta) -> None:
        """A query for each step, since truncating every row's time costs far more."""
        step = self.steps[start] = Tally()
        entries = AuditEntry.objects.filter(created_at__gte=start, created_at__lt=start + length)
        step.refusals = entries.filter(REFUSED).aggregate(calls=Sum("count", default=0))["calls"]
        self.total.refusals += step.refusals
        answered = entries.exclude(REFUSED).exclude(detail__startswith=AuditEntry.COMMAND)
        grouped = answered.values_list("server", "component").annotate(
            calls=Count("*"),
            errors=Count("pk", filter=FAILED),
            milliseconds=Sum("duration"),
        )
        for server, component, *sums in grouped:
            for tally in (self.total, step, self.components[server, component]):
                tally.add(*sums)

    def busiest(self) -> list[tuple[tuple[str, str], Tally]]:
        return sorted(self.components.items(), key=lambda item: -item[1].calls)[:BUSIEST]

    def charts(self) -> list[dict[str, Any]]:
        return [
            self.chart(_("Calls"), "info", lambda tally: tally.calls),
            self.chart(_("Errors"), "bad", lambda tally: tally.errors),
            self.chart(_("Refusals"), "warning", lambda tally: tally.refusals),
            self.chart(_("Mean latency"), "plain", lambda tally: tally.latency, unit=_("ms")),
        ]

    def chart(
        self, title: Any, tone: str, measure: Callable[[Tally], float], unit: Any = ""
    ) -> dict[str, Any]:
        """Bars in a box that is 100 high, and 10 wide for each."""
        peak = max(map(measure, self.steps.values()))
        bars = []
        for position, (start, tally) in enumerate(self.steps.items()):
            value = measure(tally)
            height = max(2, round(100 * value / peak)) if value else 0
            bars.append({"start": start, "value": value, "x": 10 * position, "y": 100 - height})
        figures = {"total": measure(self.total), "peak": peak, "width": 10 * len(bars)}
        return {"title": title, "tone": tone, "unit": unit, "bars": bars, **figures}
