import codecs
from pathlib import Path

import click

from fr_hpc.cli.options import COUNT, run_argument
from fr_hpc.cli.output import note
from fr_hpc.cli.run_view import short
from fr_hpc.runs.control.logs import find_log, follow, tail
from fr_hpc.runs.state.directory import open_runs, with_needs


@click.command("logs")
@run_argument
@click.option("--worker", type=COUNT, metavar="N", help="This worker's log.")
@click.option("--server", metavar="NAME", help="This server's log.")
@click.option("--gather", is_flag=True, help="The gather job's log.")
@click.option("-n", "--lines", type=COUNT, default=100, show_default=True, help="From the end.")
@click.option("-f", "--follow", "is_following", is_flag=True, help="Go on until the run is over.")
def command(
    run: Path, worker: int | None, server: str | None, gather: bool, lines: int, is_following: bool
) -> None:
    """Show a run's log: by default that of a worker that failed, or else of the first.

    \b
    Example:
      frhpc logs runs/first --server llm --follow
    """
    runs = with_needs(open_runs(run))
    current = next((each for each in runs if not each.is_finished), runs[-1])
    path = find_log(current, worker=worker, server=server, gather=gather)
    note(f"==> {short(path)}")
    size = path.stat().st_size
    click.echo("\n".join(tail(path, lines)))
    appended = follow(current, path, size) if is_following else ()
    for text in codecs.iterdecode(appended, "utf-8", "replace"):
        click.echo(text.replace("\r\n", "\n").replace("\r", "\n"), nl=False)
