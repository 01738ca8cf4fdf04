from pathlib import Path

import click

from fr_hpc.cli.options import run_argument
from fr_hpc.runs.control.cancel import cancel


@click.command("cancel")
@run_argument
def command(run: Path) -> None:
    """Stop a run and all its later rounds. Its rows are kept; only `resume` starts it again.

    \b
    Example:
      frhpc cancel runs/first
    """
    click.echo(f"Cancelled {run}." if cancel(run) else f"{run} had finished already.")
