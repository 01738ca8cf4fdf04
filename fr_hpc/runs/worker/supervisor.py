"""A worker's supervisor: start servers and task processes, take slice after slice, stop cleanly."""

import asyncio
import logging
import reprlib
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

from fr_hpc.errors import FrhpcError, TurnedAwayError, UntrustedError, first_error
from fr_hpc.runs.control import recovery
from fr_hpc.runs.control.rounds import read_rounds
from fr_hpc.runs.control.timings import describe_worker
from fr_hpc.runs.explaining import NO_ROOM_ADVICE, explain
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import Heartbeat
from fr_hpc.runs.state.leases import Leases, withdraw_unfinished
from fr_hpc.runs.state.versions import basis_of, pin_versions, require_unchanged
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.runs.worker.feeder import Feeder
from fr_hpc.runs.worker.forker import Forker
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.streak import EveryRecordFails, Streak
from fr_hpc.runs.worker.task_process import OWN_MODELS, count_processes
from fr_hpc.runs.worker.waits import Waits
from fr_hpc.servers.keepers import Keepers

log = logging.getLogger(__name__)
T = TypeVar("T")

# How long records in flight may take to end. KILL follows TERM and INT within seconds,
# while USR1 and USR2 are warnings that come well ahead.
GRACE_S = {signal.SIGTERM: 1.0, signal.SIGINT: 1.0, signal.SIGUSR1: 15.0, signal.SIGUSR2: 15.0}
VOUCH_EVERY_S = 10  # at most, while records are in flight
CLOSING_THREADS = 4


class Supervisor:
    def __init__(self, run: Run, round_: int, index: int) -> None:
        self.run = run
        self.task = load_task(run.job)
        processes = count_processes(run.job)
        self.keepers = Keepers(run.job.servers, run.log_stem(round_, f"worker-{index}"), processes)
        self.forker = Forker(run.job, processes)
        self.heartbeat = Heartbeat(run, round_, index)
        self.report = self.heartbeat.report
        self.leases = Leases(run, self.report)
        self.pool = ProcessPool(self.forker, self.keepers, self._require_unchanged)
        self.pool.earlier_replies = run.earlier_replies if run.job.reuse else None
        self._basis = ""
        self.streak = Streak(run, self.pool, can_sample=self.task.can_be_sampled)
        self.feeder = Feeder(self.pool, self.streak, run.job.in_flight or 1)
        self.waits = Waits(self.pool, self.feeder)
        self.attempts: set[Attempt] = set()
        submitted = {each.number: each.submitted_at for each in read_rounds(run)}
        self._submitted_at = submitted.get(round_, run.manifest.created_at)
        self._work: asyncio.Task[None] | None = None
        self._vouching, self._vouched_at = asyncio.Lock(), time.monotonic()
        # Many slices close at once, and the next one's lease must not queue behind them.
        self._closing = ThreadPoolExecutor(CLOSING_THREADS, "frhpc-close")

    async def work(self) -> None:
        """Work until nothing is left or something stops us; `report.reason` says what did."""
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
                self.pool.stop()
                self._close_unfinished()
                await asyncio.to_thread(self.forker.close)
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
        self.pool.close()
        wait_s = grace_s if self.report.ready_s else 0
        asyncio.get_running_loop().call_later(wait_s, self._cancel_work)

    def _cancel_work(self) -> None:
        if self._work and not self._work.cancelling():  # a second one would end its clean-up
            self._work.cancel()

    async def _start_and_work(self, stack: AsyncExitStack) -> None:
        if not await self._when_available(self.leases.survey):
            log.info("Nothing is left to do.")
            return
        self._require_unchanged()
        async with asyncio.TaskGroup() as group:
            starting = group.create_task(stack.enter_async_context(self.keepers))
            await self.pool.start(group)
            await starting
            patiently(lambda: pin_versions(self.run, self.task))
            if self.task.can_reuse:
                self._basis = patiently(lambda: basis_of(self.run))
            self.report.software |= {f"server {n}": k.version for n, k in self.keepers.items()}
            if self.report.state == "starting":
                self.report.state, self.report.ready_s = "working", self.heartbeat.age_s()
                self._update_report()
                self.heartbeat.beat()
                log.info("Ready after %.1f s.", self.report.ready_s)
            measuring = group.create_task(self.waits.measure())
            await self.feeder.run(self._next_attempt, self._close)
            if self.attempts:  # a warning has cut their slices short
                await self._vouch()
            measuring.cancel()
            self.pool.stop()

    def _require_unchanged(self) -> None:
        """Also after each load, since weights may be trained anew while a worker runs."""
        patiently(lambda: require_unchanged(self.run, self.task))

    async def _when_available(self, look: Callable[[], T]) -> T | None:
        """Wait for a slice while some other worker might be dead, or we are busy anyway."""
        while self.report.state != "stopping":
            with self.waits.slices.running():
                found = await asyncio.to_thread(look)
            if found:
                return found
            if not (was_busy := self._is_busy()):
                self.feeder.save_held_errors()
            if self.leases.all_holders_are_alive and not was_busy:
                break
            look_again_at = time.monotonic() + self.heartbeat.interval_s / 2
            while time.monotonic() < look_again_at and self._is_busy() == was_busy:
                await asyncio.sleep(0.02)
        return None

    def _is_busy(self) -> bool:
        return bool(self.feeder.in_flight)

    async def _next_attempt(self) -> Attempt | None:
        def lease_and_open() -> Attempt | None:
            if lease := self.leases.take():
                return patiently(lambda: Attempt(self.run, self.task, *lease, self._basis))
            return None

        if attempt := await self._when_available(lease_and_open):
            self.attempts.add(attempt)
        return attempt

    async def _vouch(self) -> None:
        """Return once the task has vouched for all rows so far. One answer serves many slices."""
        if not self.task.vouches:
            return
        asked_at = time.monotonic()
        async with self._vouching:
            if self._vouched_at < asked_at:
                while self._is_busy() and time.monotonic() < self._vouched_at + VOUCH_EVERY_S:
                    await asyncio.sleep(0.02)
                began = time.monotonic()
                await self.pool.vouch()
                await self.keepers.require_same_models()
                self._vouched_at = began  # only a pass may answer for the slices that wait here

    async def _close(self, attempt: Attempt) -> None:
        await self._vouch()
        self._update_report()
        self.attempts.discard(attempt)
        account, is_last = describe_worker(self.report, self._submitted_at), not self._is_busy()

        def close() -> None:
            if is_last:  # whoever gathers next must find our figures complete
                self.heartbeat.beat()
            attempt.close(account)

        with self.waits.slices.running():
            await asyncio.get_running_loop().run_in_executor(self._closing, close)

    def _close_unfinished(self) -> None:
        if ids := [a.history.id_at(p) for a in self.attempts for p in a.started & a.left]:
            log.info("Left in flight, to be done again: %s", reprlib.repr(ids))
        self._update_report()
        account = describe_worker(self.report, self._submitted_at)
        with suppress(OSError):  # a full disk has been reported already
            is_distrusted = self.run.distrusted.exists()
            for attempt in self.attempts:
                if self.report.has_failed or self.streak.is_in_doubt:
                    attempt.held_errors.clear()
                attempt.save_held_errors()
                # A whole slice that still waits for the judge's word is left to the next worker.
                attempt.close(account, is_trusted=not (is_distrusted or self.task.vouches))
            if is_distrusted:
                self.attempts.clear()
                withdraw_unfinished(self.run)

    def _update_report(self) -> None:
        report = self.report
        report.elapsed_s = self.heartbeat.age_s()
        report.servers = {name: keeper.timings() for name, keeper in self.keepers.items()}
        spent = self.pool.seconds_spent()
        report.waits, report.stages = self.waits.seconds(spent.pop(OWN_MODELS, 0)), spent
        report.open_slices = {attempt.slice: attempt.progress() for attempt in self.attempts}
        report.records, report.busy_s = self.feeder.ended, self.feeder.clock.busy_s
        report.items, report.open_items = self.pool.items_done()

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, BaseExceptionGroup):  # no other fault may hide a failed judge
            error = first_error(error.subgroup(UntrustedError) or error)
        self.report.has_failed, self.report.reason = True, explain(error)
        if not isinstance(error, FrhpcError) and self.report.reason != NO_ROOM_ADVICE:
            log.error("The worker failed.", exc_info=error)
        log.error("%s", self.report.reason)
        self.report.every_record_failed = isinstance(error, EveryRecordFails)
        if isinstance(error, UntrustedError):
            patiently(self.run.distrusted.touch)
            recovery.stop(self.run, f"{error}\nThe rows since it last passed are withdrawn.")
        elif isinstance(error, TurnedAwayError):
            recovery.stop(self.run, str(error))
