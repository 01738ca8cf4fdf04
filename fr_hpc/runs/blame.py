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
    CRASH = auto()  # of a task process
    TIMEOUT = auto()  # for which a task process was killed
    SERVER = auto()


class Isolation(bytes, Enum):
    """What a record had to itself. The value ends its line in the journal."""

    NONE = b""
    PROCESS = b" apart"
    WORKER = b" alone"


@dataclass(eq=False, slots=True, kw_only=True)
class Suspect:
    isolation: Isolation = Isolation.NONE  # in its latest try
    was_late: bool = False
    deaths: int = 0  # while it ran alone
    # For each death that it shared with others, the likeliest of them, if there was one.
    shared_deaths: list["Suspect | None"] = field(default_factory=list)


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
    apart = []
    for suspect in suspects:
        if suspect.isolation in alone:
            suspect.deaths += 1
            if suspect.deaths >= DEATHS_TO_FAIL or cause is Cause.TIMEOUT:
                tries.guilty.append(suspect)
                continue
        # An earlier death is explained once its likeliest has died alone too.
        is_repeat = any(not (other and other.deaths) for other in suspect.shared_deaths)
        suspect.shared_deaths.append(likeliest)
        if suspect is likeliest or len(suspects) == 1:
            tries.groups.append(SuspectGroup([suspect], is_server))
        elif is_repeat or is_server or suspect.was_late:
            apart.append(suspect)
        else:
            tries.together.append(suspect)
    tries.groups.extend(_split(apart, _MANY_PARTS if is_server else 2, needs_worker=is_server))
    return tries


def after_worker_deaths(deaths: Mapping[T, int]) -> list[SuspectGroup[T]]:
    """The groups for records, by how many workers died with each in flight. One death is free."""
    groups = []
    for count in sorted(set(deaths.values()) - {0, 1}):
        suspects = [record for record, its in deaths.items() if its == count]
        groups += _split(suspects, 2 if count == 2 else _MANY_PARTS, needs_worker=True)
    return groups


def killed_twice(what: str, detail: str) -> str:
    return f"This record killed its {what} twice while running alone ({detail})."


def _split(suspects: Sequence[T], parts: int, *, needs_worker: bool) -> list[SuspectGroup[T]]:
    return [
        SuspectGroup(suspects[at::parts], needs_worker) for at in range(min(parts, len(suspects)))
    ]
