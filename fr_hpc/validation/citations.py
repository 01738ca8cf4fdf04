"""A check's verdicts written out for a person: the summary, and the text with footnotes."""

import itertools
import re
from collections.abc import Sequence

from fr_hpc.validation.results import ClaimResult, Quotation

FOOTNOTE_RULE = "\n\n---\n"


def citation_text(claims: Sequence[ClaimResult]) -> str:
    """The sources consulted, the contradictions and the ungrounded claims."""
    if not claims:
        return "No factual claims detected."
    consulted = [_source(c.source_id, c.database_name) for c in claims if c.source_id is not None]
    consulted += [_source(e.source_id, e.database_name) for c in claims for e in c.evidence]
    sections = {
        "Sources consulted:": list(dict.fromkeys(consulted)),
        "Contradictions detected:": [
            f'"{_one_line(claim.claim)}" is contradicted by {_shown(claim)}{_why(claim)}'
            for claim in claims
            if claim.contradiction
        ],
        "Claims on which sources disagree:": [
            f'"{_one_line(claim.claim)}"' for claim in claims if claim.disputed
        ],
        "Claims that a cited source doesn't support:": [
            f'"{_one_line(claim.claim)}" cites {_one_line(", ".join(claim.cited))}'
            + _why(claim) * claim.grounded
            for claim in claims
            if claim.miscited
        ],
        "Ungrounded claims:": [
            f'"{_one_line(claim.claim)}"{_why(claim)}'
            for claim in claims
            if not (claim.grounded or claim.contradiction)
        ],
    }
    return "\n\n".join(
        "\n- ".join([heading, *lines]) for heading, lines in sections.items() if lines
    )


def abstention_text(best: Quotation | None) -> str:
    said = "The answer declines to answer."
    if best is None:
        return said
    source = _one_line(
        ", ".join(filter(None, [_source(best.source_id, best.database_name), best.place]))
    )
    return f'{said} The best passage for its question is in {source}: "{_one_line(best.excerpt)}"'


def annotate(text: str, claims: Sequence[ClaimResult]) -> str | None:
    """`text` with `[N]` after each grounded claim's sentence, and a one-line footnote for each N.

    Nothing else is added or changed. Numbers that the text already has in brackets are skipped,
    so that its own citations can't be taken for ours.
    """
    placed = [
        (_marker_offset(text, *claim.span), _quotation(claim))
        for claim in claims
        if claim.grounded and claim.span and claim.source_id is not None
    ]
    if not placed:
        return None
    taken = set(re.findall(r"\[\d+\]", text))
    free = (marker for n in itertools.count(1) if (marker := f"[{n}]") not in taken)
    markers: dict[str, str] = {}
    pieces, copied = [], 0
    for offset, footnote in sorted(dict.fromkeys(placed), key=lambda place: place[0]):
        if footnote not in markers:
            markers[footnote] = next(free)
        pieces += [text[copied:offset], markers[footnote]]
        copied = offset
    footnotes = "\n".join(f"{marker} {footnote}" for footnote, marker in markers.items())
    return "".join([*pieces, text[copied:], FOOTNOTE_RULE, footnotes])


def _marker_offset(text: str, start: int, end: int) -> int:
    sentence = text[start:end].rstrip()
    if sentence.startswith("|"):  # Markdown drops whatever follows a table row's last bar
        sentence = sentence.removesuffix("|").rstrip()
    return start + len(sentence)


def _quotation(claim: ClaimResult) -> str:
    source = _source(claim.source_id, claim.database_name)
    return f'{source}: "{_one_line(claim.source_excerpt)}"' if claim.source_excerpt else source


def _why(claim: ClaimResult) -> str:
    """On a line of its own, with the quotation's place."""
    place = f" ({claim.source_place})" if claim.contradiction and claim.source_place else ""
    return f"\n  {_one_line(claim.reason + place)}" if claim.reason else ""


def _shown(claim: ClaimResult) -> str:
    source = _source(claim.source_id, claim.database_name)
    return f'{source}: "{_one_line(claim.closest.shown)}"' if claim.closest else _quotation(claim)


def _source(document_id: str | None, store: str | None) -> str:
    return _one_line(f"{document_id} ({store})" if store else f"{document_id}")


def _one_line(text: str) -> str:
    return " ".join(text.split())
