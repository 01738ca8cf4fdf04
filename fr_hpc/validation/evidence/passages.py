"""What a judge reads, as a passage or as a whole chunk, and the evidence that it gives."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from fr_hpc.text.blocks import Span
from fr_hpc.text.units import Unit, read_structure, say
from fr_hpc.validation.evidence.chunks import Chunk
from fr_hpc.validation.evidence.names import opens_with_a_name, same_subject
from fr_hpc.validation.evidence.quoting import Excerpt, excerpt_for
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities

PLAINLY_UNRELATED = 0.9


class FoundUnit(NamedTuple):
    """A unit, with the best hit of its document."""

    chunk: Chunk
    unit: Unit


class Passage(NamedTuple):
    claim: str
    text: str
    lines: Sequence[FoundUnit]  # what was read
    key_lines: Sequence[FoundUnit]  # those that hold the claim's words, the best first

    @property
    def pair(self) -> Pair:
        return Pair(self.text, self.claim)

    @property
    def origin(self) -> tuple[str, str]:
        return self.lines[0].chunk.database_name, self.lines[0].chunk.document_id

    @property
    def spans_sections(self) -> bool:
        return len({tuple(headings_of(line.unit)) for line in self.lines}) > 1

    def evidence(
        self,
        judge: str,
        raw: Probabilities,
        answer: Probabilities,
        doubts: Sequence[str] = (),
        is_all_given: bool = False,
    ) -> list[Evidence]:
        """One for each document that the passage draws on."""
        found = []
        for chunk, lines in groupby(self.lines, key=attrgetter("chunk")):
            read = [line.unit for line in lines]
            quoted = [line.unit for line in self.key_lines if line.chunk is chunk] + read
            spans = [span for u in read for span in (u.span, *(above.span for above in u.context))]
            excerpt = excerpt_for(self.claim, chunk, quoted)
            item = _evidence(self.pair, chunk, judge, raw, answer, excerpt, spans)
            # All that came with a claim is about its subject, unless it names another.
            item.same_subject |= is_all_given and not opens_with_a_name(self.text)
            item.doubts += doubts
            found.append(item)
        return found


def whole(chunk: Chunk, claim: str) -> str:
    """All of a chunk that is on the subject: as written, unless it needs headings or names."""
    structure = read_structure(chunk.document)
    blocks = [structure.blocks[at] for at in structure.blocks_within(*chunk.span)]
    is_cut = chunk.elsewhere or structure.text[slice(*chunk.span)] != chunk.content
    is_plain = not (is_cut or any(block.context or block.said for block in blocks))
    return _framed(chunk, chunk.content if is_plain else say(_on_subject(chunk)), claim)


def by_source(claim: str, chunks: Sequence[Chunk]) -> list[Passage]:
    """For each document, the units of its chunks in their own order. The best comes first."""
    found: dict[tuple[str, str, str], tuple[Chunk, dict[Span, Unit]]] = {}
    for chunk in chunks:
        # Another database gives no documents, so there each chunk is one.
        key = (chunk.database_name, chunk.document_id, chunk.document)
        found.setdefault(key, (chunk, {}))[1].update((u.span, u) for u in _on_subject(chunk))
    return [
        _of(claim, best, [own[at] for at in sorted(own)]) for best, own in found.values() if own
    ]


def halves(passage: Passage) -> list[Passage]:
    """Of one document's passage, unless it is a single unit."""
    units, middle = [line.unit for line in passage.lines], len(passage.lines) // 2
    parts = (units[:middle], units[middle:]) if middle else ()
    return [_of(passage.claim, passage.lines[0].chunk, part) for part in parts]


def _of(claim: str, chunk: Chunk, units: list[Unit]) -> Passage:
    text = _framed(chunk, say(units), claim)
    return Passage(claim, text, [FoundUnit(chunk, unit) for unit in units], ())


def _framed(chunk: Chunk, text: str, claim: str) -> str:
    return "\n".join(filter(None, [titled(chunk, text), chunk.subject.given_for(claim)]))


def _on_subject(chunk: Chunk) -> list[Unit]:
    units = read_structure(chunk.document).units(*chunk.span)
    return [unit for unit in units if unit.span not in chunk.elsewhere]


def whole_evidence(
    pair: Pair, chunk: Chunk, judge: str, raw: Probabilities, answer: Probabilities
) -> Evidence:
    """What a judge made of a whole chunk, quoting the units that bear on the claim."""
    excerpt, spans = Excerpt(chunk.span), [chunk.span]
    # Most chunks are plainly unrelated, and not worth a search for their best lines.
    if answer.unrelated < PLAINLY_UNRELATED and (units := _on_subject(chunk)):
        spans += [label.span for unit in units for label in unit.context]
        excerpt = excerpt_for(pair.claim, chunk, units)
    return _evidence(pair, chunk, judge, raw, answer, excerpt, spans)


def _evidence(
    pair: Pair,
    chunk: Chunk,
    judge: str,
    raw: Probabilities,
    answer: Probabilities,
    excerpt: Excerpt,
    spans: list[Span],
) -> Evidence:
    return Evidence(
        pair.passage,
        *answer,
        source_id=chunk.document_id,
        database_name=chunk.database_name,
        similarity=chunk.score,
        excerpt=chunk.document[slice(*excerpt.span)],
        excerpt_span=excerpt.span,
        excerpt_words=excerpt.words,
        place=excerpt.place,
        scope=chunk.scope,
        same_subject=answer.contradicts <= answer.supports
        or same_subject(pair.claim, pair.passage, chunk.content, chunk.document_id),
        judge=judge,
        raw=raw,
        excerpt_spans=_merged(spans, chunk.document),
    )


def headings_of(unit: Unit) -> list[Span]:
    return [label.span for label in unit.context if label.is_heading]


def titled(chunk: Chunk, text: str) -> str:
    return f"{chunk.title}\n{text}" if chunk.title and not text.startswith(chunk.title) else text


def _merged(spans: Iterable[Span], document: str) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(set(spans)):
        if merged and start - merged[-1][1] < 10 and not document[merged[-1][1] : start].strip():
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged
