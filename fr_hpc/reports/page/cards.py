"""The answers that the page shows, each with its text cut at the borders of its claims."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.reports.digest import Digest
from fr_hpc.reports.tables import clip
from fr_hpc.tasks.factcheck.rows import VERDICTS, ResultRow, verdict_of

TEXT_CHARS, QUOTE_CHARS, MAX_CLAIMS = 20_000, 800, 100
# An average. Where answers are longer, fewer are shown, so that the page stays small.
_CHARS_PER_CARD = 12_000


class Stretch(NamedTuple):
    text: str
    verdict: str | None  # the worst among the claims that it belongs to
    ends: list[int]  # the numbers of the claims that end here


def rows_to_show(digest: Digest, answers: int) -> list[ResultRow]:
    worst, sampled = digest.selection
    rows, room = [], max(answers, 100) * _CHARS_PER_CARD
    for row in digest.results.rows_at(worst + sampled):
        rows.append(row)
        if (room := room - _chars(row)) < 0:
            break
    return rows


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
    borders = sorted({0, len(text), *(at for _, _, start, end in placed for at in (start, end))})
    for left, right in pairwise(borders):
        over = [verdict for _, verdict, start, end in placed if start <= left and right <= end]
        ends = [number for number, _, _, end in placed if end == right]
        yield Stretch(text[left:right], min(over, key=VERDICTS.index, default=None), ends)
