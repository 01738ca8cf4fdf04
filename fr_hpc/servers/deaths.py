"""Which of the servers' deaths count against `max_restarts`: those that no killer explains."""

from collections.abc import Hashable


class Deaths:
    """A suspect is a worker's record, or the request of a `Server` that is used by itself."""

    def __init__(self) -> None:
        self.mended: list[Hashable] = []  # the replica of each death, once its restart is over
        self._witnessed: dict[Hashable, set[int]] = {}  # by killers, and suspects not yet cleared
        self._killers = self._innocents = 0

    def suspect(self, suspect: Hashable, since: int) -> bool:
        """Whether there were deaths after the first `since`. If so, this may be why."""
        if deaths := range(since, len(self.mended)):
            self._witnessed.setdefault(suspect, set()).update(deaths)
        return bool(deaths)

    def settle(self, suspect: Hashable, *, is_killer: bool) -> None:
        self._killers += is_killer
        self._innocents += not is_killer
        # Where most of them kill it, the fault is the server's.
        if not is_killer or self._killers > self._innocents + 1:
            self._witnessed.pop(suspect, None)

    def unexplained(self, replica: Hashable) -> int:
        its = {number for number, where in enumerate(self.mended) if where == replica}
        return len(its.difference(*self._witnessed.values()))
