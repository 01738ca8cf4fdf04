"""One worker's go at one slice: the only writer of its rows, its journal and its timings."""

import os
import time
from collections.abc import Mapping
from io import FileIO
from typing import Any

import orjson

from fr_hpc.runs.state.directory import Run, save
from fr_hpc.runs.state.history import ALONE, read_history
from fr_hpc.runs.task import Record, Row, Task

KILLED_ITS_WORKER = (
    "This record killed its worker twice while running alone (a crash, or out of memory)."
)
_JSON = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


class Attempt:
    def __init__(self, run: Run, task: Task, slice_: int, number: int) -> None:
        self.run, self.task, self.slice, self.number = run, task, slice_, number
        self.history = read_history(run, slice_, number - 1)
        self.left = set(self.history.missing)
        self.started: set[int] = set()
        self.failed = self.history.failed
        self._to_do = len(self.left)
        self._started_at, self._born = time.time(), time.monotonic()
        # Unbuffered, so that SIGKILL loses nothing that was written.
        self._rows = FileIO(run.attempt_file(slice_, number, "jsonl"), "a")
        self._journal = FileIO(run.attempt_file(slice_, number, "started"), "a")
        self._reused = None
        if run.manifest.reuses:
            other = Run.open(run.path / run.manifest.reuses)
            self._reused = read_history(other, slice_, other.latest_attempts().get(slice_, 0))
        for position in self.history.killers:
            self.save_error(position, KILLED_ITS_WORKER)

    def progress(self) -> tuple[int, int]:
        return len(self.history.inputs) - len(self.left), self.failed

    def note_start(self, position: int, *, alone: bool) -> None:
        """Should the worker die, the journal tells which records it had in flight."""
        _append(self._journal, b"%d%s\n" % (position, ALONE if alone else b""))
        self.started.add(position)

    def record(self, position: int) -> Record:
        record: Record = orjson.loads(self.history.inputs[position])
        return record

    def reused_row(self, position: int) -> Row | None:
        return self._reused.row_at(position) if self._reused else None

    def save_result(self, position: int, fields: object) -> None:
        if not isinstance(fields, Mapping):
            kind = type(fields).__name__
            return self.save_error(position, f"The task returned {kind}; it must return a dict.")
        ours = {"id": self.history.id_at(position), "status": "ok"}
        row = {**ours, **fields, **ours}
        try:
            for key, value in ours.items():
                if fields.get(key, value) != value:
                    row[f"task_{key}"] = fields[key]
            line = orjson.dumps(row, option=_JSON)
        except (TypeError, ValueError) as error:
            return self.save_error(position, f"The task's result is not JSON: {error}")
        return self._save(position, line)

    def save_error(self, position: int, message: str, reply: str | None = None) -> None:
        record = self.record(position)
        row = {"id": record["id"], "status": "error", "error": _encodable(message)}
        if reply is not None:
            row["reply"] = _encodable(reply)
        self._save(position, orjson.dumps(row | self.task.error_fields(record), option=_JSON))
        self.failed += 1

    def close(self, worker: Mapping[str, Any]) -> None:
        """`worker` is the worker's account so far, which overlapping slices share."""
        os.fsync(self._rows)  # the rows must be on the disk before the slice is marked done
        self._rows.close()
        self._journal.close()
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
        if not self.left:
            self.run.mark_done(self.slice, self.failed)

    def _save(self, position: int, line: bytes) -> None:
        _append(self._rows, line)
        self.left.remove(position)


def _append(file: FileIO, line: bytes) -> None:
    while line:
        line = line[file.write(line) :]


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
