import sys
from pathlib import Path

import click

from fr_hpc.cli.options import run_argument, wait_option
from fr_hpc.cli.output import note
from fr_hpc.cli.run_view import after_submission, explaining_interrupt, print_outcome
from fr_hpc.runs.control.resume import resume
from fr_hpc.runs.state.directory import open_runs


@click.command("resume")
@run_argument
@click.option("--retry-failed", is_flag=True, help="Do the error rows again too.")
@wait_option
def command(run: Path, retry_failed: bool, wait: bool) -> None:
    """Carry on with an unfinished run. It is safe at any time, and twice.

    It takes up what changes only the speed, such as resources or a server's args. It refuses if
    weights, prompts, rules, a store or any other setting have changed.

    \b
    Example:
      frhpc resume runs/first --retry-failed --wait
    """
    with explaining_interrupt(run):
        resume(run, retry_failed=retry_failed, note=note)
        if all(each.is_finished for each in open_runs(run)):
            sys.exit(print_outcome(run))
        sys.exit(after_submission(run, dry_run=False, wait=wait))
