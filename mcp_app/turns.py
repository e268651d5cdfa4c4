"""Fair shares of the pool, so that one slow tool or one greedy user cannot fill it."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mcp_app.conf import conf
from mcp_app.exceptions import Refusal

# A waiting call keeps its arguments in memory, so it takes a place for each so many bytes.
BYTES_PER_PLACE = 64 * 1024


@dataclass(slots=True, eq=False)
class Turn:
    """One call's claim on a thread. If it has to wait, ``start`` is called when it may go."""

    user: str
    component: object
    start: Callable[[], object]
    size: int = 0
    is_running: bool = False

    @property
    def places(self) -> int:
        return 1 + self.size // BYTES_PER_PLACE


class Shares:
    """Nobody may hold more than is left free: one gets half at most, the next half of the rest."""

    def __init__(self) -> None:
        self.total = 0
        self.held: dict[object, int] = {}

    def has_room(self, turn: Turn, capacity: int) -> bool:
        if 2 * self.total < capacity:  # Then nobody holds as much as is free.
            return True
        free, held = capacity - self.total, self.held.get
        return held(turn.user, 0) < free and held(turn.component, 0) < free

    def add(self, turn: Turn, amount: int) -> None:
        self.total += amount
        held = self.held
        for holder in (turn.user, turn.component):
            if count := held.pop(holder, 0) + amount:
                held[holder] = count


class Turns:
    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.threads = Shares()
        self.places = Shares()
        # A line for each user and component, since only its head need be looked at.
        self.lines: dict[tuple[str, object], dict[Turn, None]] = {}

    def take(self, turn: Turn) -> bool:
        """Return whether the call may run now; if not, it waits. Either way, ``end()`` it."""
        with self.lock:
            if self.threads.has_room(turn, conf.THREADS):
                self.threads.add(turn, 1)
                turn.is_running = True
            elif self.places.has_room(turn, conf.MAX_QUEUE):
                self.places.add(turn, turn.places)
                self.lines.setdefault((turn.user, turn.component), {})[turn] = None
            else:
                message = "Too many calls of yours, or of this tool, are waiting. Try again soon."
                raise Refusal(429, message, headers={"Retry-After": "1"})
            return turn.is_running

    def end(self, turn: Turn) -> None:
        with self.lock:
            if not turn.is_running:
                return self.stop_waiting(turn)
            turn.is_running = False
            self.threads.add(turn, -1)
            admitted = self.admit() if self.lines else ()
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

    def admit(self) -> Iterable[Turn]:
        admitted = []
        while turn := self.find_ready():
            self.stop_waiting(turn)
            self.threads.add(turn, 1)
            turn.is_running = True
            admitted.append(turn)
        return admitted

    def find_ready(self) -> Turn | None:
        heads = (next(iter(line)) for line in self.lines.values())
        return next((turn for turn in heads if self.threads.has_room(turn, conf.THREADS)), None)


turns = Turns()
