import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from fr_hpc.cli.options import PATH
from fr_hpc.cli.output import console, note, print_json
from fr_hpc.cli.run_view import pace, print_outcome, resume_command, short
from fr_hpc.errors import UsageError
from fr_hpc.runs.control import status as asking
from fr_hpc.runs.control.status import RunStatus
from fr_hpc.runs.state.directory import Run, is_run, open_runs, with_needs

WORKERS_SHOWN = 20


@click.command("status")
@click.argument("run", type=PATH, required=False)
@click.option("--watch", "is_watching", is_flag=True, help="Keep showing it until it ends.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, a line a change.")
def command(run: Path | None, is_watching: bool, as_json: bool) -> None:
    """Show how far runs have come, and why they wait.

    Without RUN, list the runs in this folder and in runs/. With it, exit with 0 only if the run
    is finished and no record failed.

    \b
    Example:
      frhpc status runs/first --watch
    """
    if run is None or (not is_run(run) and any(asking.find_runs(run))):
        if is_watching:
            raise UsageError("--watch follows one run. Name it: frhpc status RUN --watch")
        return _list_runs(run or Path(), as_json)
    own = open_runs(run)
    named = {each.path for each in own}
    runs = [need for need in with_needs(own) if need.path not in named] + own
    shown = None
    for statuses in asking.watch(runs) if is_watching else [asking.statuses_now(runs)]:
        overall = asking.combine(run, statuses[-len(own) :])
        text = msgspec.json.encode(overall).decode() if as_json else _describe(statuses)
        if is_watching and text != shown:
            if not as_json:
                console().clear()
            click.echo(shown := text)
        if any(status.has_no_job_left for status in statuses):
            break
    if as_json and not is_watching:
        print_json(msgspec.to_builtins(overall))
    elif overall.state == "finished" and not as_json:
        if not is_watching:
            click.echo(f"{short(run)}: finished")
        print_outcome(run)
    elif not is_watching:
        click.echo(text)
    sys.exit(not overall.is_success)


def _describe(statuses: Sequence[RunStatus]) -> str:
    lines = []
    for status in statuses:
        in_round = f", round {status.round}" if status.round > 1 else ""
        lines.append(f"{short(status.run)}: {status.state} ({status.scheduler}{in_round})")
        rate = f"; {pace(status)}" if status.records_per_s else ""
        lines.append(f"  {_counts(status)}{rate}")
        lines += [f"  {line}" for line in (status.reason or "").splitlines()]
        if status.state not in ("finished", "stopped"):
            lines += _workers(status)
        if status.state in ("stopped", "cancelled"):
            retry = " (add --retry-failed to redo the error rows)" if status.failed else ""
            lines.append(f"  Carry on with: {resume_command(Run.open(status.run))}{retry}")
    return "\n".join(lines)


def _workers(status: RunStatus) -> list[str]:
    workers = sorted(status.workers, key=lambda worker: worker.state != "failed")
    lines = []
    for worker in workers[:WORKERS_SHOWN]:
        reason = (worker.reason or "").partition("\n")[0]
        facts = f"{worker.state:<10} {worker.node:<12} {worker.records:>7,} records  {reason}"
        lines.append(f"  worker {worker.index:<4} {facts}".rstrip())
        if worker is workers[0] and worker.log_tail:
            lines.append(f"    The end of {short(worker.log or '')}:")
            lines += [f"      {line}" for line in worker.log_tail]
    if rest := Counter(worker.state for worker in workers[WORKERS_SHOWN:]):
        lines.append("  and " + ", ".join(f"{count:,} {state}" for state, count in rest.items()))
    return lines


def _counts(status: RunStatus) -> str:
    unit = "" if status.unit == "records" else f" {status.unit}"
    return f"{status.done:,}{unit} done, {status.failed:,} failed, {status.left:,} left"


def _list_runs(folder: Path, as_json: bool) -> None:
    statuses = list(asking.list_runs(folder, note))
    if as_json:
        return print_json(msgspec.to_builtins(statuses))
    width = max((len(short(status.run)) for status in statuses), default=0)
    for status in statuses:
        click.echo(f"{short(status.run):<{width}}  {status.state:<9}  {_counts(status)}")
    if not statuses:
        note("There are no runs here or in runs/. `frhpc submit` makes one.")
    return None
