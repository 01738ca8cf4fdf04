"""Submit: plan the runs, write them, and hand their first rounds to the scheduler."""

import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from fr_hpc.errors import SchedulerError, ServerError, UsageError
from fr_hpc.models.weights import is_staged
from fr_hpc.runs.control import rounds
from fr_hpc.runs.control.mail import queue_mail
from fr_hpc.runs.control.recovery import gather_if_whole, stop
from fr_hpc.runs.explaining import explain
from fr_hpc.runs.state.directory import UNSUBMITTED, Run, open_runs, with_needs
from fr_hpc.runs.state.versions import as_submitted
from fr_hpc.runs.submit.creation import create_runs, require_free
from fr_hpc.runs.submit.interrupts import Interrupts
from fr_hpc.runs.submit.planning import RunPlan, plan_runs
from fr_hpc.runs.submit.site_choice import choose_cluster
from fr_hpc.runs.submit.site_limits import fit_to_site, require_places
from fr_hpc.runs.task import Note, load_task
from fr_hpc.schedulers import Scheduler, get_scheduler
from fr_hpc.servers import launch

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
    if "reuse" in overrides and not file and "input" not in overrides:
        file, flags = as_submitted(open_runs(overrides["reuse"])[0])
        overrides = {key: flags[key] for key in flags if key != "only"} | dict(overrides)
    path = path or _new_path(file)
    top = Path(os.path.abspath(path))  # noqa: PTH100
    _require_utf8(top, Path.cwd(), file, *overrides.values())
    require_free(top)
    note = cache(note)  # each remark once: a sweep's variants would repeat each other's
    with Interrupts(note) as interrupts:
        try:
            scheduler, plans = _plan(file, overrides, top, dry_run, note)
            create_runs(top, plans, scheduler, note, interrupts)
        except KeyboardInterrupt:
            note("Interrupted. Nothing was submitted and no run was made, so submit again.")
            raise
        runs = with_needs(open_runs(top))
        if dry_run:
            (top / UNSUBMITTED).touch()
        try:
            for run in runs:
                run.scheduler = scheduler  # one for all, so that the site is asked only once
                for role in ("worker", "gather"):
                    rounds.write_script(run, 1, role)
            if not dry_run:
                _launch_all(runs, interrupts, note)
        except KeyboardInterrupt:
            _withdraw_interrupted(runs, shlex.quote(str(path)), note)
            raise
        except BaseException as error:
            for run in runs:
                stop(run, f"It could not be submitted. {explain(error)}")
            if _withdraw(runs, shlex.quote(str(path)), note):
                (top / UNSUBMITTED).touch()  # so that the same command works once that is mended
            raise
    return path


def _plan(
    file: Path | None, overrides: Mapping[str, Any], top: Path, dry_run: bool, note: Note
) -> tuple[Scheduler, list[RunPlan]]:
    """Refuses whatever can be known to fail, before a long input is read."""
    scheduler = get_scheduler(*choose_cluster(file, overrides, note), top / "scheduler")
    plans = plan_runs(file, overrides, scheduler.site, top.parent, note)
    for plan in [] if dry_run else plans:
        scheduler.check(plan.job.resources)
    for key in overrides:
        if directive := scheduler.overruling(key):
            clash = f"The site profile's directive {directive} beats {key}. Take it out"
            if key.startswith("site."):
                raise UsageError(f"{clash}, or add --set 'site.directives=[]'.")
            note(f"{clash} to change that.")
    missing = _missing_weights(plans, file) if scheduler.is_cluster else None
    if faults := dict.fromkeys(filter(None, [*_server_faults(plans, scheduler), missing])):
        if not dry_run:
            raise UsageError("\n".join(faults))
        note("\n".join(faults))
    require_places(scheduler, [] if dry_run else plans)
    scheduler.runs_to_come = len(plans)
    for remark in fit_to_site(scheduler, (plan.job for plan in plans)):
        note(remark)
    return scheduler, plans


def _withdraw_interrupted(runs: Sequence[Run], typed: str, note: Note) -> None:
    for run in runs:  # a job that can't be cancelled sees this, and ends as soon as it starts
        run.cancelled.touch()
    if _withdraw(runs, typed, note):
        note(f"Interrupted. {typed} is cancelled and has no job left.")
    note(f"To start it: frhpc resume {typed}")


def _withdraw(runs: Sequence[Run], typed: str, note: Note) -> bool:
    """End the jobs that were submitted, and say whether that worked."""
    try:
        for run in reversed(runs):  # or ending one run's jobs would release another's
            rounds.cancel_jobs(run)
    except SchedulerError as error:
        note(f"{error}\nJobs of {typed} may still be queued. To end them: frhpc cancel {typed}")
        return False
    return True


def _require_utf8(*values: object) -> None:
    for value in values:
        try:
            msgspec.json.encode(value, enc_hook=str)
        except UnicodeEncodeError as error:
            raise UsageError(f"{error.object!r} is not valid UTF-8. Rename it.") from None


def _launch_all(runs: Sequence[Run], interrupts: Interrupts, note: Note) -> None:
    for position, run in enumerate(runs):
        interrupts.raise_if_come()
        if run.job.reuse and gather_if_whole(run):
            note(f"{os.path.relpath(run.path)} has nothing new, so it is finished with no job.")
            continue
        run.scheduler.runs_to_come = len(runs) - position
        first = rounds.launch(run, 1, rounds.turn_of(run, runs))[0]
        unit = load_task(run.job).unit
        note(
            f"Submitted {os.path.relpath(run.path)} to {run.manifest.scheduler} as job "
            f"{first.workers_job or first.gather_job} ({unit}: {run.manifest.records:,}, "
            f"slices: {run.slices:,}, workers: {first.workers or 'once there is room'})."
        )
    interrupts.raise_if_come()
    queue_mail(runs)


def _server_faults(plans: Sequence[RunPlan], scheduler: Scheduler) -> Iterator[str]:
    """What would keep a server from starting on any node."""
    for plan in plans:
        for name, spec in plan.job.servers.items():
            # A node may have programs and folders of its own, and `setup` may export a key.
            env = Path(spec.env or "")
            is_shared = env.is_relative_to(Path.home()) or env.is_relative_to(plan.job.folder)
            may_be_on_path = spec.wrapper or (spec.command and (env / "bin").is_dir())
            try:
                if is_shared and not may_be_on_path:
                    launch.find_program(spec.server_kind)
                if not scheduler.site.setup:
                    launch.key_for(spec.server_kind)
            except ServerError as error:
                yield f"Server '{name}' could not start: {error}"


def _missing_weights(plans: Sequence[RunPlan], file: Path | None) -> str | None:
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
