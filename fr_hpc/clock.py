"""Measure for how long something is under way."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class BusyClock:
    """Adds up the time during which at least one caller, in any thread, is inside `running`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._inside = 0
        self._since = self._total_s = 0.0

    @property
    def busy_s(self) -> float:
        with self._lock:
            return self._total_s + (time.perf_counter() - self._since if self._inside else 0.0)

    @property
    def is_running(self) -> bool:
        return self._inside > 0

    @contextmanager
    def running(self) -> Iterator[None]:
        self._change(+1)
        try:
            yield
        finally:
            self._change(-1)

    def _change(self, callers: int) -> None:
        with self._lock:
            self._total_s, self._since = self.busy_s, time.perf_counter()
            self._inside += callers
