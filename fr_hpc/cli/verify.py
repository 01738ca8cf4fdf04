"""`frhpc verify`: fact-check one text, here and now."""

import codecs
import os
import re
import sys
from pathlib import Path
from typing import Any

import click
import msgspec
from rich.text import Text

from fr_hpc.cli.output import console, print_json
from fr_hpc.errors import InputError, SettingsError
from fr_hpc.settings import parse
from fr_hpc.validation import ClaimResult, FactCheckResult
from fr_hpc.validation.settings import CheckSettings


@click.command("verify")
@click.argument("text")
@click.option(
    "--store",
    "stores",
    required=True,
    multiple=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="A store that `frhpc index` built. Repeat it for several.",
)
@click.option(
    "--source", "sources", multiple=True, metavar="ID", help="A document to search first."
)
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="A setting of FactChecker."
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
def command(
    text: str,
    stores: tuple[Path, ...],
    sources: tuple[str, ...],
    changes: tuple[str, ...],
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

    settings = _settings(changes)
    databases = [LocalVectorDB(store, create=False) for store in stores]
    result = FactChecker(databases, **settings).check(_read(text), sources or None)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)


def _settings(changes: tuple[str, ...]) -> dict[str, Any]:
    table = {}
    for change in changes:
        key, equals, value = change.removeprefix("factcheck.").partition("=")
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, such as top_k=3, not '{change}'.")
        table[key.strip()] = value.strip().strip("\"'")
    return msgspec.structs.asdict(parse(CheckSettings, table, "--set"))


def _read(text: str) -> str:
    raw = sys.stdin.buffer.read() if text == "-" else os.fsencode(text)
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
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
    if claim.contradiction:
        verdict, colour = "contradicted", "red"
    elif claim.grounded:
        verdict, colour = f"grounded {claim.confidence:.2f}", "green"
    else:
        verdict, colour = "ungrounded", "yellow"
    disputed = " (disputed)" if claim.disputed else ""
    head = Text.assemble((f"{verdict}{disputed}: ", "bold"), " ".join(claim.claim.split()))
    head.stylize(colour)
    if not (claim.source_excerpt and (claim.grounded or claim.contradiction)):
        return [head, Text()]
    quotation = " ".join(claim.source_excerpt.split())
    source = f" {claim.source_id} ({claim.database_name})"
    return [head, Text.assemble(f'  "{quotation}"', (source, "dim")), Text()]
