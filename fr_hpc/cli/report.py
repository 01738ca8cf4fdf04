from pathlib import Path

import click

from fr_hpc.cli.options import COUNT, PATH
from fr_hpc.cli.output import note
from fr_hpc.errors import UsageError


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH)
@click.option(
    "--out",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .html page, or a .csv or .parquet table with one row a claim. "
    "By default report.html: in the run's folder, or here for several runs.",
)
@click.option(
    "--group-by",
    multiple=True,
    metavar="FIELD",
    help="Group scores by this input field first, however many values it has.",
)
@click.option(
    "--answers",
    type=COUNT,
    metavar="N",
    help="The most answers that the page shows of each run. By default 1,000; fewer for many runs.",
)
def command(
    runs: tuple[Path, ...], out: Path | None, group_by: tuple[str, ...], answers: int | None
) -> None:
    """Write an HTML page about finished runs or sweeps, or a table of their claims.

    \b
    Examples:
      frhpc report runs/first
      frhpc report runs/first runs/second --out compared.html
      frhpc report runs/first --out claims.csv
    """
    from fr_hpc.reports.export import export_claims
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.page import write_page

    out = out or (runs[0] if len(runs) == 1 and runs[0].is_dir() else Path()) / "report.html"
    if out.suffix.lower() not in (".html", ".htm", ".csv", ".parquet"):
        raise UsageError(f"--out {out} must end in .html, .csv or .parquet.")
    finished = open_finished(runs, note)
    out.parent.mkdir(parents=True, exist_ok=True)
    if out.suffix.lower().startswith(".htm"):
        write_page(finished, out, answers=answers, group_by=group_by)
    else:
        totals = export_claims(finished, out)
        note(
            f"Wrote {totals.claims:,} claims. Records without a row: {totals.errors:,} errors "
            f"and {totals.without_claims:,} answers that have no claim."
        )
    click.echo(out)
