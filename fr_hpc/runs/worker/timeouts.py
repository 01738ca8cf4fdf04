"""Kill a task process whose oldest record has taken too long."""

import asyncio
import time
from collections.abc import Sequence

from fr_hpc.errors import BackendError
from fr_hpc.models import shared
from fr_hpc.runs.worker.handle import ProcessHandle, Ticket
from fr_hpc.servers.keepers import Keepers

TICK_S = 0.25


class Timeouts:
    def __init__(self, limit_s: float, processes: Sequence[ProcessHandle], keepers: Keepers):
        self.limit_s, self._processes, self._keepers = limit_s, processes, keepers
        self.clock_s = self._slowest_s = 0.0

    def note_end(self, ticket: Ticket) -> None:
        self._slowest_s = max(self._slowest_s, self.clock_s - ticket.sent_at)

    async def enforce(self) -> None:
        """Runs until it is cancelled."""
        deaths = 0
        batches_s: dict[tuple[str, int], float] = {}
        while True:
            began = time.monotonic()
            await asyncio.sleep(TICK_S)
            # A long gap means that the whole job was suspended, which is no record's time.
            passed_s = min(time.monotonic() - began, 4 * TICK_S)
            self.clock_s += passed_s
            batches_s = {b: batches_s.get(b, 0) + passed_s for b in shared.batches_under_way()}
            _require_moving(batches_s, self.limit_s)  # it may hang on the known pairs too
            if any(map(self._is_late, self._processes)):
                _require_moving(batches_s, self.limit_s / 2)
                await self._keepers.until_well()
            # Waiting for a server's restart is not a record's own time either.
            if deaths != (deaths := len(self._keepers.deaths.mended)):
                for process in self._processes:
                    for ticket in process.tickets:
                        ticket.sent_at = self.clock_s
            for process in filter(self._is_late, self._processes):
                limit_s = self._limit_for(process)
                process.timeout = f"took longer than {limit_s:g} s (record_timeout_s)"
                for ticket in process.tickets:
                    ticket.was_late |= self.clock_s - ticket.sent_at > 0.9 * limit_s
                process.kill()

    def _is_late(self, process: ProcessHandle) -> bool:
        if not (process.is_ready and (oldest := next(iter(process.tickets), None))):
            return False
        return self.clock_s - oldest.sent_at > self._limit_for(process) + TICK_S

    def _limit_for(self, process: ProcessHandle) -> float:
        if (group := process.group) and len(group.suspects) > 1 and group.suspects[0].was_late:
            # Splitting a group early blames nobody, and saves a whole timeout at each step.
            return min(self.limit_s, max(30, 4 * self._slowest_s))
        return self.limit_s


def _require_moving(batches_s: dict[tuple[str, int], float], limit_s: float) -> None:
    """Records that wait for a stuck model are not to blame, and killing them won't free it."""
    for (model, _), seconds in batches_s.items():
        if seconds > limit_s:
            raise BackendError(
                f"The shared model {model} has been on one batch for {seconds:.0f} s, so its "
                "device may hang. If it is only slow, raise record_timeout_s."
            )
