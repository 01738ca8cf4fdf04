"""Measure what a worker's records wait for, so that the timing report can name the bottleneck."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from fr_hpc.clock import BusyClock
from fr_hpc.models import shared
from fr_hpc.runs.worker.attempt import WRITING
from fr_hpc.runs.worker.feeder import Feeder
from fr_hpc.runs.worker.handle import ProcessHandle
from fr_hpc.runs.worker.pool import ProcessPool
from fr_hpc.runs.worker.task_process import RUNNING

# Looks grow rarer as the worker ages, so a short run gets enough and a long one pays little.
_LEAST_GAP_S, _MOST_GAP_S, _GAP_OF_AGE = 0.02, 1.0, 0.02


class Waits:
    def __init__(self, pool: ProcessPool, feeder: Feeder) -> None:
        self.slices = BusyClock()  # leasing, reading and closing them
        self._pool, self._feeder = pool, feeder
        self._seconds: Counter[str] = Counter()
        self._device_before_s = shared.busy_s()

    def seconds(self, own_models_s: float) -> dict[str, float]:
        """Out of "measured", for how long each part of the worker was fully taken."""
        shared_s = shared.busy_s() - self._device_before_s
        return {**self._seconds, "device": max(shared_s, own_models_s)}

    async def measure(self) -> None:
        """Runs until it is cancelled."""
        before = self._clocks()
        while True:
            gap_s = self._seconds["measured"] * _GAP_OF_AGE
            await asyncio.sleep(min(max(gap_s, _LEAST_GAP_S), _MOST_GAP_S))
            now = self._clocks()
            passed_s, cpu_s, writing_s, slices_s = (a - b for a, b in zip(now, before, strict=True))
            before = now
            processes = self._pool.ready
            states = Counter(map(_state, processes))
            each_s = passed_s / max(1, len(processes))
            # A write holds up everything. A slow slice holds up only the places that stand empty.
            storage_s = writing_s + slices_s * self._feeder.free_share + states["disk"] * each_s
            self._seconds.update(
                {
                    "measured": passed_s,
                    "host": states["running"] * each_s,
                    "supervisor": cpu_s,
                    "storage": min(storage_s, passed_s),
                }
            )

    def _clocks(self) -> tuple[float, float, float, float]:
        return time.monotonic(), time.thread_time(), WRITING.busy_s, self.slices.busy_s


def _state(handle: ProcessHandle) -> str:
    """Thread states tell a process that lacks a core from an idle one, which CPU time would not."""
    with suppress(psutil.Error, OSError):
        states = set(_thread_states(handle.process()))
        if "D" in states and "R" not in states:  # as when a mapped store is not in memory
            return "disk"
        if "R" in states or handle.status[RUNNING]:
            return "running"
    return "idle"


def _thread_states(process: psutil.Process) -> Iterator[str]:
    """As the letters of proc_pid_stat(5)."""
    if sys.platform != "linux":
        yield "R" if process.status() == psutil.STATUS_RUNNING else "S"
        return
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):  # it has just ended
            yield (thread / "stat").read_bytes().rpartition(b") ")[2][:1].decode()
