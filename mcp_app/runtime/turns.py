"""Fair shares of the pool, so that one slow tool or one greedy user cannot fill it."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from time import monotonic

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal

# A waiting call keeps its arguments in memory, so it takes a place for each so many bytes.
BYTES_PER_PLACE = 64 * 1024
# So long may a query wait on its thread: pausing, and signing in again, costs more than most do.
LINGERING = 0.05


@dataclass(slots=True, eq=False)
class Turn:
    """One call's claim on a thread. If it has to wait, ``start`` is called when it may go."""

    user: str
    component: object
    start: Callable[[], object]
    size: int = 0
    is_query: bool = False  # Its client chooses how hard the database works.
    began: float = field(default_factory=monotonic)

    @property
    def places(self) -> int:
        return 1 + self.size // BYTES_PER_PLACE


class Shares:
    """Nobody may hold more than is left free: one gets half at most, the next half of the rest."""

    def __init__(self, turns: Collection[Turn] = ()):
        self.total = len(turns)
        self.held = Counter(holder for turn in turns for holder in (turn.user, turn.component))

    def has_room(self, turn: Turn, capacity: int) -> bool:
        return max(self.held[turn.user], self.held[turn.component]) < capacity - self.total

    def add(self, turn: Turn, amount: int) -> None:
        self.total += amount
        for holder in (turn.user, turn.component):
            if count := self.held.pop(holder, 0) + amount:
                self.held[holder] = count


class Turns:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.running: set[Turn] = set()
        self.places = Shares()
        # A line for each user and component, since only its head need be looked at.
        self.lines: dict[tuple[str, object], dict[Turn, None]] = {}

    def take(self, turn: Turn) -> bool:
        """Return whether the call may run now; if not, it waits. Either way, ``end()`` it."""
        with self.lock:
            # While over half are free nobody can be at their share, so nothing need be counted.
            running, threads = self.running, conf.THREADS
            has_room = 2 * len(running) < threads or Shares(running).has_room(turn, threads)
            if has_room and self.may_query(turn):
                running.add(turn)
                return True
            if not self.places.has_room(turn, conf.MAX_QUEUE):
                message = "Too many calls of yours, or of this tool, are waiting. Try again soon."
                raise Refusal(429, message, headers={"Retry-After": "1"})
            self.places.add(turn, turn.places)
            self.lines.setdefault((turn.user, turn.component), {})[turn] = None
            if not turn.is_query or 2 * self.places.total > threads:
                return False
            admitted = threading.Event()
            start, turn.start = turn.start, admitted.set
        admitted.wait(LINGERING)
        with self.lock:
            turn.start = admitted.set if turn in self.running else start
            return turn in self.running

    def may_query(self, turn: Turn) -> bool:
        return not turn.is_query or len(self.queries_of(turn.user)) < conf.MAX_QUERIES_PER_USER

    def queries_of(self, user: str) -> list[Turn]:
        return [turn for turn in self.running.copy() if turn.is_query and turn.user == user]

    def end(self, turn: Turn) -> None:
        with self.lock:
            if turn not in self.running:
                return self.stop_waiting(turn)
            self.running.remove(turn)
            if not self.lines:
                return
            admitted = self.admit()
        for turn in admitted:
            turn.start()

    def stop_waiting(self, turn: Turn) -> None:
        key = turn.user, turn.component
        if turn in self.lines.get(key, ()):
            line = self.lines.pop(key)
            del line[turn]
            self.places.add(turn, -turn.places)
            if line:  # It goes behind the other lines.
                self.lines[key] = line

    def admit(self) -> list[Turn]:
        admitted, threads = [], Shares(self.running)
        while turn := self.find_ready(threads):
            self.stop_waiting(turn)
            self.running.add(turn)
            threads.add(turn, 1)
            admitted.append(turn)
        return admitted

    def find_ready(self, threads: Shares) -> Turn | None:
        heads = (next(iter(line)) for line in self.lines.values())
        ready = (t for t in heads if threads.has_room(t, conf.THREADS) and self.may_query(t))
        return next(ready, None)


turns = Turns()
