"""The one file in which a worker says that it lives, how far it is, and what it has cost."""

import os
import platform
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from fr_hpc.files import publish
from fr_hpc.runs.state.directory import Run, load
from fr_hpc.runs.state.speed import Speedometer
from fr_hpc.servers.timings import ServerTimings
from fr_hpc.servers.usage import Sampler, Usage

BEATS_UNTIL_STALE = 12
MAX_GPU_SAMPLES = 200


class WorkerReport(msgspec.Struct, kw_only=True):
    name: str
    round: int
    index: int
    node: str
    pid: int
    pid_space: str = ""  # containers on one node share its name, but may not see each other
    gpus: int
    started_at: float  # the node's clock: for reports alone, never for decisions
    # A worker that vanishes while "working" has died unexplained.
    state: Literal["starting", "working", "stopping", "ended"] = "starting"
    reason: str | None = None  # why it stopped early
    has_failed: bool = False
    every_record_failed: bool = False
    beat: int = 0
    elapsed_s: float = 0.0
    ready_s: float | None = None
    busy_s: float = 0.0  # with at least one record in flight
    records: int = 0
    items: int = 0  # done so far, where its task counts the items in a record
    open_items: int = 0  # those among them whose record is still under way
    per_s: float | None = None  # items or else records, of late
    uncounted: float = 0.0  # how many more it has likely done since the last one ended
    open_slices: dict[int, tuple[int, int]] = {}  # rows so far, and the errors among them
    stages: dict[str, float] = {}
    waits: dict[str, float] = {}  # in seconds; see worker/waits.py
    servers: dict[str, ServerTimings] = {}
    usage: Usage | None = None
    gpu_use: list[tuple[float, float]] = []  # (elapsed_s, mean use of its GPUs)
    software: dict[str, str] = {}  # the versions on its node, its servers' among them


def stale_after_s(run: Run) -> float:
    return run.job.stale_after_s or (30 if run.scheduler.is_cluster else 12)


def report_path(run: Run, name: str) -> Path:
    return run.workers / f"{name}.json"


def read_report(run: Run, name: str) -> WorkerReport | None:
    return load(report_path(run, name), WorkerReport)


def read_reports(run: Run) -> list[WorkerReport]:
    reports = (load(path, WorkerReport) for path in run.workers.glob("*.json"))
    return sorted(filter(None, reports), key=lambda r: (r.round, r.index, r.started_at))


def software_used(run: Run) -> dict[str, list[str]]:
    """Every version that a worker of the run has used, by name."""
    pairs = sorted({pair for report in read_reports(run) for pair in report.software.items()})
    return {name: [version for its, version in pairs if its == name] for name, _ in pairs}


def _installed() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("frhpc", "torch", "transformers", "sentence-transformers"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def is_known_dead(node: str, pid: int) -> bool:
    """Whether it was on this node and has ended. Of other nodes, only a heartbeat tells."""
    try:
        return node == socket.gethostname() and psutil.Process(pid).status() == "zombie"
    except psutil.Error:
        return True


class Heartbeat:
    """Rewrites the report from a thread, so that a task that blocks isn't taken for dead."""

    def __init__(self, run: Run, round_: int, index: int) -> None:
        self.report = WorkerReport(
            name=f"{round_}-{index}-{os.urandom(3).hex()}",
            round=round_,
            index=index,
            node=socket.gethostname(),
            pid=os.getpid(),
            pid_space=os.path.realpath("/proc/self/ns/pid").rpartition("/")[2],
            gpus=run.job.resources.gpus,
            started_at=time.time(),
            software=_installed(),
        )
        self.interval_s = stale_after_s(run) / BEATS_UNTIL_STALE
        self._path = report_path(run, self.report.name)
        self._born = time.monotonic()
        self._sampler = Sampler()
        self._sample_gap_s = 0.0
        self._speed, self._counts_items = Speedometer(), bool(run.manifest.items)
        self._writing = threading.Lock()
        self._ended = threading.Event()

    def age_s(self) -> float:
        return time.monotonic() - self._born

    def start(self, on_beat: Callable[[], None]) -> None:
        def keep_beating() -> None:
            while not self._ended.wait(self.interval_s):
                self._measure_speed()
                self.beat()
                with suppress(OSError):  # the beats must go on whatever the file system does
                    on_beat()

        self.beat()
        threading.Thread(target=keep_beating, name="heartbeat", daemon=True).start()

    def end(self) -> None:
        self._ended.set()
        self.report.state = "ended"
        self.beat()

    def beat(self) -> None:
        # A missed beat costs at most a lease. A full disk is reported where rows are written.
        with self._writing, suppress(OSError):
            self.report.beat += 1
            self.report.elapsed_s = self.age_s()
            self._sample()
            content = msgspec.json.encode(self.report)
            try:
                publish(self._path, content, durable=False)
            except OSError:
                # On a full disk, overwriting still works. Without our last report we would be
                # taken to have crashed, and the records in flight would be suspected of it.
                with self._path.open("r+b") as file:
                    file.truncate(file.write(content))

    def _measure_speed(self) -> None:
        report, now_s = self.report, self.age_s()
        self._speed.note(now_s, report.items if self._counts_items else report.records)
        report.per_s, report.uncounted = self._speed.per_s, self._speed.uncounted(now_s)

    def _sample(self) -> None:
        report, use = self.report, self._sampler.sample()
        report.usage = self._sampler.usage
        last_s = report.gpu_use[-1][0] if report.gpu_use else 0.0
        if use is not None and report.elapsed_s - last_s >= self._sample_gap_s:
            report.gpu_use.append((round(report.elapsed_s, 1), use))
            if len(report.gpu_use) > MAX_GPU_SAMPLES:
                del report.gpu_use[1::2]
                self._sample_gap_s = report.elapsed_s / len(report.gpu_use)
