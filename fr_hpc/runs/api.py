"""Runs for Python programs: submit, status, results, and a worker for your own executor."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import RunError, SchedulerError
from fr_hpc.records.reading import log_note
from fr_hpc.runs import roles
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.control.status import RunStatus, combine, statuses_now, watch
from fr_hpc.runs.job import absolute, dotted
from fr_hpc.runs.retry import patiently, wait_until
from fr_hpc.runs.state.directory import Run, open_runs, with_needs
from fr_hpc.runs.submit import submission

LINGER_S = 5


def submit(
    job: str | Path | None = None,
    *,
    run: str | Path | None = None,
    input: str | Path | None = None,
    scheduler: str | None = None,
    settings: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    wait: bool = False,
) -> Path:
    """Do what `frhpc submit` does, and return the run's folder.

    `settings` holds job-file keys, nested or dotted: `{"resources.workers": 8}`.
    """
    overrides = dotted(orjson.loads(orjson.dumps(settings or {}, default=os.fspath)))
    if input:
        overrides["input"] = list(absolute([input], Path.cwd()))
    if scheduler:
        overrides["scheduler"] = scheduler
    file, path = Path(job) if job else None, Path(run) if run else None
    path = submission.submit(file, overrides, path, dry_run=dry_run, note=log_note)
    if wait:
        for _ in until_at_rest(with_needs(open_runs(path))):
            pass
    return path


def status(run: str | Path) -> RunStatus:
    """Where a run stands; the fields are those of `frhpc status --json`."""
    return combine(Path(run), statuses_now(open_runs(run)))


def results(run: str | Path) -> Iterator[dict[str, Any]]:
    """The rows of a finished run, in input order."""
    opened = Run.open(run)
    if not opened.results.exists():
        raise RunError(f"{run} is not finished. `frhpc status {run}` says how far it is.")

    def rows() -> Iterator[dict[str, Any]]:
        with opened.results.open("rb") as file:
            yield from map(orjson.loads, file)

    return rows()


class Worker:
    """One worker of a run, as a callable for a submitit executor of your own.

    Make the run with `submit(..., dry_run=True)`. Whichever worker ends last gathers.
    """

    def __init__(self, run: str | Path) -> None:
        self.run = Run.open(run).path

    def __call__(self, index: int = 1) -> None:
        run = Run.open(self.run)
        if waiting := [str(need.path) for need in run.needs if not need.is_finished]:
            raise RunError(f"{run.path} needs {waiting[0]} first. Run a Worker on that.")
        if roles.work(run, max(1, len(rounds.read_rounds(run))), index):
            raise RunError(f"Worker {index} failed. Its log says why.")

    def checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        """Every row is saved already, so submitit only has to queue the same call again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *args, **kwargs)


def until_at_rest(runs: Sequence[Run]) -> Iterator[list[RunStatus]]:
    """Statuses until every run is at rest. It stands in for any gather job that dies."""
    for statuses in watch(runs):
        yield statuses
        for run, now in zip(runs, statuses, strict=True):
            if now.has_no_job_left:
                patiently(partial(recovery.revive, run))
    # The last worker is still tidying up, and a script may be about to move the folder.
    jobs = [job for run in runs for job in rounds.recent_jobs(run)]
    with suppress(SchedulerError):
        wait_until(lambda: not rounds.any_alive(runs[0], jobs), LINGER_S)
