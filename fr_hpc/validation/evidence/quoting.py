"""What is quoted of the units that a judge read, and where a person finds it."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import fsum
from typing import NamedTuple

from fr_hpc.records.positions import position_in
from fr_hpc.text import english
from fr_hpc.text.blocks import Span
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Unit, read_structure, say
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.results import Quotation

LONGEST_EXCERPT, LONGEST_GAP = 700, 250
LONGEST_LEAD_IN = 60  # A shorter one, such as "Not covered", is part of the place.
# Many units name what a claim is about. The one that matters has what it says of that.
SUBJECT_WORTH, NUMBER_WORTH = 0.4, 2


class Excerpt(NamedTuple):
    span: Span
    words: str | None = None  # as in `Evidence.excerpt_words`
    place: str | None = None


def excerpt_for(claim: str, chunk: Chunk, units: Sequence[Unit]) -> Excerpt:
    """The unit that says most of the claim, and as few others nearby as say the rest."""
    question, _, reply = claim.rpartition("? ")
    is_confirmed = english.first_word(reply) in ("yes", "no")
    subject = term_set(
        english.opening(reply) if is_confirmed else f"{question} {english.opening(reply)}"
    )
    worths = {
        term: NUMBER_WORTH if term.isdigit() else SUBJECT_WORTH if term in subject else 1
        for term in sorted(term_set(claim))
    }
    enough = min(NUMBER_WORTH, sum(worths.values()) / 3)

    def worth(unit: Unit) -> float:
        own = term_set(unit.text) if unit.kind != "heading" else ()
        return sum(w * (1 + (t in own)) / 2 for t, w in worths.items() if t in unit.terms)

    quoted = [max(units, key=worth)]
    if not worth(quoted[0]):  # It is in other words, so any of the units may be the one.
        start = units[0].span[0]
        return _excerpt(chunk, {u for u in units if 0 <= u.span[0] - start < LONGEST_EXCERPT})
    while True:
        worths = {term: w for term, w in worths.items() if term not in quoted[-1].terms}
        start, end = _span(quoted)
        near = [
            unit
            for unit in units
            if max(unit.span[0] - end, start - unit.span[1]) <= LONGEST_GAP
            and max(end, unit.span[1]) - min(start, unit.span[0]) <= LONGEST_EXCERPT
        ]
        if not near or worth(best := max(near, key=worth)) < enough:
            return _excerpt(chunk, quoted)
        quoted.append(best)


def _excerpt(chunk: Chunk, units: Collection[Unit]) -> Excerpt:
    first, span = min(units), _span(units)
    # A row means little without its header, and what lies between two units is beside the point.
    is_as_written = len(units) == 1 and first.kind not in ("row", "field")
    words = None if is_as_written else _in_words(sorted(units), chunk.document)
    return Excerpt(span, words, _place(chunk, first))


def best_passage(question: str, chunk: Chunk) -> Quotation:
    """The paragraph, item or row of the chunk that has the question's most telling words."""
    structure = read_structure(chunk.document)
    excerpt = Excerpt(chunk.span, chunk.content)
    if units := [unit for unit in structure.units(*chunk.span) if unit.kind != "heading"]:
        # The search has found the document by its topic. Rarer words tell its units apart.
        wanted = term_set(question) - term_set(f"{chunk.title} {chunk.document_id}")
        holders = Counter(term for unit in units for term in wanted & unit.terms)
        start, end = max(units, key=lambda u: fsum(holders[t] ** -2 for t in wanted & u.terms)).span
        block = structure.blocks[structure.blocks_within(start, end)[0]].span
        if block[1] - block[0] <= LONGEST_EXCERPT:
            start, end = block[0], max(end, block[1])
        units = structure.units(start, end)
        excerpt = Excerpt((start, end), _in_words(units, chunk.document), _place(chunk, units[0]))
    words = excerpt.words or ""
    return Quotation(chunk.document_id, chunk.database_name, words, excerpt.place, chunk.score)


def _span(units: Collection[Unit]) -> Span:
    return min(unit.span[0] for unit in units), max(unit.span[1] for unit in units)


def _in_words(units: Sequence[Unit], document: str) -> str:
    pieces, end = [], units[0].span[0]
    for unit in units:
        pieces += ["…"] * any(map(str.isalpha, document[end : unit.span[0]]))
        pieces.append(say([unit._replace(context=())]))
        end = unit.span[1]
    return " ".join(pieces)


def _place(chunk: Chunk, unit: Unit) -> str | None:
    above = [
        label.text.rstrip(":：. ")
        for label in unit.context
        if label.text and (label.is_heading or len(label.text) <= LONGEST_LEAD_IN)
    ]
    # A context is a piece of text, whatever file its id names.
    name = chunk.document_id if chunk.scope != "contexts" else ""
    position = position_in(name, chunk.document, unit.span[0]) if chunk.has_document else ""
    return ", ".join(filter(None, [" > ".join(dict.fromkeys(above)), position])) or None
