"""A reader's place in a table whose rows may commit out of the order of their ids."""

from collections.abc import Iterable
from time import monotonic
from typing import NamedTuple

from django.db.models import Q

GAP_SECONDS = 10
MAX_GAPS = 200


class SkippedIds(NamedTuple):
    """Ids that were skipped. They are looked for until ``until``, then taken as rolled back."""

    first: int
    last: int
    until: float


class Cursor:
    def __init__(self, last: int):
        self.last = last
        self.gaps: list[SkippedIds] = []

    def unseen(self) -> Q:
        gaps = [Q(pk__range=(gap.first, gap.last)) for gap in self.gaps]
        return Q(*gaps, pk__gt=self.last, _connector=Q.OR)

    def advance(self, ids: Iterable[int]) -> None:
        """Take note of what ``unseen()`` found, in rising order."""
        now = monotonic()
        for pk in ids:
            if pk <= self.last:
                self.gaps = [part for gap in self.gaps for part in without(gap, pk)]
                continue
            if pk > self.last + 1:
                self.gaps.append(SkippedIds(self.last + 1, pk - 1, now + GAP_SECONDS))
            self.last = pk
        self.gaps = [gap for gap in self.gaps[-MAX_GAPS:] if gap.until > now]


def without(gap: SkippedIds, pk: int) -> list[SkippedIds]:
    if not gap.first <= pk <= gap.last:
        return [gap]
    parts = gap._replace(last=pk - 1), gap._replace(first=pk + 1)
    return [part for part in parts if part.first <= part.last]
