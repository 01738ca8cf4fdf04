"""Which record is to blame when a task process, a server or a whole worker dies. No I/O.

A record gets the blame only for what happens while it runs alone. Until then, those that were in
flight are tried again in ever smaller groups.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

DEATHS_TO_FAIL = 2
# Where a death costs a server's start or a round in the queue, few of them must be enough.
_MANY_PARTS = 8


class Cause(Enum):
    CRASH = auto()  # of a task process, by its own code: a fault, an abort or an exit
    KILL = auto()  # of a task process, which may have come from outside
    TIMEOUT = auto()  # for which a task process was killed
    SERVER = auto()


class Isolation(bytes, Enum):
    """What a record had to itself. The value ends its line in the journal."""

    NONE = b""
    PROCESS = b" apart"
    WORKER = b" alone"


@dataclass
class _Death:
    is_explained: bool = False  # a record that was lost at it has since died alone


@dataclass(eq=False, slots=True, kw_only=True)
class Suspect:
    isolation: Isolation = Isolation.NONE  # in its latest try
    was_late: bool = False
    was_caught: bool = False  # its code was running at a crash
    deaths: int = 0  # while it ran alone
    witnessed: list[_Death] = field(default_factory=list)

    @property
    def is_suspected(self) -> bool:
        return not all(death.is_explained for death in self.witnessed)


T = TypeVar("T")
S = TypeVar("S", bound=Suspect)


class SuspectGroup(NamedTuple, Generic[T]):
    """Suspects that get a task process to themselves, or the whole worker."""

    suspects: Sequence[T]
    needs_worker: bool = False

    @property
    def isolation(self) -> Isolation:
        if len(self.suspects) > 1:
            return Isolation.NONE
        return Isolation.WORKER if self.needs_worker else Isolation.PROCESS


class NextTries(NamedTuple, Generic[S]):
    guilty: list[S]
    together: list[S]  # to be tried again among the new records
    groups: list[SuspectGroup[S]]


def sort_out(suspects: Sequence[S], cause: Cause, likeliest: S | None = None) -> NextTries[S]:
    """What follows for the records that were lost at one death."""
    is_server = cause is Cause.SERVER  # which all of a worker's processes share
    alone = (Isolation.WORKER,) if is_server else (Isolation.WORKER, Isolation.PROCESS)
    tries: NextTries[S] = NextTries([], [], [])
    death, apart = _Death(), []
    for suspect in suspects:
        if suspect.isolation in alone:
            suspect.deaths += 1
            for earlier in suspect.witnessed:
                earlier.is_explained = True
            # No stray kill or preemption looks like these, so they need no third try.
            is_plain = cause is Cause.TIMEOUT or (cause is Cause.CRASH and suspect.was_caught)
            if is_plain or suspect.deaths >= DEATHS_TO_FAIL:
                tries.guilty.append(suspect)
                continue
        suspect.was_caught |= cause is Cause.CRASH and suspect is likeliest
        is_repeat = suspect.is_suspected
        suspect.witnessed.append(death)
        if suspect is likeliest or len(suspects) == 1:
            tries.groups.append(SuspectGroup([suspect], is_server))
        elif is_repeat or is_server or suspect.was_late:
            apart.append(suspect)
        else:
            tries.together.append(suspect)
    tries.groups.extend(_split(apart, _MANY_PARTS if is_server else 2, needs_worker=is_server))
    return tries


def is_cleared(group: SuspectGroup[S]) -> bool:
    """Whether others have been shown to have caused all that it was kept apart for."""
    return all(s.witnessed and not (s.is_suspected or s.was_late) for s in group.suspects)


def after_worker_deaths(deaths: Mapping[T, int]) -> list[SuspectGroup[T]]:
    """The groups for records, by how many workers died with each in flight. One death is free."""
    groups = []
    for count in sorted(set(deaths.values()) - {0, 1}):
        suspects = [record for record, its in deaths.items() if its == count]
        groups += _split(suspects, 2 if count == 2 else _MANY_PARTS, needs_worker=True)
    return groups


def killed_twice(what: str, detail: str) -> str:
    return f"This record killed its {what} twice, also while running alone ({detail})."


def _split(suspects: Sequence[T], parts: int, *, needs_worker: bool) -> list[SuspectGroup[T]]:
    return [
        SuspectGroup(suspects[at::parts], needs_worker) for at in range(min(parts, len(suspects)))
    ]
