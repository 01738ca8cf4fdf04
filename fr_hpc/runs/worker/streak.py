"""Tell a stretch of bad records from a job in which every record fails."""

import asyncio
import random
from collections import Counter
from collections.abc import Iterator, Sequence

from fr_hpc.errors import BackendError
from fr_hpc.runs.blame import SuspectGroup
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.worker.attempt import reused_rows
from fr_hpc.runs.worker.handle import Ticket
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.task_process import Failure

LONGEST = 50  # failures in a row, before other records are tried
COSTLY_WEIGHT = 10  # a failure that took a process with it counts as this many
SAMPLES = (8, 56)  # the second is tried only where failing is cheap


class EveryRecordFails(BackendError):
    """The fault is the job's, or its node's."""


class Streak:
    def __init__(self, run: Run, pool: ProcessPool, *, can_sample: bool) -> None:
        self._run, self._pool, self._can_sample = run, pool, can_sample
        self._causes: Counter[str] = Counter()
        self._weight, self._longest = 0, LONGEST
        self._last_success: Ticket | None = None
        self.is_in_doubt = False

    def note_success(self, ticket: Ticket) -> None:
        self._causes.clear()
        self._weight, self._longest, self._last_success = 0, LONGEST, ticket

    async def note_failure(self, failure: Failure) -> bool:
        """Whether the failures so far have now been shown to be their records' own."""
        self._causes[failure.message] += 1
        self._weight += COSTLY_WEIGHT if failure.is_costly else 1
        if self._weight < self._longest or self.is_in_doubt:
            return False
        self.is_in_doubt = True
        tried = 0
        for tickets in self._samples(SAMPLES[: 1 if failure.is_costly else 2]):
            if await self._any_succeeds(tickets, apart=failure.is_costly) or not self._causes:
                self._causes.clear()
                self._weight, self._longest = 0, min(2 * self._longest, 16 * LONGEST)
                self.is_in_doubt = False
                return True
            if self._pool.is_closed:
                return False
            tried += len(tickets)
        others = f", as did {tried} from across the input" if tried else ""
        raise EveryRecordFails(
            f"Every record fails, so the fault is the job's: {self._causes.total():,} in a row "
            f"did{others}. Mend the cause, then resume: {self._causes.most_common(1)[0][0]}"
        )

    def _samples(self, sizes: Sequence[int]) -> Iterator[list[Ticket]]:
        """Records whose results are thrown away. Bad ones often stand together in an input."""
        if not self._can_sample:
            return
        if last := self._last_success:
            yield [Ticket(last.line, last.reused)]
        run, records = self._run, self._run.manifest.records
        numbers = random.sample(range(records), min(records, sum(sizes)))
        for sample in filter(None, (numbers[: sizes[0]], numbers[sizes[0] :])):
            tickets = []
            for slice_, position in (divmod(n, run.manifest.slice_size) for n in sample):
                reused = reused_rows(run, slice_)
                line = run.input_lines(slice_)[position]
                tickets.append(Ticket(line, reused.row_at(position) if reused else None))
            yield tickets

    async def _any_succeeds(self, tickets: Sequence[Ticket], *, apart: bool) -> bool:
        for ticket in tickets:
            if apart:
                self._pool.submit_group(SuspectGroup([ticket]))
            else:
                self._pool.submit(ticket)
        for result in asyncio.as_completed([ticket.result for ticket in tickets]):
            if isinstance(await result, bytes):
                return True
        return False
