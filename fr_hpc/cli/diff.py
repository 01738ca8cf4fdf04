import sys
from itertools import islice
from pathlib import Path

import click
import orjson

from fr_hpc.cli.gate import GATE_FAILED
from fr_hpc.cli.options import PATH, json_option
from fr_hpc.cli.output import note, show
from fr_hpc.reports.diffing.changes import ANSWER_CHANGES, RunDiff
from fr_hpc.reports.exports.junit import claim_in_words
from fr_hpc.reports.finished import open_one

SHOWN = 50
_TOLD_BY_THE_GATE = ("worse", "lost", "silent", "gone")
_COLOURS = {"broken": "red", "new": "red", "changed": "yellow", "mended": "green", "gone": "green"}


@click.command("diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option(
    "--fail-on-worse",
    is_flag=True,
    help="Exit with 3 if an answer that passed is now flagged or has no result.",
)
@json_option("Print the counts and every change as JSON.")
def command(old: Path, new: Path, fail_on_worse: bool, as_json: bool) -> None:
    """List the claims whose verdict changed from the run OLD to the run NEW.

    \b
    Examples:
      frhpc diff runs/first runs/second
      frhpc diff runs/main runs/branch --fail-on-worse
    """
    diff = RunDiff(open_one(old), open_one(new))
    summary = diff.summary()
    if as_json:  # a change a line, since there may be too many to hold
        click.echo(orjson.dumps(summary).decode().removesuffix("}") + ',"changes":[')
        for number, change in enumerate(diff.changes()):
            click.echo(",\n" * bool(number) + orjson.dumps(change.to_dict()).decode(), nl=False)
        click.echo("]}")
    else:
        _show(diff, summary["differences"])
    for warning in diff.warnings:
        note(f"Warning: {warning}")
    if fail_on_worse:
        told = "; ".join(f"{diff.answers[k]:,} {ANSWER_CHANGES[k]}" for k in _TOLD_BY_THE_GATE)
        silence = " In the new run no claim was checked." * diff.fell_silent
        note(f"{'Failed' if summary['is_worse'] else 'Passed'}.{silence} Answers: {told}.")
        sys.exit(GATE_FAILED if summary["is_worse"] else 0)


def _show(diff: RunDiff, differences: list[str]) -> None:
    for change in islice(diff.changes(), SHOWN):
        remark = ", which passed before" * (change.answer == "worse")
        show((change.kind.capitalize(), _COLOURS[change.kind]), f" in {change.row.id}{remark}")
        for when, side in (("was", change.old), ("now", change.new)):
            if side:
                show(f"  {when} ", claim_in_words(side.claim, side.row).replace("\n", "\n    "))
        show()
    if (more := sum(diff.listed.values()) - SHOWN) > 0:
        show(f"And {more:,} more, which --json lists.\n")
    if differences:
        show(f"The runs differ in {'; '.join(differences)}.")
    claims = ", ".join(f"{count:,} {kind}" for kind, count in diff.claims.items())
    answers = "; ".join(f"{n:,} {ANSWER_CHANGES[kind]}" for kind, n in diff.answers.items() if n)
    show(f"Claims: {claims}.\nAnswers: {answers}.")
