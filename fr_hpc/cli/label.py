import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fr_hpc.cli.options import COUNT, PATH, runs_argument
from fr_hpc.cli.output import note, show
from fr_hpc.errors import UsageError
from fr_hpc.files import made_from

if TYPE_CHECKING:
    from fr_hpc.reports.labelling.sample import Drawn, LabelsSoFar

_KEYS = {"s": "supports", "c": "contradicts", "u": "unrelated", "k": "skip"}
_PROMPT = "[s]upported  [c]ontradicted  [u]nsupported  s[k]ip  [b]ack  [q]uit: "


@click.command("label")
@runs_argument
@click.option(
    "--sample",
    type=COUNT,
    default=100,
    show_default=True,
    metavar="N",
    help="Answers to draw; with --uncertain, claims.",
)
@click.option(
    "--uncertain", is_flag=True, help="Pick the claims that would teach most, for `train` alone."
)
@click.option("--seed", default=0, show_default=True, help="Another seed draws another sample.")
@click.option(
    "--out",
    "-o",
    type=PATH,
    metavar="FILE",
    help="By default labels.jsonl or uncertain.jsonl: in the run's folder, or here for several.",
)
@click.option("--sheet", type=PATH, metavar="FILE", help="Write a .csv to fill in elsewhere.")
def command(
    runs: tuple[Path, ...],
    sample: int,
    uncertain: bool,
    seed: int,
    out: Path | None,
    sheet: Path | None,
) -> None:
    """Label a random sample of answers, one key a claim, for `eval`, `compare` and `calibrate`.

    The judge's verdicts are hidden. Each label is saved at once, and the same command carries on
    where you stopped.

    \b
    Examples:
      frhpc label runs/first --sample 300
      frhpc label runs/first --sheet to-label.csv
      frhpc label runs/first --uncertain --sample 200
    """
    from fr_hpc.reports.finished import open_finished
    from fr_hpc.reports.labelling.sample import LabelsSoFar, draw, write_sheet
    from fr_hpc.reports.labelling.uncertain import pick

    finished = open_finished(runs, note)
    drawn = (pick if uncertain else draw)(finished, sample, seed)
    sources = [results.file for results in finished]
    if sheet:
        with made_from(sources):
            write_sheet(drawn, sheet)
        note(
            f"Wrote {sum(len(each.asked) for each in drawn):,} claims of {len(drawn):,} answers to "
            f"{sheet}. In its first column, write supports, contradicts or unrelated for each "
            "claim, and save it as CSV."
        )
    else:
        folder = runs[0] if len(runs) == 1 and runs[0].is_dir() else Path()
        out = out or folder / ("uncertain.jsonl" if uncertain else "labels.jsonl")
        if out.suffix != ".jsonl":
            raise UsageError(f"--out {out} must end in .jsonl. For a spreadsheet, use --sheet.")
        with made_from(sources):
            left = _ask(drawn, LabelsSoFar(out, is_uncertain=uncertain))
        note(f"\nClaims left to label: {left:,}." + " The same command carries on." * bool(left))
    if (written := sheet or out) and written.exists():
        words = shlex.join([*map(str, runs), "--labels", str(written)])
        if uncertain:
            note(f"To train a judge: frhpc train {words} --out FOLDER")
        else:
            note(f"To score the judge: frhpc eval {words}")


def _ask(sample: list["Drawn"], progress: "LabelsSoFar") -> int:
    """Returns how many claims are still without a label."""
    claims = [(n, answer, at) for n, answer in enumerate(sample) for at in answer.asked]

    def unlabelled() -> list[int]:
        return [place for place, (_, a, at) in enumerate(claims) if not progress.label_of(a, at)]

    place, shown = next(iter(unlabelled()), None), None
    while place is not None:
        number, answer, at = claims[place]
        if answer is not shown:
            _show_answer(shown := answer, f"Answer {number + 1} of {len(sample)}")
        _show_claim(answer, at, progress.label_of(answer, at))
        if (key := _read_key()) == "q":
            break
        if key == "b":
            place = max(0, place - 1)
        else:
            progress.save(answer, at, _KEYS[key])
            place = next(iter(unlabelled()), None)
    return len(unlabelled())


def _show_answer(answer: "Drawn", title: str) -> None:
    # Its id and fields stay hidden, since they may name the model that wrote it.
    show((f"\n── {title} ──", "bold"))
    if answer.question:
        show((answer.question, "italic"))
    show(answer.text)


def _show_claim(answer: "Drawn", at: int, label: str | None) -> None:
    claim, passages = answer.items[at]
    show((f"\nClaim {at + 1} of {len(answer.items)}: ", "dim"), (claim, "bold"))
    for source, passage in passages:
        show((f"  {source}: ", "cyan"), " ".join(passage.split()))
    if not passages:
        show(("  The search found no passage.", "dim"))
    if label:
        show((f"  You said: {label}", "dim"))


def _read_key() -> str:
    """One key press at a terminal, or the next character of a pipe. Ctrl-C and its end quit."""
    click.echo(_PROMPT, nl=False)
    key = ""
    while key not in (*_KEYS, "b", "q"):
        try:
            key = (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
        except (KeyboardInterrupt, EOFError):
            key = "q"
    click.echo(key)
    return key
