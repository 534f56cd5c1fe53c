"""Where a run's time went."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopwatch:
    """Stages that run side by side each count in full."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.totals: dict[str, float] = defaultdict(float)
        self._clock, self._began = clock, clock()
        self._guard, self._inner = threading.Lock(), threading.local()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before, began = getattr(self._inner, "seconds", 0.0), self._clock()
        self._inner.seconds = 0.0
        try:
            yield
        finally:
            taken = self._clock() - began
            with self._guard:
                self.totals[name] += taken - self._inner.seconds
            self._inner.seconds = before + taken

    def summary(self) -> str:
        """Empty where no stage took a second."""
        parts = [f"{name} {duration(taken)}" for name, taken in self.totals.items() if taken >= 1]
        return f"took {duration(self._clock() - self._began)}: {', '.join(parts)}" if parts else ""


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
