"""What all attempts at one slice add up to: its rows, and the records that may kill a worker."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import orjson

from fr_hpc.runs.blame import DEATHS_TO_FAIL, Isolation
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Run
from fr_hpc.runs.state.heartbeat import read_report

# Owners of leases that only mark a slice. They undo its earlier error rows, or all earlier rows.
RETRY, WITHDRAWN = "retry-failed", "withdrawn"
REUSED = "reused"  # owns the rows that were copied from an earlier run


class _Head(msgspec.Struct, gc=False):
    id: str | int | float
    status: str = ""


_read_head = msgspec.json.Decoder(_Head).decode


class SavedRow(NamedTuple):
    line: bytes
    ok: bool
    attempt: int


class Provenance(msgspec.Struct, array_like=True, gc=False):
    """What a row was made from, beside its record. It is a line of an attempt's `replies`."""

    position: int
    basis: str = ""  # a digest of the settings, weights and stores
    reused: int = 0  # how many of the replies came from an earlier run
    replies: msgspec.Raw = msgspec.Raw(b"{}")  # of models, by key

    def line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


@dataclass
class History:
    """Records are known by their position in the slice."""

    inputs: list[bytes]
    rows: dict[int, SavedRow] = field(default_factory=dict)
    to_retry: set[int] = field(default_factory=set)
    losses: Counter[int] = field(default_factory=Counter)  # of workers, with it in flight
    deaths: Counter[int] = field(default_factory=Counter)  # of workers that ran nothing else
    tried_apart: set[int] = field(default_factory=set)  # a suspect when its worker ended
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

    def is_copied(self, position: int) -> bool:
        return self.owners[self.rows[position].attempt] == REUSED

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
        if owner == WITHDRAWN:
            rows = history.rows = {p: r for p, r in rows.items() if history.is_copied(p)}
            history.to_retry.clear()
            continue
        saved = set()
        for line, head in _whole_rows(run.attempt_file(slice_, attempt, "jsonl")):
            if (position := positions.get(head.id)) is None:
                continue
            saved.add(position)
            ok = head.status == "ok"
            if position not in rows or ok > rows[position].ok or position in history.to_retry:
                rows[position] = SavedRow(line, ok, attempt)
                history.to_retry.discard(position)
        journal = _whole_lines(run.attempt_file(slice_, attempt, "started"))
        history.started[attempt] = len(journal)
        if len(journal) > len(saved):
            _count_losses(history, journal, saved, _died_unwarned(run, owner))
    return history


def read_provenance(run: Run, slice_: int, history: History) -> dict[int, Provenance]:
    """That of the rows which count, by position. A failure, or a node's crash, leaves none."""
    found: dict[int, Provenance] = {}
    for attempt in history.owners:
        for line in _whole_lines(run.attempt_file(slice_, attempt, "replies")):
            with suppress(ValueError):
                source = msgspec.json.decode(line, type=Provenance)
                if (row := history.rows.get(source.position)) and row.attempt == attempt:
                    found[source.position] = source
    return found


def lease_owner(run: Run, slice_: int, attempt: int) -> str:
    return _read(run.lease(slice_, attempt)).decode(errors="replace").strip("\0")


def _count_losses(history: History, journal: list[bytes], saved: set[int], has_died: bool) -> None:
    entries = (entry.partition(b" ") for entry in journal)
    latest = {int(number): space + word for number, space, word in entries if number.isdigit()}
    for position in latest.keys() - saved:
        if latest[position] == Isolation.PROCESS:
            history.tried_apart.add(position)
        history.losses[position] += has_died
        history.deaths[position] += has_died and latest[position] == Isolation.WORKER


def _died_unwarned(run: Run, owner: str) -> bool:
    report = read_report(run, owner)
    return report is None or report.state in ("starting", "working")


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
        return patiently(path.read_bytes)
    except FileNotFoundError:
        return b""
