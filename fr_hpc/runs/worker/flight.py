"""Keep a worker's records in flight, across slice borders, and save each as it lands."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from fr_hpc.errors import BackendError, CheckError, FrhpcError, StoreError
from fr_hpc.runs.state.directory import NO_ROOM
from fr_hpc.runs.task import Handler
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.servers import Servers

log = logging.getLogger(__name__)

TRACEBACKS_LOGGED = 20


class Flight:
    def __init__(self, handler: Handler, servers: Servers, limit: int) -> None:
        self._handler, self._servers, self._limit = handler, servers, limit
        self.is_closed = False  # takes no more records
        self.size = 0
        self.landed = 0
        self._errors = 0
        self._room = asyncio.Event()
        self._busy_s = self._busy_since = 0.0

    @property
    def busy_s(self) -> float:
        return self._busy_s + (time.monotonic() - self._busy_since if self.size else 0.0)

    async def run(
        self,
        next_attempt: Callable[[], Awaitable[Attempt | None]],
        close: Callable[[Attempt], Awaitable[None]],
    ) -> None:
        async def fly(attempt: Attempt, position: int) -> None:
            try:
                await self._process(attempt, position)
                self.landed += position not in attempt.left
            finally:
                self._resize(-1)
            if not attempt.left:
                await close(attempt)

        async with asyncio.TaskGroup() as group:
            # A slice is leased only once there is room, so a slow worker never hoards.
            while await self._has_room(self._limit) and (attempt := await next_attempt()):
                if not attempt.left:
                    await close(attempt)
                suspects = attempt.history.suspects
                for position in sorted(attempt.left, key=lambda p: (p not in suspects, p)):
                    alone = position in suspects
                    if not await self._has_room(1 if alone else self._limit):
                        break
                    attempt.note_start(position, alone=alone)
                    self._resize(+1)
                    flying = group.create_task(fly(attempt, position))
                    if alone:
                        await asyncio.wait([flying])

    async def _has_room(self, limit: int) -> bool:
        while self.size >= limit:
            self._room.clear()
            await self._room.wait()
        return not self.is_closed

    def _resize(self, change: int) -> None:
        self._busy_s, self._busy_since = self.busy_s, time.monotonic()
        self.size += change
        self._room.set()

    async def _process(self, attempt: Attempt, position: int) -> None:
        while True:
            restarts = self._servers.restarts
            try:
                result = await self._handler(attempt.record(position), attempt.reused_row(position))
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if not _may_be_the_records_fault(error):
                    raise
                if self.is_closed:  # the scheduler's signal reached the task's own programs too
                    return None
                if not isinstance(error, CheckError):
                    # A task with its own HTTP client sees a dead server as just any exception.
                    await self._servers.recover()
                    if self._servers.restarts != restarts:
                        continue
                return self._save_error(attempt, position, error)
            return attempt.save_result(position, result)

    def _save_error(self, attempt: Attempt, position: int, error: BaseException) -> None:
        self._errors += 1
        if self._errors <= TRACEBACKS_LOGGED:
            trace = None if isinstance(error, FrhpcError) else error
            record_id = attempt.history.id_at(position)
            log.warning("Record %r failed: %s", record_id, error, exc_info=trace)
        reply = error.reply if isinstance(error, CheckError) else None
        attempt.save_error(position, f"{type(error).__name__}: {error}", reply)


def _may_be_the_records_fault(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_may_be_the_records_fault, error.exceptions))
    this_task = asyncio.current_task()
    if this_task and this_task.cancelling():
        return False
    if isinstance(error, OSError):
        return error.errno not in NO_ROOM
    return not isinstance(error, BackendError | StoreError)
