"""An answer as the page shows it: its text cut at the claims' borders, and each quotation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.reports.digest import Digest
from fr_hpc.reports.finished import VERDICTS, Row, verdict_of
from fr_hpc.reports.scores import as_label, plain_fields

_TEXT_CHARS, _QUOTE_CHARS, _CLAIMS = 20_000, 800, 100
# An average. Where answers are longer, fewer are shown, so that the page stays small.
_CHARS_PER_CARD = 12_000


class Piece(NamedTuple):
    text: str
    verdict: str | None  # the worst among the claims that it belongs to
    ends: list[int]  # the numbers of the claims that end here


class ClaimView(NamedTuple):
    text: str
    verdict: str
    disputed: bool
    probability: float | None  # of the verdict; of support where it is ungrounded
    quotation: str | None  # for an ungrounded claim, the passage that came closest
    source: str | None


class Card(NamedTuple):
    id: str
    score: float
    is_sampled: bool
    question: str
    fields: dict[str, str]
    pieces: list[Piece]
    claims: list[ClaimView]
    verdicts: list[str]
    claims_left_out: int
    unknown_sources: str

    @property
    def chars(self) -> int:
        quoted = sum(300 + len(claim.text) + len(claim.quotation or "") for claim in self.claims)
        return quoted + sum(len(piece.text) for piece in self.pieces)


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
    verdict, evidence = verdict_of(claim), claim.get("evidence", [])
    quotation, source = claim["source_excerpt"], claim["source_id"]
    probability = claim["confidence"]
    if verdict == "contradicted":
        deciding = (e for e in evidence if (e["excerpt"], e["source_id"]) == (quotation, source))
        probability = max((item["contradicts"] for item in deciding), default=None)
    elif verdict == "ungrounded":
        nearest: Row = max(evidence, key=lambda item: item["supports"], default={})
        quotation, source, probability = map(nearest.get, ("excerpt", "source_id", "supports"))
    return ClaimView(
        text=clip(claim["claim"], _QUOTE_CHARS),
        verdict=verdict,
        disputed=claim.get("disputed", False),
        probability=probability,
        quotation=quotation and clip(quotation, _QUOTE_CHARS),
        source=source and clip(source, 200),
    )
