"""Choose what the judge reads of the chunks found for a claim, and what is quoted of it."""

from collections.abc import Sequence
from typing import NamedTuple

from fr_hpc.text.terms import terms
from fr_hpc.text.units import Unit, read_units
from fr_hpc.validation.evidence.search import Chunk
from fr_hpc.validation.evidence.subjects import same_subject
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities

UNITS_JUDGED = 3
UNITS_QUOTED = 2
PLAINLY_UNRELATED = 0.9


class Passage(NamedTuple):
    claim: str
    text: str
    chunk: Chunk  # the one that is quoted
    quoted: Sequence[Unit] = ()  # none where the chunk is read whole

    @property
    def pair(self) -> Pair:
        return Pair(self.text, self.claim)

    def evidence(self, answer: Probabilities) -> Evidence:
        chunk, quoted = self.chunk, self.quoted
        # Most whole chunks are plainly unrelated, and not worth a search for their best lines.
        if not quoted and answer.unrelated < PLAINLY_UNRELATED:
            quoted = [unit for _, unit in _cover(self.claim, [chunk], UNITS_QUOTED)]
        spans = sorted(unit.span for unit in quoted) or [(0, len(chunk.content))]
        start, end = spans[0][0], spans[-1][1]
        return Evidence(
            self.text,
            *answer,
            source_id=chunk.document_id,
            database_name=chunk.database_name,
            similarity=chunk.score,
            excerpt=chunk.content[start:end],
            excerpt_span=(chunk.start + start, chunk.start + end),
            same_subject=answer.contradicts <= answer.supports
            or same_subject(self.claim, f"{self.text}\n{chunk.content}\n{chunk.document_id}"),
        )


def whole(claim: str, chunk: Chunk) -> Passage:
    return Passage(claim, _titled(chunk, chunk.content), chunk)


def focused(claim: str, chunks: Sequence[Chunk]) -> Passage:
    """The few units of one document's chunks that together say most of the claim."""
    if not (chosen := _cover(claim, chunks, UNITS_JUDGED)):
        return whole(claim, chunks[0])
    in_order = sorted(chosen, key=lambda each: each[0].start + each[1].span[0])
    text, best = " ".join(unit.text for _, unit in in_order), chosen[0][0]
    return Passage(claim, _titled(best, text), best, [u for chunk, u in chosen if chunk is best])


def share_missing(claim: str, text: str) -> float:
    """The share of the claim's words that `text` lacks."""
    wanted = set(terms(claim))
    return len(wanted.difference(terms(text))) / max(len(wanted), 1)


def _titled(chunk: Chunk, text: str) -> str:
    return f"{chunk.title}\n{text}" if chunk.title else text


def _cover(claim: str, chunks: Sequence[Chunk], most: int) -> list[tuple[Chunk, Unit]]:
    """The unit with most of the claim's words, then those that add most of the rest.

    Where no unit has any, words can't choose, and none is chosen.
    """
    units = [(chunk, unit) for chunk in chunks for unit in read_units(chunk.content)]
    chosen: list[tuple[Chunk, Unit]] = []
    missing = set(terms(claim))
    while units and missing and len(chosen) < most:
        best = max(units, key=lambda each: len(missing & each[1].terms))
        if missing.isdisjoint(best[1].terms):
            break
        chosen.append(best)
        missing -= best[1].terms
    return chosen
