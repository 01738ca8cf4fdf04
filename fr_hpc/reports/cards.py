"""An answer as the page shows it: its text cut at the claims' borders, and each quotation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.reports.digest import Digest
from fr_hpc.reports.finished import VERDICTS, Row, deciding_evidence, marks_of, verdict_of
from fr_hpc.reports.scores import as_label, plain_fields

_TEXT_CHARS, _QUOTE_CHARS, _CLAIMS = 20_000, 800, 100
# An average. Where answers are longer, fewer are shown, so that the page stays small.
_CHARS_PER_CARD = 12_000


class Piece(NamedTuple):
    text: str
    verdict: str | None  # the worst among the claims that it belongs to
    ends: list[int]  # the numbers of the claims that end here


class Quotation(NamedTuple):
    text: str
    source: str
    database: str
    side: str  # "supports" or "contradicts"
    probability: float
    spans: list[list[int]]  # of the source: the quotation, and the headings or rows that go with it
    passage: str  # all those spans as the judge read them; empty if the quotation is all


class ClaimView(NamedTuple):
    text: str
    verdict: str
    marks: list[str]
    cited: str  # the sources that the answer cites, where it is miscited
    quotations: list[Quotation]  # the deciding or closest evidence, then a dispute's other side


class Card(NamedTuple):
    id: str
    score: float
    is_sampled: bool
    question: str
    fields: dict[str, str]
    pieces: list[Piece]
    claims: list[ClaimView]
    verdicts: list[str]
    marks: list[str]
    unchecked: list[tuple[str, str]]  # each part's reason and text
    warnings: list[str]
    claims_left_out: int
    unknown_sources: str

    @property
    def chars(self) -> int:
        texts = [part.text for part in self.pieces] + [text for _, text in self.unchecked]
        for claim in self.claims:
            texts += [claim.text, *(quoted.text + quoted.passage for quoted in claim.quotations)]
        return 300 * len(self.claims) + sum(map(len, texts))


def cards_of(digest: Digest, answers: int) -> list[Card]:
    worst, sampled = digest.selection
    cards, room = [], max(answers, 100) * _CHARS_PER_CARD
    for at, row in enumerate(digest.results.rows_at(worst + sampled)):
        cards.append(_card(row, is_sampled=at >= len(worst)))
        if (room := room - cards[-1].chars) < 0:
            break
    return cards


def clip(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[:chars] + " […]"


def _card(row: Row, *, is_sampled: bool) -> Card:
    record, claims = row.get("input", {}), row["claims"]
    unchecked = row.get("unchecked", [])
    fields = {name: as_label(value) for name, value in plain_fields(record)}
    return Card(
        id=clip(str(row["id"]), 200),
        score=row["overall_score"],
        is_sampled=is_sampled,
        question=clip(fields.pop("question", ""), _QUOTE_CHARS),
        fields={name: clip(value, 60) for name, value in list(fields.items())[:12] if value},
        pieces=list(_pieces(clip(record.get("text", ""), _TEXT_CHARS), claims[:_CLAIMS])),
        claims=[claim_view(claim) for claim in claims[:_CLAIMS]],
        verdicts=sorted(set(map(verdict_of, claims))),
        marks=sorted({mark for claim in claims for mark in marks_of(claim)}),
        unchecked=[(part["reason"], clip(part["text"], 200)) for part in unchecked[:_CLAIMS]],
        warnings=row.get("warnings", []),
        claims_left_out=len(claims[_CLAIMS:]),
        unknown_sources=clip(", ".join(row.get("unknown_sources", ())), _QUOTE_CHARS),
    )


def _pieces(text: str, claims: Sequence[Row]) -> Iterator[Piece]:
    """Claims may share a sentence or overlap, and one that was given may have no place."""
    placed = [
        (number, verdict_of(claim), claim["span"][0], min(claim["span"][1], len(text)))
        for number, claim in enumerate(claims, 1)
        if claim.get("span") and claim["span"][0] < len(text)
    ]
    borders = sorted({0, len(text), *(at for _, _, start, end in placed for at in (start, end))})
    for left, right in pairwise(borders):
        over = [verdict for _, verdict, start, end in placed if start <= left and right <= end]
        ends = [number for number, _, _, end in placed if end == right]
        yield Piece(text[left:right], min(over, key=VERDICTS.index, default=None), ends)


def claim_view(claim: Row) -> ClaimView:
    sides = ["contradicts", "supports"] if claim["contradiction"] else ["supports", "contradicts"]
    shown = [deciding_evidence(claim)]
    if claim.get("disputed"):
        shown.append(max(claim["evidence"], key=lambda item: item[sides[1]]))
    return ClaimView(
        text=clip(claim["claim"], _QUOTE_CHARS),
        verdict=verdict_of(claim),
        marks=marks_of(claim),
        cited=clip(", ".join(claim["cited"]), 200) if claim.get("miscited") else "",
        quotations=[_quotation(e, side) for e, side in zip(shown, sides, strict=False) if e],
    )


def _quotation(evidence: Row, side: str) -> Quotation:
    spans = evidence.get("excerpt_spans") or [evidence["excerpt_span"]]
    is_whole = len(spans) == 1 and spans[0][1] - spans[0][0] <= len(evidence["excerpt"])
    return Quotation(
        text=clip(evidence["excerpt"], _QUOTE_CHARS),
        source=evidence["source_id"],
        database=evidence["database_name"],
        side=side,
        probability=evidence[side],
        spans=spans,
        passage="" if is_whole else clip(evidence["passage"], 2 * _QUOTE_CHARS),
    )
