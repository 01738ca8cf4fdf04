"""Which of a server's deaths a request explains, and which count against `max_restarts`.

Whatever is in flight at a death is a suspect. Suspects are sent again in smaller company, and then
alone, until they are answered or have killed the server twice by themselves.
"""

import time
from collections.abc import Hashable
from dataclasses import dataclass, field

# After one death an eighth as many go together. After two they go alone, as restarts take minutes.
_THINNING = 8


@dataclass(eq=False)
class Death:
    replica: int
    answers: int  # that it gave in this life
    was_alone: bool = False  # only one request was in flight
    suspects: set[Hashable] = field(default_factory=set)  # those not yet settled
    may_be_explained: bool = False
    is_explained: bool = False
    at: float = field(default_factory=time.monotonic)


class Deaths:
    """A suspect is any hashable that stands for a request or a record."""

    def __init__(self) -> None:
        self.all: list[Death] = []
        self._witnessed: dict[Hashable, list[Death]] = {}
        self._killers = self._innocents = 0

    def note(self, replica: int, answers: int, in_flight: set[Hashable]) -> None:
        # A server that died before its first answer may die of anything, so that counts at once.
        self.all.append(Death(replica, answers, len(in_flight) == 1, may_be_explained=answers > 0))
        for suspect in in_flight:
            self.suspect(suspect)

    def suspect(self, suspect: Hashable) -> None:
        """It was in flight at the latest death."""
        if suspect not in self.all[-1].suspects:
            self.all[-1].suspects.add(suspect)
            self._witnessed.setdefault(suspect, []).append(self.all[-1])

    def witnessed(self, suspect: Hashable) -> int:
        return len(self._witnessed.get(suspect, ()))

    def slots_for(self, suspect: Hashable, slots: int) -> int:
        """How many of the server's slots it takes, so that fewer others go with it."""
        return min(slots, (1, _THINNING, slots)[min(self.witnessed(suspect), 2)])

    def is_killer(self, suspect: Hashable) -> bool:
        """Whether it has killed the server twice alone.

        The two lives must differ in length, or else the server just dies after so many requests.
        """
        deaths = self._witnessed.get(suspect, ())
        return len({death.answers for death in deaths if death.was_alone and death.answers}) >= 2

    def settle(self, suspect: Hashable, *, guilty: bool | None) -> None:
        """None is for one that was withdrawn, as the other requests of a killer's record are."""
        self._innocents += guilty is False
        self._killers += guilty is True
        # Where most requests kill it, the fault is the server's.
        explains = guilty is not False and self._killers <= self._innocents + 1
        for death in self._witnessed.pop(suspect, ()):
            death.suspects.remove(suspect)
            death.is_explained |= explains

    def unexplained(self, replica: int) -> int:
        """A death whose suspects are still being tried is not counted yet."""
        return sum(
            not (death.is_explained or (death.may_be_explained and death.suspects))
            for death in self.all
            if death.replica == replica
        )
