"""`frhpc verify`: fact-check one text, here and now."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from fr_hpc.cli.gate import TOO_FEW_GROUNDED, fail_under_option
from fr_hpc.cli.options import PATH, json_option, set_option
from fr_hpc.cli.output import note, print_json, show
from fr_hpc.errors import InputError
from fr_hpc.reports.gate import Grounding
from fr_hpc.reports.tables import clip
from fr_hpc.runs.job import parse_assignments
from fr_hpc.settings import parse
from fr_hpc.store import LocalVectorDB
from fr_hpc.tasks.factcheck.rows import marks_of, quotations_of, verdict_of
from fr_hpc.validation import ClaimResult, FactCheckResult
from fr_hpc.validation.fit import with_fit
from fr_hpc.validation.settings import CheckSettings

_COLOURS = {"grounded": "green", "contradicted": "red", "ungrounded": "yellow"}


@click.command("verify")
@click.argument("text")
@click.option(
    "--store",
    "stores",
    required=True,
    multiple=True,
    metavar="DIR",
    type=PATH,
    help="A store that `frhpc index` built. Repeat it for several.",
)
@click.option(
    "--source", "sources", multiple=True, metavar="ID", help="A document to search first."
)
@set_option("A setting of FactChecker.")
@json_option("Print the whole result as JSON.")
@fail_under_option
def command(
    text: str,
    stores: tuple[Path, ...],
    sources: tuple[str, ...],
    assignments: tuple[str, ...],
    as_json: bool,
    fail_under: float | None,
) -> None:
    """Fact-check TEXT, or standard input if TEXT is -, with the embedded models.

    Without --fail-under, it exits with 0 whatever the verdicts are.

    \b
    Examples:
      frhpc verify "Staff get 25 days of leave." --store kb
      frhpc verify - --store kb --set judge=factcg --json < answer.txt
    """
    from fr_hpc import FactChecker

    table = parse_assignments(each.removeprefix("factcheck.") for each in assignments)
    judge = table.pop("judge", None)
    parse(CheckSettings, settings := with_fit(table), "--set")
    databases = [LocalVectorDB(store, create=False) for store in stores]
    checker = FactChecker(databases, judge=judge, **settings)
    result = checker.check(_read(text), sources or None)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result, databases)
    if fail_under is not None:
        grounded = sum(claim.grounded for claim in result.claims)
        passes, why = Grounding(grounded, len(result.claims), not result.claims).verdict(fail_under)
        note(why)
        sys.exit(0 if passes else TOO_FEW_GROUNDED)


def _read(text: str) -> str:
    raw = sys.stdin.buffer.read() if text == "-" else os.fsencode(text)
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(f"The text is not UTF-8 at byte {error.start}. Convert it.") from None
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to check.")
    if len(text.split()) == 1 and os.path.isfile(text):  # noqa: PTH113
        raise InputError(f"'{text}' is a file. To check what it says: frhpc verify - < {text}")
    return text


def _show(result: FactCheckResult, stores: Sequence[LocalVectorDB]) -> None:
    for claim in result.claims:
        _show_claim(claim, stores)
    row = result.to_dict()
    for part in row.get("unchecked", ()):
        show((f"unchecked ({part['reason']}): {clip(' '.join(part['text'].split()), 200)}", "dim"))
    for warning in row.get("warnings", ()):
        show((f"Warning: {warning}", "yellow"))
    if result.unknown_sources:
        show((f"In no store: {', '.join(result.unknown_sources)}", "yellow"))
    grounded = sum(claim.grounded for claim in result.claims)
    contradicted = sum(claim.contradiction for claim in result.claims)
    tally = f"{grounded} of {len(result.claims)} claims grounded, {contradicted} contradicted"
    summary = tally if result.claims else "no factual claims"
    show((f"Score {result.overall_score:.2f}: {summary}.", "bold"))
    if result.annotated_text:
        show(f"\n{result.annotated_text}")


def _show_claim(claim: ClaimResult, stores: Sequence[LocalVectorDB]) -> None:
    verdict, marks = verdict_of(claim), marks_of(claim)
    colour = _COLOURS[verdict]
    notes = f" {claim.confidence:.2f}" * claim.grounded + f" ({', '.join(marks)})" * bool(marks)
    show((f"{verdict}{notes}: ", f"bold {colour}"), (" ".join(claim.claim.split()), colour))
    if claim.miscited:
        cited = ", ".join(claim.cited)
        show((f"  Not every source that it cites supports it: {cited}.", "yellow"))
    for number, (quoted, side, _) in enumerate(quotations_of(claim) if claim.source_id else ()):
        store = next(s for s in stores if s.name == quoted.database_name and quoted.source_id in s)
        document = store.get(quoted.source_id).content
        parts = " … ".join(" ".join(document[a:b].split()) for a, b in quoted.excerpt_spans)
        lead = f"  but this {side} it: " if number else "  "
        show(lead, f'"{parts}"', (f" {quoted.source_id} ({quoted.database_name})", "dim"))
    show()
