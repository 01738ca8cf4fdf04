"""A run's folder. This module knows its file names; docs/architecture.md draws it."""

import os
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fr_hpc.errors import RunError, UsageError
from fr_hpc.files import publish
from fr_hpc.runs.explaining import NO_ROOM_ADVICE
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.manifest import (
    MANIFEST,
    PRIVATE,
    SWEEP_MANIFEST,
    RunManifest,
    read_manifest,
    read_variants,
)
from fr_hpc.schedulers import Scheduler, get_scheduler

UNSUBMITTED = "dry-run"  # marks a folder that a later submit may replace

T = TypeVar("T")


class Reused(msgspec.Struct):
    rows: int = 0  # that were copied whole
    replies: int = 0  # of models, for the other rows
    new_replies: int = 0


class Summary(msgspec.Struct):
    records: int
    failed: int
    counts: dict[str, int]  # what the task has tallied
    first_error: str | None = None
    reused: Reused | msgspec.UnsetType = msgspec.UNSET


class Run:
    def __init__(self, path: Path, manifest: RunManifest) -> None:
        self.path = path
        self.manifest = manifest
        self.job = manifest.job
        self.slices = len(manifest.offsets) - 1

        self.input = path / "input.jsonl"
        self.results = path / "results.jsonl"
        self.partial_results = path / "results.partial.jsonl"
        self.summary = path / "summary.json"
        self.timings = path / "timings.json"
        self.timings_page = path / "TIMINGS.md"
        self.versions = path / "versions.json"
        self.earlier_replies = path / "earlier-replies.sqlite"  # from `--reuse`, until the end
        self.private_settings = path / PRIVATE
        self.private_setup = path / "private.sh"  # the site's `setup`, which the scripts source
        self.cancelled = path / "cancelled"
        self.stopped = path / "stopped"  # holds the reason, if the disk had room for it
        self.distrusted = path / "distrusted"  # rows of unfinished slices must be withdrawn
        self.logs = path / "logs"
        self.scripts = path / "scripts"
        self.rounds = path / "rounds"
        self.workers = path / "workers"
        self.top = _normal(path / manifest.top)

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        path = _normal(path)
        if is_sweep(path):
            raise UsageError(f"{path} is a sweep. Name one of the runs inside it.")
        return cls(path, read_manifest(path))

    @property
    def folders(self) -> list[Path]:
        by_slice = [self.path / name for name in ("slices", "leases", "done")]
        return [self.logs, self.scripts, self.rounds, self.workers, *by_slice]

    def make_folders(self) -> None:
        for folder in self.folders:
            folder.mkdir(exist_ok=True)

    @cached_property
    def scheduler(self) -> Scheduler:
        return get_scheduler(self.manifest.scheduler, self.manifest.site, self.top / "scheduler")

    @cached_property
    def needs(self) -> list["Run"]:
        paths = (self.path / other for other in self.manifest.needs)
        return [Run.open(path) for path in paths if path.exists()]  # the user may have deleted it

    @property
    def is_prerequisite(self) -> bool:
        """Whether it was made for another run, which needs all of its rows, as an index job is."""
        return self.path != self.top and not self.manifest.variant

    @property
    def is_finished(self) -> bool:
        return patiently(lambda: self.summary.exists() and self.results.exists())

    @property
    def is_over(self) -> bool:
        """No job of this run should do any more work."""
        marks = (self.cancelled, self.stopped)
        return self.is_finished or any(patiently(mark.exists) for mark in marks)

    def why_stopped(self) -> str | None:
        try:
            return self.stopped.read_text("utf-8") or NO_ROOM_ADVICE
        except FileNotFoundError:
            return None

    def size_of(self, slice_: int) -> int:
        size = self.manifest.slice_size
        return min(size, self.manifest.records - slice_ * size)

    def input_lines(self, slice_: int) -> list[bytes]:
        start, end = self.manifest.offsets[slice_ : slice_ + 2]

        def read() -> bytes:
            with self.input.open("rb") as file:
                file.seek(start)
                return file.read(end - start)

        lines = patiently(read).splitlines()
        if len(lines) != self.size_of(slice_):
            raise RunError(f"{self.input} was changed after submission. Submit a new run.")
        return lines

    def attempt_file(self, slice_: int, attempt: int, suffix: str) -> Path:
        """`suffix` is jsonl (its rows), started (its journal), replies or timings.json."""
        return self.path / f"slices/{slice_:06}.{attempt}.{suffix}"

    def lease(self, slice_: int, attempt: int) -> Path:
        return self.path / f"leases/{slice_:06}.{attempt}"

    def latest_attempts(self) -> dict[int, int]:
        return dict(sorted(self._numbered("leases")))

    def done(self) -> dict[int, int]:
        """Each finished slice, with its number of error rows: one listing, whatever the size."""
        return dict(sorted(self._numbered("done"), reverse=True))

    def mark_done(self, slice_: int, failed: int) -> None:
        patiently((self.path / f"done/{slice_:06}.{failed}").touch)

    def reopen(self, slices: Iterable[int]) -> None:
        """Make slices unfinished again. Their rows stay."""
        self.summary.unlink(missing_ok=True)
        self.results.unlink(missing_ok=True)
        chosen = set(slices)
        for slice_, failed in self._numbered("done"):
            if slice_ in chosen:
                (self.path / f"done/{slice_:06}.{failed}").unlink(missing_ok=True)

    def outcome(self, round_: int) -> Path:
        return self.rounds / f"{round_}.outcome"

    def log_stem(self, round_: int, role: str) -> Path:
        return self.logs / f"round{round_}-{role}"

    def _numbered(self, folder: str) -> list[tuple[int, int]]:
        try:
            names = patiently(partial(os.listdir, self.path / folder))
        except FileNotFoundError:  # some ways of copying a run drop its empty folders
            return []
        parts = (name.partition(".") for name in names)
        return [(int(a), int(b)) for a, _, b in parts if a.isdigit() and b.isdigit()]


def open_runs(path: str | Path) -> list[Run]:
    """A sweep's variants, or the one run."""
    path = Path(path)
    if not is_sweep(path):
        return [Run.open(path)]
    return [Run.open(path / name) for name in read_variants(path)]


def with_needs(runs: Iterable[Run]) -> list[Run]:
    """The runs and all that they depend on, each once and after its own needs."""
    ordered: dict[Path, Run] = {}
    for run in runs:
        ordered |= {need.path: need for need in with_needs(run.needs)} | {run.path: run}
    return list(ordered.values())


def is_sweep(path: Path) -> bool:
    return patiently((path / SWEEP_MANIFEST).exists)


def is_run(path: Path) -> bool:
    return (path / MANIFEST).exists() or is_sweep(path)


def is_unsubmitted(top: Path) -> bool:
    """A dry run or a refused submission, in which no worker has done anything after all."""
    traces = (
        file for name in ("slices/*.started", "summary.json") for file in top.glob(f"**/{name}")
    )
    return (top / UNSUBMITTED).exists() and not any(traces)


def save(path: Path, value: Any, *, durable: bool = True) -> None:
    content = msgspec.json.format(msgspec.json.encode(value)) + b"\n"
    patiently(lambda: publish(path, content, durable=durable))


def load(path: Path, kind: type[T]) -> T | None:
    """The file's content, or None if it is absent or was lost in a node's crash."""
    try:
        return msgspec.json.decode(patiently(path.read_bytes), type=kind)
    except (FileNotFoundError, NotADirectoryError, PermissionError, msgspec.DecodeError):
        return None


def _normal(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  # drops "..", but keeps links as typed
