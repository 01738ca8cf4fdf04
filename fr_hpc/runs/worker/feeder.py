"""Keep a worker's records in flight, across slice borders, and save each as it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from fr_hpc.clock import BusyClock
from fr_hpc.runs.blame import SuspectGroup, after_worker_deaths
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.runs.worker.handle import Ticket
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.streak import Streak
from fr_hpc.runs.worker.task_process import Failure

log = logging.getLogger(__name__)

TRACEBACKS_LOGGED = 20
RETRY_WAITS_S = (0.5, 2, 8)  # after an error of the file system that may pass


class Feeder:
    def __init__(self, pool: ProcessPool, streak: Streak, limit: int) -> None:
        self._pool, self._streak, self._limit = pool, streak, limit
        self.in_flight = 0
        self.ended = 0  # with a row or an error
        self._errors = 0
        self._with_held_errors: set[Attempt] = set()
        self._room = asyncio.Event()
        self.clock = BusyClock()  # runs while a record is in flight

    @property
    def free_share(self) -> float:
        return max(0.0, 1 - self.in_flight / self._limit)

    async def run(
        self,
        next_attempt: Callable[[], Awaitable[Attempt | None]],
        close: Callable[[Attempt], Coroutine[Any, Any, None]],
    ) -> None:
        self._close = close
        async with asyncio.TaskGroup() as self._tasks:
            # A slice is leased only once there is room, so a slow worker never hoards.
            while await self._has_room(1) and (attempt := await next_attempt()):
                self._close_if_whole(attempt)
                await self._feed(attempt)

    def save_held_errors(self) -> None:
        """Errors wait in memory until it is clear that they are their records' own."""
        while self._with_held_errors:
            attempt = self._with_held_errors.pop()
            attempt.save_held_errors()
            self._close_if_whole(attempt)

    async def _feed(self, attempt: Attempt) -> None:
        history = attempt.history
        groups = after_worker_deaths({p: history.losses[p] for p in sorted(attempt.left)})
        for position in sorted(attempt.left.difference(*(group.suspects for group in groups))):
            if not await self._has_room(1):
                return
            ticket = self._start(attempt, position)
            if position in history.tried_apart:
                self._pool.submit_group(SuspectGroup([ticket]))
            else:
                self._pool.submit(ticket)
        for positions, needs_worker in groups:
            if not await self._has_room(len(positions)):
                return
            tickets = [self._start(attempt, position) for position in positions]
            self._pool.submit_group(SuspectGroup(tickets, needs_worker))

    def _start(self, attempt: Attempt, position: int) -> Ticket:
        ticket = _ticket(attempt, position)
        self.in_flight += 1
        self._tasks.create_task(self._hold_place(attempt, position, ticket))
        return ticket

    async def _has_room(self, count: int) -> bool:
        while self.in_flight and (self.in_flight + count > self._limit or self._streak.is_in_doubt):
            self._room.clear()
            await self._room.wait()
        return not self._pool.is_closed

    async def _hold_place(self, attempt: Attempt, position: int, ticket: Ticket) -> None:
        with self.clock.running():
            await self._save(attempt, position, ticket)
        self.in_flight -= 1
        self._room.set()

    async def _save(self, attempt: Attempt, position: int, ticket: Ticket) -> None:
        result = await ticket.result
        for wait_s in RETRY_WAITS_S:
            if not (isinstance(result, Failure) and result.may_pass):
                break
            await asyncio.sleep(wait_s)
            self._pool.submit(ticket := _ticket(attempt, position))
            result = await ticket.result
        if isinstance(result, bytes):
            self._streak.note_success(ticket)
            self.save_held_errors()
            attempt.save_replies(position, *ticket.replies)
            attempt.save_row(position, result)
            self._close_if_whole(attempt)
        elif result:
            self._log(attempt.history.id_at(position), result)
            attempt.hold_error(position, result.message, result.reply)
            self._with_held_errors.add(attempt)
            if await self._streak.note_failure(result):
                self.save_held_errors()
        self.ended += result is not None

    def _close_if_whole(self, attempt: Attempt) -> None:
        if not attempt.left:
            self._tasks.create_task(self._close(attempt))

    def _log(self, record_id: object, failure: Failure) -> None:
        self._errors += 1
        if self._errors <= TRACEBACKS_LOGGED:
            words = f"{failure.message}\n{failure.trace}".rstrip()
            log.warning("Record %r failed: %s", record_id, words)


def _ticket(attempt: Attempt, position: int) -> Ticket:
    line, reused = attempt.history.inputs[position], attempt.reused_row(position)
    return Ticket(line, reused, on_start=partial(attempt.note_start, position))
