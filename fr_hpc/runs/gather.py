"""Merge the slices in input order, and prove that every record is there once."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO

import orjson

from fr_hpc.errors import RunError
from fr_hpc.files import publish, publishing
from fr_hpc.runs.directory import Run, Summary, save
from fr_hpc.runs.heartbeat import read_reports
from fr_hpc.runs.history import History, read_history
from fr_hpc.runs.rounds import read_rounds
from fr_hpc.runs.task import Task, load_task
from fr_hpc.runs.timings import Effort, merge_timings
from fr_hpc.runs.timings_page import timings_page

IDS_NAMED = 10


class _Merge:
    def __init__(self, run: Run) -> None:
        self.run, self.task = run, load_task(run.job)
        self.rows = self.failed = self.missing = 0
        self.counts: Counter[str] = Counter()
        self.first_error: str | None = None
        self.missing_ids: list[object] = []
        self.unfinished_slices: list[int] = []
        self.effort = Effort(Counter(), Counter())

    def write(self, file: BinaryIO) -> None:
        attempts = self.run.latest_attempts()
        for slice_ in range(self.run.slices):
            history = read_history(self.run, slice_, attempts.get(slice_, 0))
            if missing := history.missing:
                self.missing += len(missing)
                self.missing_ids += map(history.id_at, missing[: IDS_NAMED - len(self.missing_ids)])
                self.unfinished_slices.append(slice_)
            lines = [history.rows[position].line for position in sorted(history.rows)]
            file.write(b"\n".join([*lines, b""]))
            self._count(history)

    def _count(self, history: History) -> None:
        rows = history.rows.values()
        self.rows += len(rows)
        errors = [row.line for row in rows if not row.ok]
        self.failed += len(errors)
        if errors and not self.first_error:
            error = orjson.loads(errors[0])
            self.first_error = f"{error['id']}: {error['error']}"
        if type(self.task).tally is not Task.tally:  # otherwise no row needs parsing
            for row in rows:
                if row.ok:
                    self.task.tally(orjson.loads(row.line), self.counts)
        kept = Counter(row.attempt for row in rows)
        for attempt, owner in history.owners.items():
            self.effort.started[owner] += history.started[attempt]
            self.effort.kept[owner] += kept[attempt]

    def summary(self) -> Summary:
        return Summary(self.rows, self.failed, dict(self.counts), self.first_error)


def gather(run: Run) -> Summary:
    """Write results.jsonl, the timings and, last, the summary that marks the run finished."""
    merge = _Merge(run)
    with publishing(run.results) as file:
        merge.write(file)
        if merge.missing:
            if damaged := run.done().keys() & set(merge.unfinished_slices):
                run.reopen(damaged)
            more = ", ..." if merge.missing > IDS_NAMED else ""
            raise RunError(
                f"{merge.missing:,} of {run.manifest.records:,} records have no row yet: "
                f"{', '.join(map(str, merge.missing_ids))}{more}. `frhpc resume {run.top}` "
                "does them; `frhpc gather --partial` writes what there is."
            )
    merge.task.finish(run.results, merge.failed)
    timings = merge_timings(run, merge.task, read_rounds(run), read_reports(run), merge.effort)
    save(run.timings, timings)
    publish(run.timings_page, timings_page(timings).encode())
    save(run.summary, merge.summary())
    for leftover in (run.partial_results, *run.path.glob(f".{run.results.name}.*.tmp")):
        leftover.unlink(missing_ok=True)  # the draft of a gather that was killed can be huge
    return merge.summary()


def gather_partial(run: Run) -> tuple[Path, Summary]:
    """Write the rows that exist so far, under a name that can't be taken for the result."""
    merge = _Merge(run)
    with publishing(run.partial_results) as file:
        merge.write(file)
    return run.partial_results, merge.summary()
