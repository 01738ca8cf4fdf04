"""Find a repeated id among many millions, in eight bytes an id."""

from collections.abc import Sequence
from typing import Any

_MARKS = 2**24


class SeenIds:
    """Keeps hashes only, so the caller confirms a repeat by finding the earlier row."""

    def __init__(self) -> None:
        import numpy as np

        self._runs: list[Any] = []  # sorted arrays, the longest first
        self._marks = np.zeros(_MARKS, bool)  # by a hash's last bits; it spares most the search

    def add(self, ids: Sequence[str]) -> list[int]:
        """Remember `ids`, and return the positions of those that seem to have come before."""
        import numpy as np

        run = np.fromiter(map(hash, ids), np.int64, len(ids))
        run.sort()
        marks = run & (_MARKS - 1)
        suspects, before = run[self._marks[marks]], set()
        for older in self._runs:
            nearest = older.take(older.searchsorted(suspects), mode="clip")
            before.update(suspects[nearest == suspects].tolist())
        repeats = []
        if before or (run[1:] == run[:-1]).any():
            for position, value in enumerate(map(hash, ids)):
                if value in before:
                    repeats.append(position)
                before.add(value)
        self._marks[marks] = True
        # Only runs of like size are merged, or the time would grow with the square of the ids.
        while self._runs and len(self._runs[-1]) < 8 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")  # merges the two sorted runs in one pass
        self._runs += [run] if ids else []
        return repeats
