"""What all attempts at one slice add up to: its rows, and the records that may kill a worker."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import orjson

from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import read_report

# The owner of a lease that only marks the slice: error rows from before it are to be redone.
RETRY = "retry-failed"
ALONE = b" alone"
DEATHS_TO_FAIL = 2


class _Head(msgspec.Struct, gc=False):
    id: str | int | float
    status: str = ""


_read_head = msgspec.json.Decoder(_Head).decode


class Saved(NamedTuple):
    line: bytes
    ok: bool
    attempt: int


@dataclass
class History:
    """Records are known by their position in the slice."""

    inputs: list[bytes]
    rows: dict[int, Saved] = field(default_factory=dict)
    to_retry: set[int] = field(default_factory=set)
    suspects: set[int] = field(default_factory=set)  # in flight at an unexplained death
    deaths: Counter[int] = field(default_factory=Counter)  # of workers that ran nothing else
    owners: dict[int, str] = field(default_factory=dict)  # by attempt
    started: Counter[int] = field(default_factory=Counter)  # by attempt

    @property
    def missing(self) -> list[int]:
        return [p for p in range(len(self.inputs)) if p not in self.rows or p in self.to_retry]

    @property
    def killers(self) -> list[int]:
        return [p for p in self.missing if self.deaths[p] >= DEATHS_TO_FAIL]

    @property
    def failed(self) -> int:
        return sum(not row.ok and p not in self.to_retry for p, row in self.rows.items())

    def id_at(self, position: int) -> str | int | float:
        return _read_head(self.inputs[position]).id

    def row_at(self, position: int) -> dict[str, object]:
        row: dict[str, object] = orjson.loads(self.rows[position].line)
        return row


def read_history(run: Run, slice_: int, attempts: int) -> History:
    """Of two rows for one record, ok beats error, and then the earlier attempt wins."""
    history = History(run.input_lines(slice_))
    if not attempts:
        return history
    positions = {_read_head(line).id: p for p, line in enumerate(history.inputs)}
    rows = history.rows
    for attempt in range(1, attempts + 1):
        owner = history.owners[attempt] = lease_owner(run, slice_, attempt)
        if owner == RETRY:
            history.to_retry = {p for p, row in rows.items() if not row.ok}
            history.deaths.clear()
            continue
        saved = set()
        for line, head in _whole_rows(run.attempt_file(slice_, attempt, "jsonl")):
            if (position := positions.get(head.id)) is None:
                continue
            saved.add(position)
            ok = head.status == "ok"
            if position not in rows or ok > rows[position].ok or position in history.to_retry:
                rows[position] = Saved(line, ok, attempt)
                history.to_retry.discard(position)
        journal = _whole_lines(run.attempt_file(slice_, attempt, "started"))
        history.started[attempt] = len(journal)
        if len(journal) > len(saved):
            report = read_report(run, owner)
            if report is None or report.state in ("starting", "working"):  # it gave no warning
                _blame(history, journal, saved)
    return history


def lease_owner(run: Run, slice_: int, attempt: int) -> str:
    return _read(run.lease(slice_, attempt)).decode(errors="replace").strip("\0")


def _blame(history: History, journal: list[bytes], saved: set[int]) -> None:
    for entry in journal:
        number = entry.removesuffix(ALONE)
        if number.isdigit() and (position := int(number)) not in saved:
            history.suspects.add(position)
            history.deaths[position] += entry.endswith(ALONE)


def _whole_rows(path: Path) -> Iterator[tuple[bytes, _Head]]:
    for line in _whole_lines(path):
        try:
            head = _read_head(line)
        except ValueError:  # a node's crash can leave a hole in the middle of a file
            continue
        if head.status in ("ok", "error"):
            yield line, head


def _whole_lines(path: Path) -> list[bytes]:
    return _read(path).split(b"\n")[:-1]  # what follows the last newline is torn


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
