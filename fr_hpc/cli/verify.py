"""`frhpc verify`: fact-check one text, here and now."""

import json
import os
import re
import sys
from pathlib import Path

import click
import msgspec
from rich.text import Text

from fr_hpc.cli.options import PATH, json_option, set_option
from fr_hpc.cli.output import console, print_json
from fr_hpc.errors import InputError
from fr_hpc.reports.finished import verdict_of
from fr_hpc.runs.job import parse_assignments
from fr_hpc.settings import parse
from fr_hpc.validation import ClaimResult, FactCheckResult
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
def command(
    text: str,
    stores: tuple[Path, ...],
    sources: tuple[str, ...],
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Fact-check TEXT, or standard input if TEXT is -, with the embedded models.

    It exits with 0 whatever the verdicts are.

    \b
    Examples:
      frhpc verify "Staff get 25 days of leave." --store kb
      frhpc verify - --store kb --set top_k=3 --json < answer.txt
    """
    from fr_hpc import FactChecker, LocalVectorDB

    table = parse_assignments(each.removeprefix("factcheck.") for each in assignments)
    settings = msgspec.structs.asdict(parse(CheckSettings, table, "--set"))
    databases = [LocalVectorDB(store, create=False) for store in stores]
    result = FactChecker(databases, **settings).check(_read(text), sources or None)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)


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


def _show(result: FactCheckResult) -> None:
    lines = [line for claim in result.claims for line in _lines(claim)]
    if result.unknown_sources:
        lines.append(Text(f"In no store: {', '.join(result.unknown_sources)}", "yellow"))
    grounded = sum(claim.grounded for claim in result.claims)
    contradicted = sum(claim.contradiction for claim in result.claims)
    tally = f"{grounded} of {len(result.claims)} claims grounded, {contradicted} contradicted"
    summary = tally if result.claims else "no factual claims"
    lines.append(Text(f"Score {result.overall_score:.2f}: {summary}.", "bold"))
    if result.annotated_text:
        lines += [Text(), Text(result.annotated_text)]
    for line in lines:
        # A document could hold escape codes, which the terminal would obey.
        line.plain = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", line.plain)
        console().print(line, soft_wrap=True)


def _lines(claim: ClaimResult) -> list[Text]:
    verdict = verdict_of(vars(claim))
    notes = f" {claim.confidence:.2f}" * claim.grounded + " (disputed)" * claim.disputed
    head = Text.assemble((f"{verdict}{notes}: ", "bold"), " ".join(claim.claim.split()))
    head.stylize(_COLOURS[verdict])
    if not (claim.source_excerpt and (claim.grounded or claim.contradiction)):
        return [head, Text()]
    quotation = " ".join(claim.source_excerpt.split())
    source = f" {claim.source_id} ({claim.database_name})"
    return [head, Text.assemble(f'  "{quotation}"', (source, "dim")), Text()]
