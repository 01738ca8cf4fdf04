"""Keep a part of the answers back, so that no text that it rests on is learned from."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.text.terms import terms
from fr_hpc.text.units import split_sentences
from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.validation.results import ClaimResult, Evidence

KEPT_SHARE, MOST_KEPT = 0.2, 2000  # of the claims
LEAST_GROUPS = 10  # kept back. Resampling fewer would give too narrow an interval.
# Passages overlap, so scattered ones would leave little to learn from. They go by stretches.
STRETCH_CHARS = 5000
# A shorter sentence, such as a heading or a field, may stand in any number of sources.
LEAST_TERMS = 6
UNRELATED = 0.9  # A search also finds passages that plainly have no bearing, and are no source.


class Split(NamedTuple):
    learned: list[LabelledAnswer]
    kept: list[LabelledAnswer]
    by: str  # "documents" or "passages"
    is_unseen: Callable[[LabelledAnswer, Evidence], bool]  # whether it may be learned from


class _Source(NamedTuple):
    text: str  # what names a document, or a stretch of one
    start: int = 0  # of a passage in that stretch


_Naming = Callable[[LabelledAnswer, Evidence], _Source]


def split(answers: Sequence[LabelledAnswer], seed: int) -> Split:
    """By document where there are enough of them; a lone handbook is split by passage."""
    for by, name in (("documents", _document), ("passages", _passage)):
        groups = defaultdict(list)
        for answer in answers:
            sources = Counter(name(answer, e) for claim in answer.claims for e in _nearest(claim))
            # Without any evidence, it shares no source with another answer.
            alone = _Source(answer.record.get("text", ""))
            source = max(sources, key=sources.__getitem__, default=alone)
            answer.group = _digest(source)
            groups[source].append(answer)
        chosen = _choose(groups, seed)
        kept = [answer for source in groups if source in chosen for answer in groups[source]]
        classes = {label == "supports" for answer in kept for label in answer.labels}
        if len(chosen) >= LEAST_GROUPS and len(classes) == 2:
            names = set(map(_digest, chosen))
            learned = [answer for answer in answers if answer.group not in names]
            return Split(learned, kept, by, _unseen_by(kept, chosen, name))
    raise InputError(
        "The true or the false claims rest on too few passages to keep some of both back, on "
        f"which to test the new judge ({len(groups)} in all). Label answers about more of your "
        "documents."
    )


def _choose(groups: dict[_Source, list[LabelledAnswer]], seed: int) -> set[_Source]:
    """A like share of the groups that have a false claim, which may be rare, and of the others."""
    labels = {source: [label for a in own for label in a.labels] for source, own in groups.items()}
    share = min(KEPT_SHARE, MOST_KEPT / sum(map(len, labels.values())))
    room, chosen = {True: 0.0, False: 0.0}, set()
    for own in labels.values():
        room[set(own) == {"supports"}] += share * len(own)
    # By a hash, so that nearly the same sources are kept back when more labels have come.
    for source in sorted(labels, key=lambda each: (_digest((seed, each.text)), each.start)):
        is_sound = set(labels[source]) == {"supports"}
        if len(labels[source]) <= round(room[is_sound]):
            chosen.add(source)
            room[is_sound] -= len(labels[source])
    return chosen


def _unseen_by(
    kept: Sequence[LabelledAnswer], sources: set[_Source], name: _Naming
) -> Callable[[LabelledAnswer, Evidence], bool]:
    """A claim may rest on several sources, and one text may stand in several documents."""
    claims = [claim for answer in kept for claim in answer.claims]
    read = [each for claim in claims for each in _nearest(claim)]
    read += [each for claim in claims for each in claim.evidence if each.unrelated < UNRELATED]
    seen = {text for evidence in read for text in _texts(evidence)}
    return lambda answer, e: name(answer, e) not in sources and seen.isdisjoint(_texts(e))


def _nearest(claim: ClaimResult) -> list[Evidence]:
    """From the narrowest search, so that a false claim stays with the source that it was for."""
    own = [each for each in claim.evidence if each.scope == claim.evidence[0].scope]
    return sorted(own, key=lambda each: -each.similarity)[:1]


def _document(answer: LabelledAnswer, evidence: Evidence) -> _Source:
    """A record's own passages have no lasting names, so their text stands for them."""
    if evidence.scope != "contexts":
        return _Source(evidence.source_id)
    texts = (each if isinstance(each, str) else each["text"] for each in answer.record["contexts"])
    return _Source(next((text for text in texts if evidence.excerpt in text), evidence.passage))


def _passage(answer: LabelledAnswer, evidence: Evidence) -> _Source:
    stretch, start = divmod(evidence.excerpt_span[0], STRETCH_CHARS)
    return _Source(f"{_document(answer, evidence).text} {stretch}", start)


def _texts(evidence: Evidence) -> Iterator[tuple[str, ...]]:
    yield tuple(terms(evidence.passage))
    for start, end in split_sentences(evidence.passage):
        if len(words := tuple(terms(evidence.passage[start:end]))) >= LEAST_TERMS:
            yield words


def _digest(parts: tuple[object, ...]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
