"""Keep a worker's records in flight, across slice borders, and save each as it lands."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.runs.worker.blame import Outcome, Ticket, Trial, split
from fr_hpc.runs.worker.host import Failure
from fr_hpc.runs.worker.pool import Pool
from fr_hpc.runs.worker.streak import Streak
from fr_hpc.servers import Servers

log = logging.getLogger(__name__)

TRACEBACKS_LOGGED = 20
RETRY_WAITS_S = (0.5, 2, 8)  # after an error of the file system that may pass
SIGNAL_LAG_S = 0.05


class Flight:
    def __init__(self, pool: Pool, servers: Servers, streak: Streak, limit: int) -> None:
        self._pool, self._servers, self._streak, self._limit = pool, servers, streak, limit
        self.size = 0
        self.landed = 0
        self._errors = 0
        self._with_held_errors: set[Attempt] = set()
        self._room = asyncio.Event()
        self._busy_s = self._busy_since = 0.0

    @property
    def busy_s(self) -> float:
        return self._busy_s + (time.monotonic() - self._busy_since if self.size else 0.0)

    @property
    def free_share(self) -> float:
        return max(0.0, 1 - self.size / self._limit)

    async def run(
        self,
        next_attempt: Callable[[], Awaitable[Attempt | None]],
        close: Callable[[Attempt], Coroutine[Any, Any, None]],
    ) -> None:
        self._close = close
        async with asyncio.TaskGroup() as self._group:
            # A slice is leased only once there is room, so a slow worker never hoards.
            while await self._has_room(1) and (attempt := await next_attempt()):
                self._close_if_whole(attempt)
                await self._take_off(attempt)

    def save_held_errors(self) -> None:
        """Errors wait in memory until it is clear that they are their records' own."""
        while self._with_held_errors:
            attempt = self._with_held_errors.pop()
            attempt.save_held_errors()
            self._close_if_whole(attempt)

    async def _take_off(self, attempt: Attempt) -> None:
        history = attempt.history
        suspects: dict[int, list[int]] = {}  # by how many workers died with them in flight
        for position in sorted(attempt.left):
            if (losses := history.losses[position]) > 1:
                suspects.setdefault(losses, []).append(position)
            elif not await self._has_room(1):
                return
            elif position in history.tried_apart:
                self._pool.submit_trial(Trial([self._board(attempt, position)]))
            else:
                self._pool.submit(self._board(attempt, position))
        for losses, positions in sorted(suspects.items()):
            # Each further step costs a round in the queue, so the later cuts are finer.
            for group in split(positions, 2 if losses == 2 else 8):
                if not await self._has_room(len(group)):
                    return
                tickets = [self._board(attempt, position) for position in group]
                self._pool.submit_trial(Trial(tickets, is_exclusive=True))

    def _board(self, attempt: Attempt, position: int) -> Ticket:
        ticket = _ticket(attempt, position)
        self._resize(+1)
        self._group.create_task(self._fly(attempt, position, ticket))
        return ticket

    async def _has_room(self, count: int) -> bool:
        while self.size and (self.size + count > self._limit or self._streak.is_in_doubt):
            self._room.clear()
            await self._room.wait()
        return not self._pool.is_closed

    def _resize(self, change: int) -> None:
        self._busy_s, self._busy_since = self.busy_s, time.monotonic()
        self.size += change
        self._room.set()

    async def _fly(self, attempt: Attempt, position: int, ticket: Ticket) -> None:
        try:
            outcome = await self._outcome(attempt, position, ticket)
            if isinstance(outcome, bytes):
                self._streak.note_success(ticket)
                self.save_held_errors()
                attempt.save_row(position, outcome)
                self._close_if_whole(attempt)
            elif outcome:
                self._log(attempt.history.id_at(position), outcome)
                attempt.hold_error(position, outcome.message, outcome.reply)
                self._with_held_errors.add(attempt)
                if await self._streak.note_failure(outcome):
                    self.save_held_errors()
            self.landed += outcome is not None
        finally:
            self._resize(-1)

    async def _outcome(self, attempt: Attempt, position: int, ticket: Ticket) -> Outcome:
        waits_s, key = iter(RETRY_WAITS_S), (attempt.slice, position)
        while True:
            restarts = self._servers.restarts
            outcome = await ticket.outcome
            if await self._server_died(outcome, restarts):
                if self._servers.suspect(key) > 1:
                    outcome = await self._try_alone(attempt, position)
                    break
            elif isinstance(outcome, Failure) and outcome.may_pass and (wait_s := next(waits_s, 0)):
                await asyncio.sleep(wait_s)
            else:
                break
            self._pool.submit(ticket := _ticket(attempt, position))
        self._servers.settle(key, guilty=False)
        is_doubtful = isinstance(outcome, Failure) and not outcome.is_certain
        return None if is_doubtful and self._pool.is_closed else outcome

    async def _server_died(self, outcome: Outcome, restarts: int) -> bool:
        """A task with its own HTTP client sees a dead server as just any exception."""
        if not isinstance(outcome, Failure) or outcome.is_certain:
            return False
        # A scheduler's signal reaches the task's own programs too, and may reach them first.
        await asyncio.sleep(SIGNAL_LAG_S)
        if not self._pool.is_closed:
            await self._servers.recover()
        return not self._pool.is_closed and self._servers.restarts != restarts

    async def _try_alone(self, attempt: Attempt, position: int) -> Outcome:
        """Each try begins with the servers up, or it would be blamed for another record's kill."""
        key = (attempt.slice, position)
        async with self._pool.reserved():
            for _ in range(2):
                await self._servers.recover()
                restarts, ticket = self._servers.restarts, _ticket(attempt, position)
                self._pool.submit_trial(Trial([ticket], is_exclusive=True))
                if not await self._server_died(outcome := await ticket.outcome, restarts):
                    return outcome
                self._servers.suspect(key)
        assert isinstance(outcome, Failure)
        self._servers.settle(key, guilty=True)
        message = "This record killed its server twice while running alone. "
        return Failure(message + outcome.message, cost_a_host=True)

    def _close_if_whole(self, attempt: Attempt) -> None:
        if not attempt.left:
            self._group.create_task(self._close(attempt))

    def _log(self, record_id: object, failure: Failure) -> None:
        self._errors += 1
        if self._errors <= TRACEBACKS_LOGGED:
            words = f"{failure.message}\n{failure.trace}".rstrip()
            log.warning("Record %r failed: %s", record_id, words)


def _ticket(attempt: Attempt, position: int) -> Ticket:
    line, reused = attempt.history.inputs[position], attempt.reused_row(position)
    return Ticket(line, reused, on_start=partial(attempt.note_start, position))
