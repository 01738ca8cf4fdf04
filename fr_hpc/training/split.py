"""Keep a part of the answers back, so that no text that it was judged on is learned from."""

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
# A shorter sentence, such as a heading or a field, may stand in any number of sources.
LEAST_TERMS = 6


class Split(NamedTuple):
    learned: list[LabelledAnswer]
    kept: list[LabelledAnswer]
    by: str  # "documents" or "passages"
    is_unseen: Callable[[LabelledAnswer, Evidence], bool]  # whether it may be learned from


def split(answers: Sequence[LabelledAnswer], seed: int) -> Split:
    """By document where there are enough of them; a lone handbook is split by passage."""
    for by, name in (("documents", _document), ("passages", _passage)):
        groups = defaultdict(list)
        for answer in answers:
            sources = Counter(name(answer, e) for claim in answer.claims for e in _nearest(claim))
            # Without any evidence, it shares no source with another answer.
            source = max(sources, key=sources.__getitem__, default=answer.record.get("text", ""))
            answer.group = _digest(source)
            groups[answer.group].append(answer)
        if len(chosen := _choose(groups, seed)) >= LEAST_GROUPS:
            kept = [answer for answer in answers if answer.group in chosen]
            learned = [answer for answer in answers if answer.group not in chosen]
            return Split(learned, kept, by, _unseen_by(kept, chosen, name))
    raise InputError(
        f"The labelled answers rest on only {len(groups)} passages, too few to keep a part back "
        "on which to test the new judge. Label answers about more of your documents."
    )


def _choose(groups: dict[str, list[LabelledAnswer]], seed: int) -> set[str]:
    sizes = {name: sum(len(each.labels) for each in own) for name, own in groups.items()}
    room, chosen = min(KEPT_SHARE * sum(sizes.values()), MOST_KEPT), set()
    # By a hash, so that nearly the same sources are kept back when more labels have come.
    for name in sorted(sizes, key=lambda name: _digest(f"{seed} {name}")):
        if sizes[name] <= room:
            chosen.add(name)
            room -= sizes[name]
    return chosen


def _unseen_by(
    kept: Sequence[LabelledAnswer], groups: set[str], name: Callable[..., str]
) -> Callable[[LabelledAnswer, Evidence], bool]:
    """An answer may draw on several sources, and one text may stand in several documents."""
    read = (e for answer in kept for claim in answer.claims for e in _nearest(claim))
    seen = {text for evidence in read for text in _texts(evidence)}
    return lambda answer, e: _digest(name(answer, e)) not in groups and seen.isdisjoint(_texts(e))


def _nearest(claim: ClaimResult) -> list[Evidence]:
    """From the narrowest search, so that a false claim stays with the source that it was for."""
    own = [each for each in claim.evidence if each.scope == claim.evidence[0].scope]
    return sorted(own, key=lambda each: -each.similarity)[:1]


def _document(answer: LabelledAnswer, evidence: Evidence) -> str:
    """A record's own passages have no lasting names, so their text stands for them."""
    if evidence.scope != "contexts":
        return evidence.source_id
    texts = (each if isinstance(each, str) else each["text"] for each in answer.record["contexts"])
    return next((text for text in texts if evidence.excerpt in text), evidence.passage)


def _passage(_: LabelledAnswer, evidence: Evidence) -> str:
    return evidence.excerpt


def _texts(evidence: Evidence) -> Iterator[tuple[str, ...]]:
    yield tuple(terms(evidence.passage))
    for start, end in split_sentences(evidence.passage):
        if len(words := tuple(terms(evidence.passage[start:end]))) >= LEAST_TERMS:
            yield words


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
