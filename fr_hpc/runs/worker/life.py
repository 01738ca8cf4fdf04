"""A worker's life: start servers once, take slice after slice, stop cleanly, gather if last."""

import asyncio
import logging
import reprlib
import signal
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

from fr_hpc.errors import FrhpcError
from fr_hpc.runs.control.rounds import read_rounds
from fr_hpc.runs.control.timings import describe_worker
from fr_hpc.runs.state.directory import NO_ROOM_ADVICE, Run, explain
from fr_hpc.runs.state.heartbeat import Heartbeat
from fr_hpc.runs.state.leases import Leases
from fr_hpc.runs.state.versions import pin_versions, require_unchanged
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.runs.worker.flight import Flight
from fr_hpc.servers import Servers
from fr_hpc.servers.process import allow_many_open_files

log = logging.getLogger(__name__)
T = TypeVar("T")

# How long records in flight may take to land. KILL follows TERM and INT within seconds,
# while USR1 and USR2 are warnings that come well ahead.
GRACE_S = {signal.SIGTERM: 1.0, signal.SIGINT: 1.0, signal.SIGUSR1: 15.0, signal.SIGUSR2: 15.0}


class WorkerProcess:
    def __init__(self, run: Run, round_: int, index: int) -> None:
        self.run = run
        self.task = load_task(run.job)
        self.heartbeat = Heartbeat(run, round_, index)
        self.report = self.heartbeat.report
        self.leases = Leases(run, self.report)
        self.servers = Servers(run.job.servers, run.log_stem(round_, f"worker-{index}"))
        self.flight: Flight | None = None
        self.attempts: set[Attempt] = set()
        submitted = {each.number: each.submitted_at for each in read_rounds(run)}
        self._submitted_at = submitted.get(round_, run.manifest.created_at)
        self._work: asyncio.Task[None] | None = None

    async def live(self) -> None:
        """Work until nothing is left or something stops us; `report.reason` says what did."""
        allow_many_open_files()
        loop = asyncio.get_running_loop()
        if threading.current_thread() is threading.main_thread():
            for number, grace_s in GRACE_S.items():
                loop.add_signal_handler(number, self.stop, f"received {number.name}", grace_s)

        def on_beat() -> None:
            is_over = self.run.is_over
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(self._update_report)
                if is_over:
                    loop.call_soon_threadsafe(self.stop, "the run is over", 0)

        self.heartbeat.start(on_beat)
        try:
            # The work is a task of its own, so that a signal can't interrupt the clean-up.
            async with AsyncExitStack() as stack:
                self._work = asyncio.create_task(self._start_and_work(stack))
                await asyncio.wait([self._work])
                if not self._work.cancelled() and (error := self._work.exception()):
                    self._fail(error)
                self.report.state = "stopping"
                await self._close_unfinished()
        finally:
            self._update_report()
            self.heartbeat.end()
            log.info("Ended after %d records.", self.report.records)

    def stop(self, reason: str, grace_s: float) -> None:
        if self._work is None or self._work.done():
            return
        if self.report.state != "stopping":
            log.info("Stopping: %s.", reason)
            self.report.state, self.report.reason = "stopping", reason
            self.heartbeat.beat()  # so that a kill from now on makes no record a suspect
        if self.flight:
            self.flight.is_closed = True
        asyncio.get_running_loop().call_later(grace_s if self.flight else 0, self._cancel_work)

    def _cancel_work(self) -> None:
        if self._work and not self._work.cancelling():  # a second one would end its clean-up
            self._work.cancel()

    async def _start_and_work(self, stack: AsyncExitStack) -> None:
        if not await self._when_available(self.leases.survey):
            log.info("Nothing is left to do.")
            return
        require_unchanged(self.run, self.task)
        async with asyncio.TaskGroup() as group:
            group.create_task(stack.enter_async_context(self.servers))
            starting = group.create_task(self.task.start(self.servers))
        pin_versions(self.run, self.task)
        self.flight = Flight(starting.result(), self.servers, self.run.job.in_flight or 1)
        self.flight.is_closed = self.report.state == "stopping"
        if not self.flight.is_closed:
            self.report.state, self.report.ready_s = "working", self.heartbeat.age_s()
            self._update_report()
            self.heartbeat.beat()
            log.info("Ready after %.1f s.", self.report.ready_s)
        await self.flight.run(self._next_attempt, self._close)

    async def _when_available(self, look: Callable[[], T]) -> T | None:
        """Wait for a slice while some other worker might be dead, or we are busy anyway."""
        while self.report.state != "stopping":
            if found := await asyncio.to_thread(look):
                return found
            was_busy = self._is_busy()
            if self.leases.all_holders_are_alive and not was_busy:
                break
            look_again_at = time.monotonic() + self.heartbeat.interval_s / 2
            while time.monotonic() < look_again_at and self._is_busy() == was_busy:
                await asyncio.sleep(0.02)
        return None

    def _is_busy(self) -> bool:
        return bool(self.flight and self.flight.size)

    async def _next_attempt(self) -> Attempt | None:
        def lease_and_open() -> Attempt | None:
            lease = self.leases.take()
            return Attempt(self.run, self.task, *lease) if lease else None

        if attempt := await self._when_available(lease_and_open):
            self.attempts.add(attempt)
        return attempt

    async def _close(self, attempt: Attempt) -> None:
        self._update_report()
        self.attempts.discard(attempt)
        account, is_last = describe_worker(self.report, self._submitted_at), not self._is_busy()

        def close() -> None:
            if is_last:  # whoever gathers next must find our figures complete
                self.heartbeat.beat()
            attempt.close(account)

        await asyncio.to_thread(close)

    async def _close_unfinished(self) -> None:
        self._update_report()
        if ids := [a.history.id_at(p) for a in self.attempts for p in a.started & a.left]:
            log.info("Left in flight, to be done again: %s", reprlib.repr(ids))
        for attempt in self.attempts:
            with suppress(OSError):  # a full disk has been reported already
                attempt.close(describe_worker(self.report, self._submitted_at))

    def _update_report(self) -> None:
        report = self.report
        report.elapsed_s = self.heartbeat.age_s()
        report.servers = self.servers.timings()
        report.stages = self.task.stage_seconds()
        report.open_slices = {attempt.slice: attempt.progress() for attempt in self.attempts}
        if self.flight:
            report.records, report.busy_s = self.flight.landed, self.flight.busy_s

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self.report.has_failed, self.report.reason = True, explain(error)
        if not isinstance(error, FrhpcError) and self.report.reason != NO_ROOM_ADVICE:
            log.error("The worker failed.", exc_info=error)
        log.error("%s", self.report.reason)
