"""The units of a document that are read for a claim, and which of them must be read together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from fr_hpc.text.blocks import Span
from fr_hpc.text.english import leans_back, words
from fr_hpc.text.lines import UNFINISHED
from fr_hpc.text.units import Unit, read_structure
from fr_hpc.validation.evidence.chunks import Chunk

# A document up to this size is searched whole for the claim's words; a longer one near its hits.
SHORT_DOCUMENT_CHARS = 5000
MARGIN_CHARS = 300
MOST_ANTECEDENTS = 3


@dataclass(frozen=True, eq=False)
class OfferedUnits:
    units: list[Unit]
    sizes: list[int]  # in characters
    # For each, the steps from it to itself, to those that it leans on, and to a question's answer.
    needs: list[range]

    def said(self, n: int) -> list[str]:
        """The words of a unit, after those of the units that it leans on."""
        return [unit.text for unit in self.units[n + self.needs[n].start : n + 1]]

    def without(self, spans: frozenset[Span]) -> "OfferedUnits":
        return _stretch_of([u for u in self.units if u.span not in spans]) if spans else self


def stretches(chunks: Sequence[Chunk]) -> list[tuple[Chunk, OfferedUnits]]:
    """What one document's hits offer, with the best of them. They come best first."""
    best = chunks[0]
    # Another database gives no documents, so there each chunk is one.
    hits = {chunk.document: chunk for chunk in reversed(chunks)}
    if len(hits) > 1:
        return [each for hit in hits.values() for each in stretches([hit])]
    spans = [(0, len(best.document))]
    if len(best.document) > SHORT_DOCUMENT_CHARS:
        near = ((hit.span[0] - MARGIN_CHARS, hit.span[1] + MARGIN_CHARS) for hit in chunks)
        spans = sorted([(0, MARGIN_CHARS), *near])
    return [(best, _stretch(best.document, *spans))]


@lru_cache(maxsize=512)
def _stretch(document: str, *spans: Span) -> OfferedUnits:
    structure = read_structure(document)
    return _stretch_of(list(dict.fromkeys(u for span in spans for u in structure.units(*span))))


def _stretch_of(units: list[Unit]) -> OfferedUnits:
    needs, before = [], 0
    for n, unit in enumerate(units):
        before = min(before + 1, MOST_ANTECEDENTS) if n and _leans_on(unit, units[n - 1]) else 0
        is_answered = unit.text.endswith("?") and n + 1 < len(units)
        needs.append(range(-before, 1 + is_answered))
    return OfferedUnits(units, [len(unit.text) for unit in units], needs)


def _leans_on(unit: Unit, previous: Unit) -> bool:
    """After any other sentence than its own, "It opened in 1902" would say something new."""
    is_next = 0 <= unit.span[0] - previous.span[1] < 10
    if not is_next or unit.context != previous.context or unit.kind not in ("prose", "item"):
        return False
    ending = previous.text[-1:]
    is_cut = ending != "." and (ending == "?" or UNFINISHED.search(previous.text[-12:]))
    is_a_reply = unit.text.startswith(("Yes", "No,", "No."))
    is_a_part = words(unit.text[:40])[1:3] == ("of", "them")
    return bool(is_cut or is_a_reply or is_a_part or leans_back(unit.text))
