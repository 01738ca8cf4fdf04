import sys
from pathlib import Path

import click

from fr_hpc.cli.gate import fail_under_option, gate_status
from fr_hpc.cli.options import COUNT, runs_argument
from fr_hpc.cli.output import note
from fr_hpc.errors import UsageError
from fr_hpc.files import made_from


@click.command("report")
@runs_argument
@click.option(
    "--out",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .html page, a .csv or .parquet table with one row a claim, or JUnit .xml. "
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
@click.option(
    "--per",
    type=click.Choice(["claim", "answer"]),
    default="claim",
    help="A table's rows. One an answer has the errors and the abstentions too.",
)
@fail_under_option
def command(
    runs: tuple[Path, ...],
    out: Path | None,
    group_by: tuple[str, ...],
    answers: int | None,
    per: str,
    fail_under: float | None,
) -> None:
    """Write an HTML page on what to mend in finished runs, a table of claims, or JUnit XML.

    \b
    Examples:
      frhpc report runs/first
      frhpc report runs/first runs/second --out compared.html
      frhpc report runs/first --out claims.csv
      frhpc report runs/first --out junit.xml --fail-under 0.9
    """
    from fr_hpc.reports.exports.claims import Export
    from fr_hpc.reports.exports.junit import write_junit
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.page.writing import write_page

    out = out or (runs[0] if len(runs) == 1 and runs[0].is_dir() else Path()) / "report.html"
    if out.suffix.lower() not in (".html", ".htm", ".csv", ".parquet", ".xml"):
        raise UsageError(f"--out {out} must end in .html, .csv, .parquet or .xml.")
    finished = open_finished(runs, note)
    out.parent.mkdir(parents=True, exist_ok=True)
    with made_from(results.file for results in finished):
        if out.suffix.lower().startswith(".htm"):
            write_page(finished, out, answers=answers, group_by=group_by)
        elif out.suffix.lower() == ".xml":
            write_junit(finished, out)
        else:
            (table := Export(finished, per)).write(out)
            if per == "claim":
                errors, silent = table.counts["errors"], table.counts["without_claims"]
                note(
                    f"Wrote {table.counts['claims']:,} claims. Records without a row: {errors:,} "
                    f"errors and {silent:,} answers that have no claim."
                    + " --per answer writes a table that has them."
                    * bool(errors or silent)
                )
    click.echo(out)
    if fail_under is not None:
        sys.exit(gate_status(finished, fail_under))
