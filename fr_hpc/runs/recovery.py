"""After a round: gather, go on or give up. And the user's say in that: resume and cancel."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from fr_hpc.errors import RunError, SettingsError, UsageError
from fr_hpc.files import publish
from fr_hpc.runs import rounds
from fr_hpc.runs.attempt import Attempt
from fr_hpc.runs.directory import (
    MANIFEST,
    Run,
    Summary,
    is_unsubmitted,
    load,
    open_runs,
    save,
    with_needs,
)
from fr_hpc.runs.gather import gather
from fr_hpc.runs.history import RETRY, read_history
from fr_hpc.runs.job import load_job
from fr_hpc.runs.leases import take_lease
from fr_hpc.runs.logs import explain_round
from fr_hpc.runs.planning import find_site
from fr_hpc.runs.task import Note, load_task
from fr_hpc.runs.versions import require_unchanged
from fr_hpc.schedulers import Site

log = logging.getLogger(__name__)

FUTILE_ROUNDS = 3


class Outcome(msgspec.Struct):
    """Where a run stood when a round had ended."""

    progress: int = 0
    futile: int = 0  # rounds in a row that got nowhere


def advance(run: Run, ended: int) -> None:
    """Do what follows round `ended`, whose workers are gone. Harmless when called twice."""
    if run.is_over:
        return
    for need in run.needs:
        revive(need)
    if obstacle := _obstacle(run):
        stop(run, obstacle)
        return
    progress = _settle(run)
    if _gather_if_whole(run):
        return
    before = load(_outcome_path(run, ended - 1), Outcome) or Outcome()
    could_work = all(need.is_finished for need in run.needs)
    futile = 0 if progress > before.progress else before.futile + could_work
    save(_outcome_path(run, ended), Outcome(progress, futile))
    if futile >= FUTILE_ROUNDS:
        stop(run, f"{futile} rounds in a row got nowhere. {explain_round(run, ended)}")
    elif not run.manifest.site.queued_rounds:
        log.info("Records are missing: submitting round %d.", ended + 1)
        rounds.launch(run, ended + 1)
    elif ended >= len(rounds.submitted_rounds(run)):
        stop(run, "The rounds that were queued beforehand are used up.")


def revive(run: Run) -> None:
    """Stand in for a gather job that died before it could act."""
    known = rounds.submitted_rounds(run)
    if known and not run.is_over and not _is_moving(run, known):
        advance(run, known[-1].number)


def stop(run: Run, reason: str) -> None:
    log.error("Stopped: %s", reason)
    publish(run.stopped, reason.encode(errors="replace"))


def cancel(path: Path) -> int:
    """Returns how many runs were unfinished."""
    unfinished = [run for run in with_needs(open_runs(path)) if not run.is_finished]
    for run in unfinished:  # all marks first, or ending one run's jobs would release another's
        run.cancelled.touch()
    for run in reversed(unfinished):
        rounds.cancel_jobs(run)
    return len(unfinished)


def resume(path: Path, *, retry_failed: bool, note: Note) -> None:
    if is_unsubmitted(path):
        raise UsageError(f"{path} was never submitted. Run `frhpc submit` without --dry-run.")
    runs = [
        run
        for run in with_needs(open_runs(path))
        if not run.is_finished or (retry_failed and any(run.done().values()))
    ]
    if not runs:
        note(f"{path} is finished: there is nothing to resume.")
    runs = [_as_it_stands_now(run) for run in runs]  # refuse before anything is submitted
    for run in runs:
        _resume(run, rounds.turn_of(run, runs), retry_failed, note)


def _resume(run: Run, after: list[str], retry_failed: bool, note: Note) -> None:
    known = rounds.submitted_rounds(run)
    is_moving = not run.is_over and _is_moving(run, known)
    if retry_failed:
        _reopen_failed(run)
    if is_moving:
        note(f"{run.path} is under way already.")
        return
    # Whatever is left of earlier rounds is suspended, or about to end.
    if jobs := rounds.recent_jobs(run, known):
        rounds.scheduler_of(run).cancel(jobs)
    run.cancelled.unlink(missing_ok=True)
    run.stopped.unlink(missing_ok=True)
    progress = _settle(run)
    if _gather_if_whole(run):
        return
    save(run.path / MANIFEST, run.manifest)
    save(_outcome_path(run, len(known)), Outcome(progress))
    launched = rounds.launch(run, len(known) + 1, after)
    what = f"round {launched[0].number}, job {launched[0].workers_job}" if launched else None
    note(f"Resumed {run.path}: {what}." if what else f"{run.path} is under way already.")


def _as_it_stands_now(run: Run) -> Run:
    """Refuse what would change the results; take up new resources and a mended site profile."""
    manifest, settings = run.manifest, None
    with suppress(SettingsError):  # where the profile has gone, its saved copy serves
        if (site := find_site(run.job.site, run.job.folder)) != Site():
            manifest = msgspec.structs.replace(manifest, site=site)
    if manifest.job_file and Path(manifest.job_file).exists():
        job = load_job(Path(manifest.job_file), manifest.overrides, manifest.site)
        settings = msgspec.json.decode(msgspec.json.encode(load_task(job).settings()))
        resources = msgspec.structs.replace(job.resources, gpus=run.job.resources.gpus)
        updated = msgspec.structs.replace(
            run.job, resources=resources, in_flight=job.in_flight or run.job.in_flight
        )
        manifest = msgspec.structs.replace(manifest, job=updated)
    require_unchanged(run, load_task(run.job), settings)
    run.make_folders()
    return Run(run.path, manifest)


def _reopen_failed(run: Run) -> None:
    attempts = run.latest_attempts()
    if slices := [slice_ for slice_, failed in run.done().items() if failed]:
        run.reopen(slices)
    for slice_ in slices:
        take_lease(run, slice_, attempts.get(slice_, 0) + 1, RETRY)


def _is_moving(run: Run, known: list[rounds.Round]) -> bool:
    return rounds.is_moving(known, rounds.scheduler_of(run).query(rounds.recent_jobs(run, known)))


def _obstacle(run: Run) -> str | None:
    for need in run.needs:
        if need.is_over and not need.is_finished:
            why = need.stopped.read_text() if need.stopped.exists() else "It was cancelled."
            return f"It needs {need.path}, which has stopped. {why}"
        summary = load(need.summary, Summary)
        if summary and summary.failed and not run.manifest.reuses:
            return f"It needs {need.path}, in which records failed: {summary.first_error}"
    return None


def _settle(run: Run) -> int:
    """Close what dead workers left open, and measure progress: the records that have a row."""
    done, task = run.done(), load_task(run.job)
    rows = sum(map(run.size_of, done))
    failed = sum(done.values())
    for slice_, attempts in run.latest_attempts().items():
        if slice_ in done:
            continue
        history = read_history(run, slice_, attempts)
        rows += len(history.inputs) - len(history.missing) + len(history.killers)
        failed += history.failed + len(history.killers)
        can_be_closed = len(history.missing) == len(history.killers)
        if can_be_closed and take_lease(run, slice_, attempts + 1, "gather"):
            Attempt(run, task, slice_, attempts + 1).close({})
    # A task that kills its worker at every record would otherwise creep on for ever.
    return rows if rows > failed else min(rows, FUTILE_ROUNDS)


def _gather_if_whole(run: Run) -> bool:
    if len(run.done()) < run.slices:
        return False
    try:
        gather(run)
    except RunError as error:
        log.warning("%s", error)
    return run.is_finished


def _outcome_path(run: Run, number: int) -> Path:
    return run.rounds / f"{number}.outcome"
