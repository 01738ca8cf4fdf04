"""How fast work goes of late, to tell how long the rest will take."""

from collections import deque

MARKS_KEPT = 240


class Speedometer:
    """Measures from one rise of a count to a later one.

    Counting from the start would mislead: records that are batched together end together, so the
    first of them has taken nearly as long as all will.
    """

    def __init__(self) -> None:
        self._marks: deque[tuple[float, int]] = deque(maxlen=MARKS_KEPT)

    def note(self, now_s: float, count: int) -> None:
        if self._marks and count < self._marks[-1][1]:  # whoever counted has been replaced
            self._marks.clear()
        if count > (self._marks[-1][1] if self._marks else 0):
            self._marks.append((now_s, count))

    @property
    def per_s(self) -> float | None:
        """Over the later two thirds of the marks. None until there are two."""
        if len(self._marks) < 2:
            return None
        (then_s, then), (now_s, now) = self._marks[(len(self._marks) - 1) // 3], self._marks[-1]
        return (now - then) / (now_s - then_s)

    def uncounted(self, now_s: float) -> float:
        """The work that has likely been done since the count last rose: one such rise at most."""
        if not self.per_s:
            return 0.0
        (_, before), (last_s, last) = self._marks[-2], self._marks[-1]
        return min((now_s - last_s) * self.per_s, last - before)
