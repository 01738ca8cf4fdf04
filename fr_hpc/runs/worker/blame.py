"""Which record cost a worker its host, found without blaming any that was only beside it.

A record gets the blame only for what happens while it has a host to itself.
"""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from fr_hpc.runs.state.history import DEATHS_TO_FAIL, Company
from fr_hpc.runs.task import Row
from fr_hpc.runs.worker.host import Failure

T = TypeVar("T")
# A row, or None if the worker stopped first.
Outcome = bytes | Failure | None

_numbers = itertools.count(1)


@dataclass(eq=False, slots=True)
class Ticket:
    """One record on its way through the hosts."""

    line: bytes
    reused: Row | None = None
    on_start: Callable[[Company], None] = lambda _: None
    number: int = field(default_factory=_numbers.__next__)
    outcome: asyncio.Future[Outcome] = field(default_factory=asyncio.Future)
    sent_at: float = 0.0  # on its host's clock
    losses: int = 0  # of hosts that it shared with others
    deaths: int = 0  # of hosts that it had to itself
    was_late: bool = False

    def settle(self, outcome: Outcome) -> None:
        if not self.outcome.done():  # it is cancelled when the worker ends
            self.outcome.set_result(outcome)


class Trial(NamedTuple):
    """Suspects that get a host to themselves or, if `is_exclusive`, the whole worker."""

    tickets: Sequence[Ticket]
    is_exclusive: bool = False


class Loss(NamedTuple):
    """A host that has died, or was killed because a record took too long."""

    tickets: Sequence[Ticket]  # the oldest first
    running: int  # the number of the ticket whose code was running, if that is known
    was_trial: bool
    cause: str
    is_timeout: bool


def sort_out(loss: Loss, hosts: int) -> tuple[list[Ticket], list[Trial]]:
    """Those to retry among the other records, and those to try apart. The guilty get a Failure.

    At their second loss, suspects are split into a group for each of the spare `hosts`, or halved.
    With many hosts that can wait for the third, since a plain retry scatters them too.
    """
    if len(loss.tickets) == 1 and loss.was_trial:
        (ticket,) = loss.tickets
        ticket.deaths += 1
        if loss.is_timeout or ticket.deaths >= DEATHS_TO_FAIL:
            ticket.settle(Failure(_verdict(loss), cost_a_host=True))
            return [], []
    trials, together, apart = [], [], []
    retries = 2 if hosts >= 4 and not loss.was_trial else 1
    for place, ticket in enumerate(loss.tickets):
        ticket.losses += 1
        is_likeliest = ticket.number == loss.running or (loss.is_timeout and place == 0)
        if is_likeliest or len(loss.tickets) == 1:
            trials.append(Trial([ticket]))
        elif ticket.losses > retries or ticket.was_late:
            apart.append(ticket)
        else:
            together.append(ticket)
    return together, trials + [Trial(group) for group in split(apart, max(2, hosts))]


def split(things: Sequence[T], parts: int) -> list[Sequence[T]]:
    return [things[start::parts] for start in range(min(parts, len(things)))]


def _verdict(loss: Loss) -> str:
    if loss.is_timeout:
        return f"Timed out: this record {loss.cause}, also while running alone."
    return (
        f"This record killed its worker twice while running alone ({loss.cause}: a crash, or out "
        "of memory)."
    )
