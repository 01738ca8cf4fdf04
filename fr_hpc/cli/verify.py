"""`frhpc verify`: fact-check one text, here and now."""

import json
import os
import sys
from pathlib import Path

import click

from fr_hpc.cli.gate import GATE_FAILED, fail_under_option
from fr_hpc.cli.options import PATH, encoding_option, json_option, set_option
from fr_hpc.cli.output import note, print_json, show
from fr_hpc.errors import InputError
from fr_hpc.reports.gate import Grounding
from fr_hpc.reports.tables import clip
from fr_hpc.runs.job import parse_assignments
from fr_hpc.settings import parse
from fr_hpc.store import LocalVectorDB
from fr_hpc.tasks.factcheck.rows import marks_of, quotations_of, verdict_of
from fr_hpc.text.markup import one_line
from fr_hpc.validation import ClaimResult, FactChecker, FactCheckResult
from fr_hpc.validation.citations import abstention_text
from fr_hpc.validation.explain.reasons import NOTHING_FOUND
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
@click.option("--question", metavar="TEXT", help="What the text answers.")
@encoding_option
@set_option("A setting of FactChecker.")
@json_option("Print the whole result as JSON.")
@fail_under_option
def command(
    text: str,
    stores: tuple[Path, ...],
    sources: tuple[str, ...],
    question: str | None,
    encoding: str | None,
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
    table = parse_assignments(each.removeprefix("factcheck.") for each in assignments)
    judge = table.pop("judge", None)
    parse(CheckSettings, settings := with_fit(table), "--set")
    databases = [LocalVectorDB(store, create=False) for store in stores]
    checker, text = FactChecker(databases, judge=judge, **settings), _read(text, encoding)
    note("Loading the models. Any that are missing are downloaded first...")
    checker.load()
    result = checker.check(text, sources or None, question=question)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result, text)
    if fail_under is not None:
        grounded = sum(claim.grounded for claim in result.claims)
        passes, why = Grounding(grounded, len(result.claims), not result.claims).verdict(fail_under)
        note(why)
        sys.exit(0 if passes else GATE_FAILED)


def _read(text: str, encoding: str | None) -> str:
    raw = sys.stdin.buffer.read() if text == "-" else os.fsencode(text)
    try:
        text = raw.decode(encoding or json.detect_encoding(raw))
    except (UnicodeError, LookupError) as error:
        advice = "Name its encoding, as in --encoding cp1252"
        raise InputError(f"The text can't be read: {error}. {advice}.") from None
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to check.")
    if len(text.split()) == 1 and os.path.isfile(text):  # noqa: PTH113
        raise InputError(f"'{text}' is a file. To check what it says: frhpc verify - < {text}")
    return text


def _show(result: FactCheckResult, text: str) -> None:
    for claim in result.claims:
        _show_claim(claim, text)
    for part in result.unchecked:
        show((f"unchecked ({part.reason}): {clip(one_line(part.text), 200)}", "dim"))
    if result.abstained:
        show((abstention_text(result.best_passage), "yellow"))
    for warning in result.warnings:
        show((f"Warning: {warning}", "yellow"))
    if result.unknown_sources:
        show((f"In no store: {', '.join(result.unknown_sources)}", "yellow"))
    grounded = sum(claim.grounded for claim in result.claims)
    contradicted = sum(claim.contradiction for claim in result.claims)
    tally = f"{grounded} of {len(result.claims)} claims grounded, {contradicted} contradicted"
    summary = (
        f"Score {result.overall_score:.2f}: {tally}." if result.claims else "No factual claims."
    )
    show((summary, "bold"))
    if result.annotated_text:
        show(f"\n{result.annotated_text}")


def _show_claim(claim: ClaimResult, text: str) -> None:
    verdict, marks = verdict_of(claim), marks_of(claim)
    colour = _COLOURS[verdict]
    notes = f" {claim.confidence:.2f}" * claim.grounded + f" ({', '.join(marks)})" * bool(marks)
    show((f"{verdict}{notes}: ", f"bold {colour}"), (one_line(claim.claim), colour))
    if faulty := [span for span in claim.unsupported_spans if span != claim.span]:
        show("  at fault: ", (" … ".join(one_line(text[slice(*s)]) for s in faulty), "underline"))
    if claim.reason:
        show(f"  {claim.reason}")
    quotations = quotations_of(claim) if claim.reason != NOTHING_FOUND else []
    for number, (evidence, side, place) in enumerate(quotations):
        lead = f"but this {side} it: " if number else "" if claim.source_id else "closest: "
        source = f" {evidence.source_id} ({evidence.database_name})" + f": {place}" * bool(place)
        show(f'  {lead}"{evidence.shown}"', (source, "dim"))
    show()
