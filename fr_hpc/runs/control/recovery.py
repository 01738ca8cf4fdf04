"""After a round: gather, go on or give up. Also the user's resume and cancel."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from fr_hpc.errors import RunError, SettingsError, UsageError
from fr_hpc.files import publish
from fr_hpc.runs.control import rounds
from fr_hpc.runs.control.gather import gather
from fr_hpc.runs.control.logs import explain_round
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import (
    MANIFEST,
    Run,
    Summary,
    explain,
    is_unsubmitted,
    load,
    open_runs,
    save,
    with_needs,
)
from fr_hpc.runs.state.heartbeat import read_reports
from fr_hpc.runs.state.history import RETRY, read_history
from fr_hpc.runs.state.leases import take_lease, withdraw_unfinished
from fr_hpc.runs.state.versions import require_unchanged
from fr_hpc.runs.submit.planning import find_site
from fr_hpc.runs.task import Note, load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.schedulers import Site

log = logging.getLogger(__name__)

FUTILE_ROUNDS = 3
NARROWING_ROUNDS = 8  # enough to find a record that kills whole workers, among 512 in flight


class Outcome(msgspec.Struct):
    """Where a run stood when a round had ended."""

    progress: int = 0
    suspicions: int = 0  # how often the records with no row were in flight at a worker's death
    futile: int = 0  # rounds in a row that got nowhere


def advance(run: Run, ended: int) -> None:
    """Do what follows round `ended`, whose workers are gone. Harmless when called twice."""
    try:
        if not run.is_over:
            patiently(lambda: _advance(run, ended))
    except (UsageError, RunError, OSError) as error:  # it has been tried again, if that could help
        stop(run, explain(error))


def _advance(run: Run, ended: int) -> None:
    for need in run.needs:
        revive(need)
    if reason := obstacle(run):
        stop(run, reason)
        return
    now = _settle(run)
    if _gather_if_whole(run) or stop_if_every_record_fails(run, ended, least=1):
        return
    before = load(run.outcome(ended - 1), Outcome) or Outcome()
    could_work = all(need.is_finished for need in run.needs)
    now.futile = futile = 0 if now.progress > before.progress else before.futile + could_work
    save(run.outcome(ended), now)
    if futile >= (NARROWING_ROUNDS if now.suspicions > before.suspicions else FUTILE_ROUNDS):
        stop(run, f"{futile} rounds in a row got nowhere. {explain_round(run, ended)}")
    elif not run.manifest.site.queued_rounds:
        log.info("Records are missing: submitting round %d.", ended + 1)
        rounds.launch(run, ended + 1)
    elif ended >= len(rounds.submitted_rounds(run)):
        stop(run, "The rounds that were queued beforehand are used up.")


def stop_if_every_record_fails(run: Run, round_: int, *, least: int) -> bool:
    """`least` workers must say so, and none otherwise: one alone may just be on a bad node."""
    reports = [each for each in read_reports(run) if each.round == round_ and each.records]
    if is_so := len(reports) >= least and all(each.every_record_failed for each in reports):
        stop(run, str(reports[0].reason))
    return is_so


def revive(run: Run) -> None:
    """Stand in for a gather job that died before it could act."""
    known = rounds.submitted_rounds(run)
    if known and not run.is_over and not _is_moving(run, known):
        advance(run, known[-1].number)


def stop(run: Run, reason: str) -> None:
    content = reason.encode(errors="replace")
    try:
        patiently(lambda: publish(run.stopped, content))
    except OSError:
        run.stopped.touch()  # on a full disk it stays empty, which says that the disk is full
        with suppress(OSError):
            run.stopped.write_bytes(content)


def cancel(path: Path) -> int:
    """Returns how many runs were unfinished."""
    runs = open_runs(path)
    if runs[0].top.samefile(path):  # a variant named alone shares its needs with the others
        runs = with_needs(runs)
    unfinished = [run for run in runs if not run.is_finished]
    for run in unfinished:  # all marks first, or ending one run's jobs would release another's
        run.cancelled.touch()
    for run in reversed(unfinished):
        rounds.cancel_jobs(run)
    return len(unfinished)


def resume(path: Path, *, retry_failed: bool, note: Note) -> None:
    if is_unsubmitted(path):
        raise UsageError(f"{path} was never submitted. Run `frhpc submit` without --dry-run.")
    runs = with_needs(open_runs(path))
    known = {run.path: rounds.submitted_rounds(run) for run in runs}
    moving = [run for run in runs if not run.is_over and _is_moving(run, known[run.path])]
    for run in moving:
        note(f"{run.path} is under way already.")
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
    runs = [_updated(run) for run in runs]  # refuse before anything is submitted
    for run in runs:
        after = rounds.turn_of(run, [*moving, *runs])
        _resume(run, known[run.path], after, is_retried(run), note)


def _resume(
    run: Run, known: list[rounds.Round], after: list[str], retry_failed: bool, note: Note
) -> None:
    # Whatever is left of earlier rounds is suspended, or about to end.
    if jobs := rounds.recent_jobs(run, known):
        run.scheduler.cancel(jobs)
    if run.distrusted.exists():
        withdraw_unfinished(run)
        run.distrusted.unlink()
    if retry_failed:
        _reopen_failed(run)
    run.cancelled.unlink(missing_ok=True)
    run.stopped.unlink(missing_ok=True)
    now = _settle(run)
    if _gather_if_whole(run):
        return
    save(run.path / MANIFEST, run.manifest)
    save(run.outcome(len(known)), now)
    launched = rounds.launch(run, len(known) + 1, after)
    what = f"round {launched[0].number}, job {launched[0].workers_job}" if launched else None
    note(f"Resumed {run.path}: {what}." if what else f"{run.path} is under way already.")


def _updated(run: Run) -> Run:
    """Refuse what would change the results; take up new resources and a mended site profile."""
    manifest, settings = run.manifest, None
    if not Path(run.job.folder).is_dir():
        raise UsageError(
            f"The jobs of {run.path} work in {run.job.folder}, which is gone. "
            "Put it back, or make that path a link to its new place."
        )
    with suppress(SettingsError):  # where the profile has gone, its saved copy serves
        if (site := find_site(run.job.site, run.job.folder)) != Site():
            manifest = msgspec.structs.replace(manifest, site=site)
    if manifest.job_file and Path(manifest.job_file).exists():
        job = load_job(Path(manifest.job_file), manifest.overrides, manifest.site)
        settings = msgspec.json.decode(msgspec.json.encode(load_task(job).settings()))
        resources = msgspec.structs.replace(job.resources, gpus=run.job.resources.gpus)
        changeable = ("in_flight", "processes", "share_models", "record_timeout_s")
        keys = () if run.is_prerequisite else changeable
        given = {key: value for key in keys if (value := getattr(job, key)) is not None}
        updated = msgspec.structs.replace(run.job, resources=resources, **given)
        manifest = msgspec.structs.replace(manifest, job=updated)
    require_unchanged(run, load_task(run.job), settings)
    run.make_folders()
    return Run(run.path, manifest)


def _reopen_failed(run: Run) -> None:
    attempts, failed = run.latest_attempts(), run.done()
    failed |= {s: read_history(run, s, n).failed for s, n in attempts.items() if s not in failed}
    slices = [slice_ for slice_, count in failed.items() if count]
    for slice_ in slices:
        take_lease(run, slice_, attempts.get(slice_, 0) + 1, RETRY)
    if slices:
        run.reopen(slices)


def _is_moving(run: Run, known: list[rounds.Round]) -> bool:
    needed = [job for need in with_needs(run.needs) for job in rounds.recent_jobs(need)]
    statuses = run.scheduler.query([*needed, *rounds.recent_jobs(run, known)])
    return rounds.is_moving(known, statuses) and not rounds.why_stuck(run, statuses)


def obstacle(run: Run) -> str | None:
    """What has gone wrong with a run that this one needs."""
    for need in run.needs:
        if need.is_over and not need.is_finished:
            if (why := need.why_stopped()) and need.is_prerequisite:  # a variant tells its own
                return f"Its {need.path.name} job has stopped. {why}"
            return f"It needs {need.path.name}, which {'has stopped' if why else 'was cancelled'}."
        summary = load(need.summary, Summary)
        if summary and summary.failed and need.is_prerequisite:
            return f"Records failed in its {need.path.name} job. The first is {summary.first_error}"
    return None


def _settle(run: Run) -> Outcome:
    """Close what dead workers left open, and measure progress: the records that have a row."""
    done, task = run.done(), load_task(run.job)
    rows = sum(map(run.size_of, done))
    failed, suspicions = sum(done.values()), 0
    for slice_, attempts in run.latest_attempts().items():
        if slice_ in done:
            continue
        history = read_history(run, slice_, attempts)
        rows += len(history.inputs) - len(history.missing) + len(history.killers)
        failed += history.failed + len(history.killers)
        suspicions += sum(history.losses[position] for position in history.missing)
        if history.missing == history.killers and take_lease(run, slice_, attempts + 1, "gather"):
            Attempt(run, task, slice_, attempts + 1).close({})
    # Error rows alone count for little, or a task that always kills its worker would never stop.
    return Outcome(rows if rows > failed else min(rows, FUTILE_ROUNDS), suspicions)


def _gather_if_whole(run: Run) -> bool:
    if len(run.done()) < run.slices:
        return False
    try:
        gather(run)
    except RunError as error:
        log.warning("%s", error)
    return run.is_finished
