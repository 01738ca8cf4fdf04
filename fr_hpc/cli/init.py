from pathlib import Path

import click

from fr_hpc.cli.output import note
from fr_hpc.preflight.starter import write_starter


@click.command("init")
def command() -> None:
    """Write a job file and a site profile for this machine.

    job.toml names the answers and documents in this folder; an empty folder gets a small
    example. site.toml holds what the cluster says of its queues. No file is overwritten.

    \b
    Example:
      frhpc init && frhpc submit --wait
    """
    click.echo(f"Next: {' && '.join(write_starter(Path.cwd(), note))}")
