"""Set aside what was found for a claim, but is about another subject.

Handbooks are full of parallel parts: two clusters, two allowances, two rows. Where the conversation
names one of them and not the other, the other neither grounds the claim nor contradicts it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from fr_hpc.text.blocks import Span
from fr_hpc.text.units import Unit
from fr_hpc.validation.evidence.chunks import Chunk, by_document
from fr_hpc.validation.evidence.namesakes import (
    Asked,
    is_titled_for_another,
    names_another,
    names_asked,
)
from fr_hpc.validation.evidence.rivals import Rivals
from fr_hpc.validation.evidence.stretches import OfferedUnits, stretches
from fr_hpc.validation.evidence.tiers import is_for_others, own_figures
from fr_hpc.validation.evidence.topics import (
    has_most,
    naming_terms,
    openings,
    sections,
    unit_topics,
)
from fr_hpc.validation.subject import Subject

MOST_SECTIONS_ADDED = 2  # to one document's hits
SECTION_CHARS = 2000


def on_subject(claim: str, subject: Subject, chunks: Sequence[Chunk]) -> list[Chunk]:
    """The chunks, each marked with the subject and with its document's parts on other subjects.

    One that has nothing else is left out. A section that the subject names is added to the hits.
    """
    rivals = Rivals(claim, subject)
    if subject.is_needed:
        chunks = [
            c for c in chunks if not (c.title and is_titled_for_another(c.title, claim, subject))
        ]
    documents = [_with_named_sections(hits, rivals) for hits in by_document(chunks)]
    figures, asked = own_figures(subject.given, claim), names_asked(claim, subject)
    # A longer claim says what it is about, and the judge sees that a sentence is about another.
    by_openings = subject.is_needed and bool(subject.question or subject.antecedent)
    if not (by_openings or rivals.has_any or figures or asked):
        return [chunk._replace(subject=subject) for chunk in chunks]
    read = [(hit, stretch, hits) for hits in documents for hit, stretch in stretches(hits)]
    for hit, stretch, _ in read if by_openings else ():
        rivals.note_openings(openings(hit.document, stretch))
    kept = []
    for best, stretch, hits in read:
        elsewhere = frozenset(
            chain(
                _outdone(rivals, best, stretch, by_openings) if rivals.has_any else (),
                _of_a_namesake(asked, best, stretch) if asked else (),
                (u.span for u in stretch.units if is_for_others(u, figures)) if figures else (),
            )
        )
        kept += [
            hit._replace(subject=subject, elsewhere=elsewhere)
            for hit in hits
            if hit.document == best.document
            if not elsewhere or _has_more(hit, stretch.units, elsewhere)
        ]
    return sorted(kept, key=lambda chunk: -chunk.score)


def _with_named_sections(hits: list[Chunk], rivals: Rivals) -> list[Chunk]:
    """The search may have found only the parallel section, whose words the claim borrowed."""
    best = hits[0]
    if not (topics := sections(best.document, best.title)).by_place:
        return hits
    missed = [
        (start, min(end, start + SECTION_CHARS))
        for start, end in (t.span for t in rivals.note_sections(topics))
        if not any(hit.span[0] < end and start < hit.span[1] for hit in hits)
    ]
    return hits + [best._replace(span=span) for span in missed[:MOST_SECTIONS_ADDED]]


def _outdone(
    rivals: Rivals, hit: Chunk, stretch: OfferedUnits, by_openings: bool
) -> Iterator[Span]:
    """The units under a topic whose parallel is meant, or outside what a pronoun stands for."""
    topics_of = unit_topics(hit.document, hit.title, stretch, by_openings)
    outdone, referents = rivals.outdone(chain.from_iterable(topics_of)), rivals.referents()
    for n, topics in enumerate(topics_of) if outdone or referents else ():
        if (meant := [name for topic in topics for name in outdone.get(topic, ())]) or referents:
            # It stays if it names the subject itself, as a comparison of the two does.
            unit = stretch.units[n]
            own = unit.terms.union(*map(naming_terms, stretch.said(n)), *(t.terms for t in topics))
            is_named = all(has_most(own, name) for name in meant)
            if not is_named or (referents and not any(t.is_named_by(own) for t in referents)):
                yield unit.span


def _of_a_namesake(asked: list[Asked], hit: Chunk, stretch: OfferedUnits) -> Iterator[Span]:
    for n, unit in enumerate(stretch.units):
        if names_another(asked, [hit.title, *(e.text for e in unit.context), *stretch.said(n)]):
            yield unit.span


def _has_more(hit: Chunk, units: list[Unit], elsewhere: frozenset[Span]) -> bool:
    start, end = hit.span
    own = (unit for unit in units if unit.span[1] > start and unit.span[0] < end)
    return any(unit.span not in elsewhere and unit.kind != "heading" for unit in own)
