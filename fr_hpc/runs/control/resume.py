"""Carry on with runs that are at rest, as the user asks."""

from functools import cache
from pathlib import Path

from msgspec.structs import replace

from fr_hpc.errors import UsageError
from fr_hpc.runs.control import recovery, rounds
from fr_hpc.runs.control.changes import Changes, remark_on_input
from fr_hpc.runs.control.mail import queue_mail
from fr_hpc.runs.state.directory import Run, is_unsubmitted, open_runs, save, with_needs
from fr_hpc.runs.state.history import RETRY, read_history
from fr_hpc.runs.state.leases import take_lease, withdraw_unfinished
from fr_hpc.runs.state.manifest import save_manifest, this_version
from fr_hpc.runs.state.versions import require_private_settings, require_unchanged
from fr_hpc.runs.task import Note, load_task


def resume(path: Path, *, retry_failed: bool, note: Note) -> None:
    if is_unsubmitted(path):
        raise UsageError(f"{path} was never submitted. Run `frhpc submit` without --dry-run.")
    note = cache(note)  # a sweep's variants would repeat each other's remarks
    runs = with_needs(open_runs(path))
    for remark in filter(None, map(remark_on_input, runs)):
        note(remark)
    known = {run.path: rounds.submitted_rounds(run) for run in runs}
    moving = [run for run in runs if not run.is_over and recovery.is_moving(run, known[run.path])]
    for run in moving:
        note(f"{run.path} is under way already.")
        _say_what_waits(run, note)
    if moving and retry_failed:  # its workers have the old code, and may be reading those rows
        note("Nothing is retried yet. Repeat this when the run has ended, or cancel it first.")

    def is_retried(run: Run) -> bool:
        return run.is_prerequisite or (retry_failed and not moving)

    runs = [
        run
        for run in runs
        if run not in moving
        and (not run.is_finished or (is_retried(run) and any(run.done().values())))
    ]
    if not runs and not moving:
        note(f"{path} is finished: there is nothing to resume.")
    changes = [_allowed_changes(run) for run in runs]  # refuse before anything is submitted
    for run, change in zip(runs, changes, strict=True):
        # Whatever is left of earlier rounds is suspended, or about to end. They are cancelled
        # through the old profile, which names their cluster.
        if jobs := rounds.recent_jobs(run, known[run.path]):
            run.scheduler.cancel(jobs)
        if change.taken:
            note(f"Taking up the new {', '.join(change.taken)}.")
        after = rounds.turn_of(run, [*moving, *runs])
        _resume(change.run, len(known[run.path]), after, is_retried(run), note)
    queue_mail([change.run for change in changes])


def _allowed_changes(run: Run) -> Changes:
    require_private_settings(run)
    changes = Changes(run)
    require_unchanged(changes.run, load_task(changes.run.job), changes.refused)
    return changes


def _say_what_waits(run: Run, note: Note) -> None:
    try:
        if not run.manifest.is_withheld and (taken := _allowed_changes(run).taken):
            note(f"For the new {', '.join(taken)}, cancel the run and then resume it.")
    except UsageError as error:
        note(str(error))


def _resume(run: Run, ended: int, after: list[str], retry_failed: bool, note: Note) -> None:
    run.make_folders()
    if run.distrusted.exists():
        withdraw_unfinished(run)
        run.distrusted.unlink()
    if retry_failed:
        _reopen_failed(run)
    run.cancelled.unlink(missing_ok=True)
    run.stopped.unlink(missing_ok=True)
    now = recovery.settle(run)
    save_manifest(run.path, replace(run.manifest, frhpc_version=this_version()))
    if recovery.gather_if_whole(run):
        return
    save(run.outcome(ended), now)
    launched = rounds.launch(run, ended + 1, after)
    what = f"round {launched[0].number}, job {launched[0].workers_job}" if launched else None
    note(f"Resumed {run.path}: {what}." if what else f"{run.path} is under way already.")


def _reopen_failed(run: Run) -> None:
    attempts, failed = run.latest_attempts(), run.done()
    failed |= {s: read_history(run, s, n).failed for s, n in attempts.items() if s not in failed}
    slices = [slice_ for slice_, count in failed.items() if count]
    for slice_ in slices:
        take_lease(run, slice_, attempts.get(slice_, 0) + 1, RETRY)
    if slices:
        run.reopen(slices)
