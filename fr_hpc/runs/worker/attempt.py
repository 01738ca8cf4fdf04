"""One worker's go at one slice: the only writer of its rows, its journal and its timings."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any

import msgspec
import orjson

from fr_hpc.clock import BusyClock
from fr_hpc.runs.blame import Isolation, killed_twice
from fr_hpc.runs.explaining import encodable
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Run, save
from fr_hpc.runs.state.history import History, Provenance, read_history
from fr_hpc.runs.task import Row, Task

ROW_JSON = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS

WRITING = BusyClock()  # rows and journals, which the supervisor waits for


class Attempt:
    def __init__(self, run: Run, task: Task, slice_: int, number: int, basis: str = "") -> None:
        """Without a `basis`, nothing is kept for later runs."""
        self.run, self.task, self.slice, self.number = run, task, slice_, number
        self.history = read_history(run, slice_, number - 1)
        self.left = set(self.history.missing)
        self.started: set[int] = set()
        self.failed = self.history.failed
        self.held_errors: dict[int, bytes] = {}
        self._to_do = len(self.left)
        self._started_at, self._born = time.time(), time.monotonic()
        self._rows = _Appender(run.attempt_file(slice_, number, "jsonl"))
        self._journal = _Appender(run.attempt_file(slice_, number, "started"))
        self._basis = basis
        self._replies = _Appender(run.attempt_file(slice_, number, "replies")) if basis else None
        self._reused = reused_rows(run, slice_)
        for position in self.history.killers:
            self.hold_error(position, killed_twice("worker", "a crash, or out of memory"))
        self.save_held_errors()

    def progress(self) -> tuple[int, int]:
        """Its rows so far, and the errors among them."""
        held = len(self.held_errors)
        return len(self.history.inputs) - len(self.left) + held, self.failed + held

    def note_start(self, position: int, isolation: Isolation) -> None:
        """Should the worker die, the journal tells which records it had in flight."""
        self._journal.write(b"%d%s\n" % (position, isolation.value))
        self.started.add(position)

    def reused_row(self, position: int) -> Row | None:
        return self._reused.row_at(position) if self._reused else None

    def save_replies(self, position: int, reused: int, replies: bytes) -> None:
        if self._replies:
            source = Provenance(position, self._basis, reused, msgspec.Raw(replies))
            self._replies.write(source.line())

    def save_row(self, position: int, line: bytes) -> None:
        self._rows.write(line)
        self.left.remove(position)

    def hold_error(self, position: int, message: str, reply: str | None = None) -> None:
        record = orjson.loads(self.history.inputs[position])
        row = {"id": record["id"], "status": "error", "error": encodable(message)}
        if reply is not None:
            row["reply"] = encodable(reply)
        row |= self.task.error_fields(record)
        self.held_errors[position] = orjson.dumps(row, option=ROW_JSON)

    def save_held_errors(self) -> None:
        while self.held_errors:
            self.save_row(*self.held_errors.popitem())
            self.failed += 1

    def close(self, worker: Mapping[str, Any], *, is_trusted: bool = True) -> None:
        """`worker` is the worker's account so far, which overlapping slices share."""
        self._rows.sync()  # the rows must be on the disk before the slice is marked done
        self._rows.close()
        self._journal.close()
        if self._replies:
            self._replies.close()
        timings = {
            "slice": self.slice,
            "attempt": self.number,
            "started_at": self._started_at,
            "seconds": time.monotonic() - self._born,
            "records": self._to_do - len(self.left),
            "failed": self.failed,
            "worker": worker,
        }
        save(self.run.attempt_file(self.slice, self.number, "timings.json"), timings, durable=False)
        if is_trusted and not self.left:
            self.run.mark_done(self.slice, self.failed)


def reused_rows(run: Run, slice_: int) -> History | None:
    """The same slice in the run that this one builds on, if any."""
    if not run.manifest.reuses:
        return None
    other = Run.open(run.path / run.manifest.reuses)
    return read_history(other, slice_, other.latest_attempts().get(slice_, 0))


class _Appender:
    """Unbuffered, so that SIGKILL loses nothing that was written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = patiently(lambda: FileIO(path, "a"))

    def write(self, line: bytes) -> None:
        with WRITING.running():
            patiently(partial(self._write, line))

    def sync(self) -> None:
        if not self._file.closed:
            patiently(lambda: os.fsync(self._file))

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _write(self, line: bytes) -> None:
        if self._file.closed:  # a write has failed, and may have left half a line
            self._file, line = FileIO(self._path, "a"), b"\n" + line
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            self.close()  # a stale handle stays stale
            raise
