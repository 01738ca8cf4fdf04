from pathlib import Path

import click

from fr_hpc.cli.options import DEFAULT_JOB, PATH, overrides_from, set_option
from fr_hpc.cli.output import note
from fr_hpc.preflight.staging import stage


@click.command("stage")
@click.argument("job", type=PATH, required=False)
@set_option("Any key of the job file.")
def command(job: Path | None, assignments: tuple[str, ...]) -> None:
    """Download a job's weights, so that it runs offline.

    Run it where there is internet, usually on the login node. It prints each model's revision; a
    model that is already there keeps its own. Without JOB it takes ./job.toml, or else the
    embedded models.

    \b
    Example:
      frhpc stage job.toml
    """
    if job is None and DEFAULT_JOB.exists():
        note(f"Job file: {(job := DEFAULT_JOB)}")
    count = 0
    for model, revision in stage(job, overrides_from(assignments), note):
        click.echo(model if revision == model else f"{model}  {revision}")
        count += 1
    note("The job can run offline." if count else "The job names no weights for frhpc to download.")
