"""A run's results, opened for reading."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import RunError, UsageError
from fr_hpc.runs.control.timings import Timings
from fr_hpc.runs.state.directory import Run, load, open_runs
from fr_hpc.runs.task import load_task
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.settings import CheckSettings

_DECODER = msgspec.json.Decoder(ResultRow)


class _AnyTasksRow(msgspec.Struct):
    """Its other fields are the task's own, and may mean anything."""

    status: str
    id: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Finished:
    name: str
    run: Run
    file: Path  # results.jsonl, or one that `frhpc gather` wrote beside it

    @cached_property
    def is_factcheck(self) -> bool:
        return load_task(self.run.job).has_verdicts

    def require_factcheck(self) -> None:
        if not self.is_factcheck:
            raise UsageError(
                f"{self.name} ran the task {self.run.job.task}, so it has no verdicts."
            )

    def check_settings(self) -> CheckSettings | None:
        """None for a file beside the results, whose verdicts may follow other thresholds."""
        return read_options(self.run.job) if self.file == self.run.results else None

    def timings(self) -> Timings | None:
        return load(self.run.timings, Timings)

    def rows(self) -> Iterator[ResultRow]:
        return (row for _, row in self.rows_with_offsets())

    def rows_with_offsets(self) -> Iterator[tuple[int, ResultRow]]:
        offset = 0
        with self.file.open("rb", buffering=1 << 20) as file:
            for number, line in enumerate(file, 1):
                try:
                    row = self._read(line)
                except ValueError as error:
                    raise UsageError(
                        f"{self.file}, line {number}: not a row of results ({error}). "
                        f"`frhpc gather {self.run.path}` writes the results again."
                    ) from None
                yield offset, row
                offset += len(line)

    def rows_at(self, offsets: Iterable[int]) -> Iterator[ResultRow]:
        with self.file.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield self._read(file.readline())

    def _read(self, line: bytes) -> ResultRow:
        if self.is_factcheck:
            return _DECODER.decode(line)
        return ResultRow(**msgspec.structs.asdict(msgspec.json.decode(line, type=_AnyTasksRow)))


def open_one(path: Path) -> Finished:
    """A run or a results file, under the name that the user gave."""
    if not path.is_file() and len(variants := open_runs(path)) > 1:
        names = ", ".join(run.path.name for run in variants)
        raise UsageError(f"{path} is a sweep. Name one of the folders inside it: {names}.")
    (results,) = open_finished([path], lambda _: None)
    return replace(results, name=os.fsencode(path).decode(errors="replace"))


def open_finished(paths: Sequence[str | Path], note: Callable[[str], None]) -> list[Finished]:
    """Each path is a run, a sweep, or a results file in a run's folder.

    A sweep's unfinished variants are left out and told to `note`, if any of the others is finished.
    """
    found: dict[Path, Run] = {}
    for path in map(Path, paths):
        if path.is_file():
            run = Run.open(path.parent)
            found[run.path / path.name] = run
            continue
        runs = open_runs(path)
        if not (ready := {run.results: run for run in runs if run.results.exists()}):
            raise RunError(f"{path} has no results yet. `frhpc status {path}` says why.")
        for run in runs:
            if run.results not in ready:
                note(f"{run.path.name} has no results yet and is left out.")
        found |= ready
    places = [run.path if file == run.results else file for file, run in found.items()]
    shared = Path(os.path.commonpath([place.parent for place in places]))
    return [
        Finished(os.fsencode(place.relative_to(shared)).decode(errors="replace"), run, file)
        for place, (file, run) in zip(places, found.items(), strict=True)
    ]
