"""Submit: plan the runs, write them, and hand their first rounds to the scheduler."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SchedulerError, UsageError
from fr_hpc.models.weights import is_staged
from fr_hpc.runs.control import rounds
from fr_hpc.runs.state.directory import UNSUBMITTED, Run, open_runs, with_needs
from fr_hpc.runs.submit.creation import create_runs, require_free
from fr_hpc.runs.submit.planning import Plan, choose_cluster, plan_runs
from fr_hpc.runs.task import Note, load_task
from fr_hpc.schedulers import get_scheduler

RUNS_FOLDER = Path("runs")


def submit(
    file: Path | None,
    overrides: Mapping[str, Any],
    path: Path | None,
    *,
    dry_run: bool = False,
    note: Note,
) -> Path:
    """Returns the folder of the run or sweep."""
    path = path or _new_path(file)
    top = Path(os.path.abspath(path))  # noqa: PTH100
    _require_utf8(top, Path.cwd(), file, *overrides.values())
    require_free(top)
    note = cache(note)  # each remark once: a sweep's variants would repeat each other's
    scheduler, site = choose_cluster(file, overrides, note)
    backend = get_scheduler(scheduler, site, top / "scheduler")
    plans = plan_runs(file, overrides, site, top.parent, note)
    for plan in [] if dry_run else plans:
        backend.check(plan.job.resources)
    create_runs(top, plans, scheduler, site, note)
    runs = with_needs(open_runs(top))
    try:
        for run in runs:
            _write_first_scripts(run, note)
        if backend.is_cluster and (missing := _missing_weights(plans, file)):
            if not dry_run:
                raise UsageError(missing)
            note(missing)
        if not dry_run:
            _launch_all(runs, note)
    except BaseException:
        for run in reversed(runs):  # or ending one run's jobs would release another's
            with suppress(SchedulerError):
                rounds.cancel_jobs(run)
        dry_run = True  # so that the same command works once the cause is mended
        raise
    finally:
        if dry_run:
            (top / UNSUBMITTED).touch()
    return path


def _require_utf8(*values: object) -> None:
    for value in values:
        try:
            msgspec.json.encode(value, enc_hook=str)
        except UnicodeEncodeError as error:
            raise UsageError(f"{error.object!r} is not valid UTF-8. Rename it.") from None


def _write_first_scripts(run: Run, note: Note) -> None:
    for role in ("worker", "gather"):
        rounds.write_script(run, 1, role)
    workers = rounds.count_workers(run)
    if workers < min(run.job.resources.workers, run.slices):
        note(f"An array here holds at most {workers} workers; they will do all the slices.")


def _launch_all(runs: Sequence[Run], note: Note) -> None:
    for run in runs:
        launched = rounds.launch(run, 1, rounds.turn_of(run, runs))
        unit = load_task(run.job).unit
        note(
            f"Submitted {os.path.relpath(run.path)} to {run.manifest.scheduler} as job "
            f"{launched[0].workers_job} ({unit}: {run.manifest.records:,}, "
            f"slices: {run.slices:,}, workers: {launched[0].workers})."
        )


def _missing_weights(plans: Sequence[Plan], file: Path | None) -> str | None:
    missing = {m for plan in plans for m in load_task(plan.job).models() if not is_staged(m)}
    missing |= {m for plan in plans for s in plan.job.servers.values() for m in s.missing_weights()}
    if missing:
        command = f"frhpc stage {file}" if file else "frhpc stage"
        return f"Jobs run offline, and lack: {', '.join(sorted(missing))}. Run `{command}`."
    return None


def _new_path(file: Path | None) -> Path:
    name = f"{file.stem if file else 'run'}-{time.strftime('%Y%m%d-%H%M%S')}"
    taken = len(list(RUNS_FOLDER.glob("*" + name[-15:] + "*")))
    return RUNS_FOLDER / (f"{name}-{taken + 1}" if taken else name)
