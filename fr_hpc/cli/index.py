import sys
import time
from pathlib import Path
from typing import Any

import click

from fr_hpc.cli.options import (
    PATH,
    cluster_options,
    dry_run_option,
    from_here,
    overrides_from,
    reading_options,
    wait_option,
)
from fr_hpc.cli.output import note
from fr_hpc.cli.progress import progress, speed_and_time_left
from fr_hpc.cli.run_view import after_submission
from fr_hpc.errors import UsageError
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.state.speed import Speedometer
from fr_hpc.runs.submit.submission import RUNS_FOLDER, submit
from fr_hpc.schedulers import Site
from fr_hpc.store.manifest import DEFAULT_MODEL
from fr_hpc.tasks.index import IndexTask


@click.command("index")
@click.argument("corpus", type=PATH, nargs=-1, required=True)
@click.option("--store", type=PATH, metavar="DIR", required=True, help="Where the store goes.")
@click.option("--embedding-model", default=DEFAULT_MODEL, metavar="NAME", show_default=True)
@click.option("--approximate", is_flag=True, help="Add an index for millions of chunks.")
@reading_options
@cluster_options
@dry_run_option
@wait_option
def command(
    corpus: tuple[Path, ...],
    store: Path,
    embedding_model: str,
    approximate: bool,
    run: Path | None,
    dry_run: bool,
    wait: bool,
    **flags: Any,
) -> None:
    """Build a store from your documents, replacing what it held.

    CORPUS is files of documents, a glob, or a folder of text, Markdown, HTML, PDF and Office files.
    The work is done right here unless --scheduler, or another flag of a run, makes it a resumable
    run.

    \b
    Examples:
      frhpc index docs/ --store kb
      frhpc index wiki.jsonl.gz --store kb --scheduler slurm --workers 32 --set resources.gpus=1
    """
    overrides = overrides_from(**flags) | {
        "task": "index",
        "input": from_here(corpus),
        "index.store": from_here([store])[0],
        "index.embedding_model": embedding_model,
        "index.approximate": approximate,
    }
    of_a_run = ("scheduler", "site", "workers", "gpus", "time", "queue", "account", "assignments")
    if run or dry_run or any(flags[key] for key in of_a_run):
        if (run or RUNS_FOLDER).resolve().is_relative_to(store.resolve()):
            raise UsageError(f"A store holds nothing else. Give --run a folder outside {store}.")
        path = submit(None, overrides, run, dry_run=dry_run, note=note)
        sys.exit(after_submission(path, dry_run=dry_run, wait=wait))
    task, speed = IndexTask(load_job(None, overrides, Site())), Speedometer()
    note("Reading the documents...")
    documents = task.count_documents(note)
    note(f"Loading {embedding_model}, to embed {documents:,} documents...")
    done = 0
    with progress() as update:

        def show(more: int) -> None:
            nonlocal done
            speed.note(time.monotonic(), done := done + more)
            per_s = speed.per_s
            pace = speed_and_time_left(per_s, (documents - done) / per_s) if per_s else "starting"
            update("documents", done, documents, pace)

        show(0)
        info = task.build_here(show)
    click.echo(f"{store} holds {info.documents:,} documents in {info.chunks:,} chunks.")
