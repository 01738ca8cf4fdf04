"""Set aside what was found for a claim, but is about another subject.

Handbooks are full of parallel parts: two clusters, two allowances, two rows. Where the conversation
names one of them and not the other, the other neither grounds the claim nor contradicts it.
"""

from collections.abc import Sequence

from fr_hpc.text.blocks import Span
from fr_hpc.text.units import Unit
from fr_hpc.validation.evidence.chunks import Chunk, by_document
from fr_hpc.validation.evidence.namesakes import names_another, names_asked
from fr_hpc.validation.evidence.rivals import Rivals
from fr_hpc.validation.evidence.stretches import Stretch, stretches
from fr_hpc.validation.evidence.tiers import is_for_others, own_figures
from fr_hpc.validation.evidence.topics import TITLE, has_most, naming_terms, openings, sections
from fr_hpc.validation.subject import Subject

MOST_SECTIONS_ADDED = 2  # to one document's hits
SECTION_CHARS = 2000


def on_subject(claim: str, subject: Subject, chunks: Sequence[Chunk]) -> list[Chunk]:
    """The chunks, each marked with the subject and with its document's parts on other subjects.

    One that has nothing else is left out. A section that the subject names is added to the hits.
    """
    rivals = Rivals(claim, subject)
    documents = [_with_named_sections(hits, rivals) for hits in by_document(chunks)]
    read = [(hit, stretch, hits) for hits in documents for hit, stretch in stretches(hits)]
    # A longer claim says what it is about, and the judge sees that a sentence is about another.
    for hit, stretch, _ in read if subject.is_needed else ():
        rivals.note_openings(openings(hit.document, stretch))
    kept = []
    for best, stretch, hits in read:
        elsewhere = _elsewhere(claim, subject, rivals, best, stretch)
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
    missed = [
        (start, min(end, start + SECTION_CHARS))
        for start, end in (
            t.span for t in rivals.note_sections(sections(best.document, best.title))
        )
        if not any(hit.span[0] < end and start < hit.span[1] for hit in hits)
    ]
    return hits + [best._replace(span=span) for span in missed[:MOST_SECTIONS_ADDED]]


def _elsewhere(
    claim: str, subject: Subject, rivals: Rivals, hit: Chunk, stretch: Stretch
) -> frozenset[Span]:
    """The spans of the units that are about another subject."""
    figures, asked = own_figures(subject.given, claim), names_asked(claim, subject)
    found = (
        {unit.span for unit in stretch.units if is_for_others(unit, figures)} if figures else set()
    )
    headed = sections(hit.document, hit.title).by_place
    opened = openings(hit.document, stretch).by_place if subject.is_needed else {}
    outdone = rivals.outdone([*headed.values(), *opened.values()])
    referents = rivals.referents()
    for n, unit in enumerate(stretch.units) if outdone or referents or asked else ():
        places = (TITLE, *(label.span for label in unit.context), unit.span)
        topics = [*filter(None, map(headed.get, places)), *filter(None, [opened.get(unit.span)])]
        meant = [name for topic in topics for name in outdone.get(topic, ())]
        chain = [each.text for each in stretch.units[n + stretch.needs[n].start : n + 1]]
        if meant or referents:
            # It stays if it names the subject itself, as a comparison of the two does.
            own = unit.terms.union(*map(naming_terms, chain), *(topic.terms for topic in topics))
            is_named = all(has_most(own, name) for name in meant)
            if not is_named or (referents and not any(t.is_named_by(own) for t in referents)):
                found.add(unit.span)
        if asked and names_another(asked, [hit.title, *(e.text for e in unit.context)], chain):
            found.add(unit.span)
    return frozenset(found)


def _has_more(hit: Chunk, units: list[Unit], elsewhere: frozenset[Span]) -> bool:
    start, end = hit.span
    own = (unit for unit in units if unit.span[1] > start and unit.span[0] < end)
    return any(unit.span not in elsewhere and unit.kind != "heading" for unit in own)
