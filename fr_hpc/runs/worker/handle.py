"""A record and a task process, as the supervisor sees them."""

import asyncio
import itertools
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from fr_hpc.cells import new_cells, open_cells
from fr_hpc.runs.blame import Cause, Isolation, Suspect, SuspectGroup
from fr_hpc.runs.task import Row
from fr_hpc.runs.worker.forker import Forker
from fr_hpc.runs.worker.link import Handlers, Link
from fr_hpc.runs.worker.task_process import EXIT, PID, STATUS_CELLS, Failure

_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_numbers = itertools.count(1)


@dataclass(eq=False, slots=True)
class Ticket(Suspect):
    """One record on its way through the task processes."""

    line: bytes
    reused: Row | None = None
    on_start: Callable[[Isolation], None] = lambda _: None
    number: int = field(default_factory=_numbers.__next__)
    # Its row or its failure, or None if the worker stopped first.
    result: asyncio.Future[bytes | Failure | None] = field(default_factory=asyncio.Future)
    replies: tuple[int, bytes] = (0, b"{}")  # how many were reused, and all of them as JSON
    sent_at: float = 0.0  # on the clock of `Timeouts`

    def settle(self, result: bytes | Failure | None) -> None:
        if not self.result.done():  # it is cancelled when the worker ends
            self.result.set_result(result)


class ProcessHandle:
    def __init__(self) -> None:
        self.tickets: dict[Ticket, None] = {}  # in the order of their sending
        self.group: SuspectGroup[Ticket] | None = None  # the suspects that have it to themselves
        self.is_ready = False
        self.spent: dict[str, float] = {}  # as its latest record told
        self.timeout: str | None = None  # in words, once it was killed for one

    async def fork(self, forker: Forker, meters: Sequence[int], handlers: Handlers) -> None:
        """`meters` are the descriptors of the servers' meters."""
        ours, theirs = socket.socketpair()
        with new_cells(STATUS_CELLS) as file, theirs:
            self.status = open_cells(file.fileno())
            forker.order([theirs.fileno(), file.fileno(), *meters])
        self.link = Link(handlers)
        await self.link.connect(ours)

    def process(self) -> psutil.Process:
        pid = int(self.status[PID])
        if self.status[EXIT] or not pid:
            raise psutil.NoSuchProcess(pid)
        return psutil.Process(pid)

    def ending(self) -> tuple[Cause, str]:
        """How it died, also in words."""
        code = int(self.status[EXIT]) - 256 if self.status[EXIT] else -signal.SIGKILL
        if code >= 0:
            return Cause.CRASH, f"exit status {code}"
        return Cause.CRASH if -code in _FAULTS else Cause.KILL, f"{signal.strsignal(-code)}"

    def hang_up(self) -> None:
        self.is_ready = False
        self.link.close()

    def kill(self) -> None:
        with suppress(psutil.Error):
            self.process().kill()
        self.hang_up()
