"""Merge the slices in input order, and prove that every record is there once."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO

import orjson

from fr_hpc.errors import RunError
from fr_hpc.files import made_from, publish, publishing
from fr_hpc.runs.control.bottleneck import bottleneck
from fr_hpc.runs.control.rounds import read_rounds
from fr_hpc.runs.control.timings import Effort, merge_timings, timings_page
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Reused, Run, Summary, save
from fr_hpc.runs.state.heartbeat import read_reports
from fr_hpc.runs.state.history import History, read_history, read_provenance
from fr_hpc.runs.task import Task, load_task

IDS_NAMED = 10


class _Merge:
    def __init__(self, run: Run) -> None:
        self.run, self.task = run, load_task(run.job)
        self.counts: Counter[str] = Counter()
        self.summary = Summary(0, 0, self.counts)
        if run.job.reuse:
            self.summary.reused = Reused()
        self.missing = 0
        self.missing_ids: list[object] = []
        self.unfinished_slices: list[int] = []
        # Read first: a slice that a worker finishes while we merge is not a damaged one.
        self.done_before = set(run.done())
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
            if reused := self.summary.reused:
                reused.rows += sum(map(history.is_copied, history.rows))
                for position, source in read_provenance(self.run, slice_, history).items():
                    if not history.is_copied(position):
                        reused.replies += source.reused
                        reused.new_replies += (
                            len(orjson.loads(bytes(source.replies))) - source.reused
                        )

    def _count(self, history: History) -> None:
        rows = history.rows.values()
        self.summary.records += len(rows)
        errors = [row.line for row in rows if not row.ok]
        self.summary.failed += len(errors)
        if errors and not self.summary.first_error:
            error = orjson.loads(errors[0])
            self.summary.first_error = f"{_shown(error['id'])}: {error['error']}"
        if type(self.task).tally is not Task.tally:  # otherwise no row needs parsing
            for row in rows:
                self.task.tally(orjson.loads(row.line), self.counts)
        kept = Counter(row.attempt for row in rows)
        for attempt, owner in history.owners.items():
            self.effort.started[owner] += history.started[attempt]
            self.effort.kept[owner] += kept[attempt]

    def require_whole(self) -> None:
        if not self.missing:
            return
        run, more = self.run, ", ..." if self.missing > IDS_NAMED else ""
        share = f"{self.missing:,} of {run.manifest.records:,} records"
        ids = ", ".join(map(_shown, self.missing_ids)) + more
        if run.is_finished:
            raise RunError(
                f"{run.results} is whole and is left as it is, but the slices that it was "
                f"made from have since lost {share}: {ids}."
            )
        if damaged := self.done_before & set(self.unfinished_slices):
            run.reopen(damaged)
        raise RunError(
            f"{run.path}: {share} have no row yet: {ids}. `frhpc resume` does them; "
            "`frhpc gather --partial` writes what there is."
        )


def _shown(record_id: object) -> str:
    return str(record_id) if str(record_id).isprintable() else repr(record_id)


def gather(run: Run) -> Summary:
    """Write results.jsonl, the timings and, last, the summary that marks the run finished."""
    return patiently(lambda: _gather(run))


def _gather(run: Run) -> Summary:
    merge = _Merge(run)
    try:
        with made_from([run.input]), publishing(run.results) as file:
            merge.write(file)
            merge.require_whole()
    except FileNotFoundError:
        if not run.is_finished:  # otherwise a quicker gather has cleared our draft away
            raise
    if not run.is_finished:  # or gathering an old index job again would bring back its store
        merge.task.finish(run.results, merge.summary.failed)
    timings = merge_timings(run, read_rounds(run), read_reports(run), merge.effort)
    timings.bottleneck = bottleneck(timings, merge.task)
    timings.shares = merge.task.shares(timings.stages_s, merge.summary)
    save(run.timings, timings)
    publish(run.timings_page, timings_page(timings).encode())
    save(run.summary, merge.summary)
    for leftover in (run.partial_results, *run.path.glob(f".{run.results.name}.*.tmp")):
        leftover.unlink(missing_ok=True)  # the draft of a gather that was killed can be huge
    run.earlier_replies.unlink(missing_ok=True)
    return merge.summary


def gather_partial(run: Run) -> tuple[Path, Summary]:
    """Write the rows that exist so far, under a name that can't be taken for the result."""
    merge = _Merge(run)
    with made_from([run.input]), publishing(run.partial_results) as file:
        merge.write(file)
    return run.partial_results, merge.summary
