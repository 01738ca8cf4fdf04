"""Find a repeated id among many millions, in eight bytes an id."""

from typing import Any

_RECENT_LIMIT = 2**16


class SeenIds:
    """Keeps hashes only, so the caller confirms a repeat by finding the earlier row."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._older: Any = None  # a sorted array; small inputs never import numpy

    def add(self, ids: list[str]) -> list[int]:
        """Remember `ids`, and return the positions of those that seem to have come before."""
        hashes = list(map(hash, ids))
        fresh = set(hashes)
        before = (fresh & self._recent) | self._among_older(hashes)
        repeats = []
        if before or len(fresh) < len(hashes):
            for position, value in enumerate(hashes):
                if value in before:
                    repeats.append(position)
                before.add(value)
        self._recent |= fresh
        if len(self._recent) >= _RECENT_LIMIT:
            self._put_away()
        return repeats

    def _among_older(self, hashes: list[int]) -> set[int]:
        if self._older is None:
            return set()
        import numpy as np

        wanted = np.sort(np.array(hashes, np.int64))
        nearest = self._older.take(self._older.searchsorted(wanted), mode="clip")
        return set(wanted[nearest == wanted].tolist())

    def _put_away(self) -> None:
        import numpy as np

        recent = np.sort(np.fromiter(self._recent, np.int64, len(self._recent)))
        self._older = recent if self._older is None else np.concatenate([self._older, recent])
        self._older.sort(kind="stable")  # merges the two sorted runs in one pass
        self._recent.clear()
