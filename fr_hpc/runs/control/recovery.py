"""After a round: gather, go on or give up."""

import logging
from contextlib import suppress

import msgspec

from fr_hpc.errors import RunError, ServerError, UsageError
from fr_hpc.files import publish
from fr_hpc.runs.control import rounds
from fr_hpc.runs.control.gather import gather
from fr_hpc.runs.control.logs import explain_round
from fr_hpc.runs.explaining import explain
from fr_hpc.runs.retry import patiently
from fr_hpc.runs.state.directory import Run, Summary, load, save, with_needs
from fr_hpc.runs.state.heartbeat import read_reports
from fr_hpc.runs.state.history import read_history
from fr_hpc.runs.state.leases import take_lease
from fr_hpc.runs.state.versions import require_unchanged
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.servers import launch
from fr_hpc.servers.node import NO_NODE_WOULD_DO

log = logging.getLogger(__name__)

FUTILE_ROUNDS = 3
NARROWING_ROUNDS = 8  # enough to find a record that kills whole workers, among 512 in flight


class RoundProgress(msgspec.Struct):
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
    now = settle(run)
    if gather_if_whole(run) or stop_if_hopeless(run, ended, least=1):
        return
    require_unchanged(run, load_task(run.job))  # or each further round would find it out again
    before = load(run.outcome(ended - 1), RoundProgress) or RoundProgress()
    could_work = all(need.is_finished for need in run.needs)
    now.futile = futile = 0 if now.progress > before.progress else before.futile + could_work
    save(run.outcome(ended), now)
    if futile and _has_fault_of_every_node(run, ended):
        stop(run, explain_round(run, ended))
    elif futile >= (NARROWING_ROUNDS if now.suspicions > before.suspicions else FUTILE_ROUNDS):
        stop(run, f"{futile} rounds in a row got nowhere. {explain_round(run, ended)}")
    elif not run.manifest.site.queued_rounds:
        log.info("Records are missing: submitting round %d.", ended + 1)
        rounds.launch(run, ended + 1)
    elif ended >= len(rounds.submitted_rounds(run)):
        stop(run, "The rounds that were queued beforehand are used up.")


def _has_fault_of_every_node(run: Run, round_: int) -> bool:
    """Whether this node too lacks the very program or key for which each worker gave up."""
    reasons = [each.reason or "" for each in read_reports(run) if each.round == round_]
    for spec in run.job.servers.values():
        try:
            launch.key_for(spec.server_kind)
            if spec.url is None:
                launch.find_program(spec.server_kind)
        except ServerError as error:
            if reasons and all(str(error) in reason for reason in reasons):
                return True
    return False


def stop_if_hopeless(run: Run, round_: int, *, least: int) -> bool:
    """Stop for a fault that no further worker would mend. One alone may just be on a bad node.

    So that every record fails must be found by `least` workers, and by all that tried.
    """
    reports = read_reports(run)
    current = [each for each in reports if each.round == round_]
    worked = [each for each in current if each.records]
    has_started_lately = any(each.ready_s for each in reports if each.round >= round_ - 1)
    cannot_start = current and all(NO_NODE_WOULD_DO in (each.reason or "") for each in current)
    if len(worked) >= least and all(each.every_record_failed for each in worked):
        stop(run, str(worked[0].reason))
    elif cannot_start and not has_started_lately:
        stop(run, str(current[0].reason))
    return run.is_over


def revive(run: Run) -> None:
    """Stand in for a gather job that died before it could act."""
    known = rounds.submitted_rounds(run)
    if known and not run.is_over and not is_moving(run, known):
        advance(run, known[-1].number)


def stop(run: Run, reason: str) -> None:
    content = reason.encode(errors="replace")
    try:
        patiently(lambda: publish(run.stopped, content))
    except OSError:
        run.stopped.touch()  # on a full disk it stays empty, which says that the disk is full
        with suppress(OSError):
            run.stopped.write_bytes(content)


def is_moving(run: Run, known: list[rounds.Round]) -> bool:
    needed = [job for need in with_needs(run.needs) for job in rounds.recent_jobs(need)]
    statuses = run.scheduler.query([*needed, *rounds.recent_jobs(run, known)])
    return rounds.is_moving(known, statuses) and not rounds.why_stuck(run, statuses)


def obstacle(run: Run) -> str | None:
    """What has gone wrong with a run that this one needs."""
    for need in run.needs:
        if need.is_over and not need.is_finished:
            why = need.why_stopped()
            if why and need.is_prerequisite:  # a variant's own status says why
                return f"Its {need.path.name} job has stopped. {why}"
            return f"It needs {need.path.name}, which {'has stopped' if why else 'was cancelled'}."
        summary = load(need.summary, Summary)
        if summary and summary.failed and need.is_prerequisite:
            return f"Records failed in its {need.path.name} job. The first is {summary.first_error}"
    return None


def settle(run: Run) -> RoundProgress:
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
        # Only a worker has the judge at hand that must vouch for a slice.
        can_close = history.missing == history.killers and not task.vouches
        if can_close and take_lease(run, slice_, attempts + 1, "gather"):
            Attempt(run, task, slice_, attempts + 1).close({})
    # With error rows alone progress is capped, or a task that kills every worker would go on.
    rows = rows if rows > failed else min(rows, FUTILE_ROUNDS)
    # A long record that goes on from a checkpoint gets further in each round, yet has no row.
    furthest = max((report.open_items for report in read_reports(run)), default=0)
    return RoundProgress(rows + furthest, suspicions)


def gather_if_whole(run: Run) -> bool:
    if len(run.done()) < run.slices:
        return False
    try:
        gather(run)
    except RunError as error:
        log.warning("%s", error)
    return run.is_finished
