"""The answers that the page shows, each with its text cut at the borders of claims and faults."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.reports.finished import Finished
from fr_hpc.reports.page.overview import badness_of
from fr_hpc.reports.tables import clip
from fr_hpc.tasks.factcheck.rows import VERDICTS, ResultRow, verdict_of

TEXT_CHARS, QUOTE_CHARS, MAX_CLAIMS = 20_000, 800, 100
# An average. Where answers are longer, fewer are shown, so that the page stays small.
_CHARS_PER_CARD = 12_000


class Stretch(NamedTuple):
    text: str
    verdict: str | None  # the worst among the claims that it belongs to
    is_faulty: bool
    ends: list[int]  # the numbers of the claims that end here


def rows_to_show(results: Finished, offsets: Sequence[int]) -> list[ResultRow]:
    """The worst first. Where there is too little room, the last of `offsets` are left out."""
    rows, room = {}, max(len(offsets), 100) * _CHARS_PER_CARD
    for offset, row in zip(offsets, results.rows_at(offsets), strict=True):
        rows[offset] = row
        if (room := room - _chars(row)) < 0:
            break
    return sorted((rows[offset] for offset in sorted(rows)), key=badness_of, reverse=True)


def _chars(row: ResultRow) -> int:
    """About as many as its card takes."""
    quoted = (claim.closest for claim in row.claims[:MAX_CLAIMS])
    passages = (min(len(each.excerpt + each.passage), 3 * QUOTE_CHARS) for each in quoted if each)
    return 2 * min(len(row.text), TEXT_CHARS) + 300 * len(row.claims[:MAX_CLAIMS]) + sum(passages)


def stretches_of(row: ResultRow) -> Iterator[Stretch]:
    """Claims may share a sentence or overlap, and one that was given may have no place."""
    text = clip(row.text, TEXT_CHARS)
    placed = [
        (number, verdict_of(claim), claim.span[0], min(claim.span[1], len(text)))
        for number, claim in enumerate(row.claims[:MAX_CLAIMS], 1)
        if claim.span and claim.span[0] < len(text)
    ]
    flagged = (claim for claim in row.claims[:MAX_CLAIMS] if not claim.grounded)
    faulty = [span for c in flagged for span in c.unsupported_spans or ([c.span] if c.span else [])]
    spans = [(0, len(text)), *faulty, *((start, end) for _, _, start, end in placed)]
    for left, right in pairwise(sorted({min(at, len(text)) for span in spans for at in span})):
        over = [verdict for _, verdict, start, end in placed if start <= left and right <= end]
        yield Stretch(
            text[left:right],
            verdict=min(over, key=VERDICTS.index, default=None),
            is_faulty=any(start <= left and right <= end for start, end in faulty),
            ends=[number for number, _, _, end in placed if end == right],
        )
