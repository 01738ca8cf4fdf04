"""Set aside what was found for a claim, but is about another subject.

Handbooks are full of parallel parts: two clusters, two allowances, two rows. Where the conversation
names one of them and not the other, the other neither grounds the claim nor contradicts it.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from fr_hpc.text import english
from fr_hpc.text.blocks import Span
from fr_hpc.text.number_words import MONTHS
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import Unit
from fr_hpc.validation.evidence.chunks import Chunk, by_document
from fr_hpc.validation.evidence.names import name_terms
from fr_hpc.validation.evidence.stretches import Stretch, stretches
from fr_hpc.validation.evidence.tiers import is_for_others, own_figures
from fr_hpc.validation.evidence.topics import Topic, has_most, naming_terms, openings, sections
from fr_hpc.validation.subject import MOST_STEERED_TERMS, Subject

# Two parts are parallel where they share this much of their words, by Dice's measure.
PARALLEL = 0.4
MOST_SECTIONS_ADDED = 2  # to one document's hits
SECTION_CHARS = 2000

Slot = tuple[str, str]  # the word before a name, or the word after it; the other is empty


def on_subject(claim: str, subject: Subject, chunks: Sequence[Chunk]) -> list[Chunk]:
    """The chunks, each marked with the subject and with its document's parts on other subjects.

    One that has nothing else is left out. A section that the subject names is added to the hits.
    """
    focus = _Focus(claim, subject)
    documents = [focus.with_named_sections(hits) for hits in by_document(chunks)]
    read = [[(hit, focus.note(hit, each)) for hit, each in stretches(hits)] for hits in documents]
    kept = []
    for hits, own in zip(documents, read, strict=True):
        elsewhere = {hit.document: focus.elsewhere(hit, stretch) for hit, stretch in own}
        units = {hit.document: stretch.units for hit, stretch in own}
        for hit in hits:
            spans = elsewhere[hit.document]
            if not spans or _has_more(hit, units[hit.document], spans):
                kept.append(hit._replace(subject=subject, elsewhere=spans))
    return sorted(kept, key=lambda chunk: -chunk.score)


def _has_more(hit: Chunk, units: list[Unit], elsewhere: frozenset[Span]) -> bool:
    start, end = hit.span
    own = (unit for unit in units if unit.span[1] > start and unit.span[0] < end)
    return any(unit.span not in elsewhere and unit.kind != "heading" for unit in own)


class _Focus:
    def __init__(self, claim: str, subject: Subject) -> None:
        self._claim = naming_terms(claim)
        self._levels = [naming_terms(said) for said in subject.nearest_first()]
        self._wording = self._claim.union(*self._levels)
        self._proper = name_terms(claim).union(*map(name_terms, subject.nearest_first()))
        self._antecedent = naming_terms(subject.antecedent)
        is_a_question = subject.antecedent.endswith("?")
        pointed_at = subject.antecedent if is_a_question else english.opening(subject.antecedent)
        self._pointed_at = term_set(pointed_at) | (self._antecedent & {"A"})
        self._is_a_reply = bool(self._levels) and len(self._claim) <= MOST_STEERED_TERMS
        self._figures = own_figures(subject.given, claim)
        self._own_words = f" {claim} {subject.before} {subject.question}"
        self._asked_names: dict[Slot, str] = {}
        for said in (*subject.earlier[::-1], subject.question):
            self._asked_names |= _names_by_slot(said)
        for slot in _names_by_slot(claim):
            self._asked_names.pop(slot, None)
        self._mentioned: list[Topic] = []
        self._rivals: dict[Topic, list[frozenset[str]]] = {}

    def with_named_sections(self, hits: list[Chunk]) -> list[Chunk]:
        """The search may have found only the parallel section, whose words the claim borrowed."""
        best = hits[0]
        missed = [
            (start, min(end, start + SECTION_CHARS))
            for topic in sections(best.document, best.title).mentioned(self._wording, self._proper)
            for start, end in [topic.span]
            if topic.is_named_by(self._wording)
            and not any(hit.span[0] < end and start < hit.span[1] for hit in hits)
        ]
        return hits + [best._replace(span=span) for span in missed[:MOST_SECTIONS_ADDED]]

    def note(self, hit: Chunk, stretch: Stretch) -> Stretch:
        """Learn which of a document's topics the claim and its subject mention."""
        self._mentioned += sections(hit.document, hit.title).mentioned(self._wording, self._proper)
        if self._levels:
            self._mentioned += openings(hit.document, stretch).mentioned(
                self._wording, self._proper
            )
        return stretch

    def elsewhere(self, hit: Chunk, stretch: Stretch) -> frozenset[Span]:
        if not (self._mentioned or self._asked_names or self._figures):
            return frozenset()
        headed = sections(hit.document, hit.title).by_place
        opened = openings(hit.document, stretch).by_place if self._levels else {}
        referents = self._referents()
        title = naming_terms(hit.title)
        found = set()
        for n, unit in enumerate(stretch.units):
            places = [(0, 0), *(label.span for label in unit.context), unit.span]
            topics = [
                *filter(None, map(headed.get, places)),
                *filter(None, [opened.get(unit.span)]),
            ]
            rivals = [name for topic in topics for name in self._rivals_of(topic)]
            if self._figures and is_for_others(unit, self._figures):
                found.add(unit.span)
            if not (rivals or referents or self._asked_names):
                continue
            chain = stretch.units[n + stretch.needs[n].start : n + 1]
            labels = [hit.title, *(label.text for label in unit.context)]
            scope = title.union(*(naming_terms(each.text) for each in chain), unit.terms)
            scope = scope.union(*(topic.terms for topic in topics))
            if (
                any(not name or not has_most(scope, name) for name in rivals)
                or (referents and not any(topic.is_named_by(scope) for topic in referents))
                or self._names_another(labels, chain)
            ):
                found.add(unit.span)
        return frozenset(found)

    def _referents(self) -> list[Topic]:
        """The sections that an opening pronoun may stand for, if it plainly stands for one."""
        named = [t for t in self._mentioned if t.is_section and t.is_named_by(self._antecedent)]
        return named if any(topic.is_named_by(self._pointed_at) for topic in named) else []

    def _rivals_of(self, topic: Topic) -> list[frozenset[str]]:
        """For each parallel topic that is meant instead, the words that only its name has."""
        if topic not in self._rivals:
            self._rivals[topic] = [
                name
                for other in self._mentioned
                if other.is_section == topic.is_section and other is not topic
                if (name := self._preferred(other, topic)) is not None
                and self._are_parallel(other, topic)
            ]
        return self._rivals[topic]

    def _preferred(self, meant: Topic, other: Topic) -> frozenset[str] | None:
        """What sets `meant` apart, if the nearest words that name either name only it."""
        theirs = [own for name in other.names if (own := frozenset(name) - meant.terms)]

        def names_other(wording: frozenset[str]) -> bool:
            # One word is enough, if nothing under `meant` has it: "the budget", but not "hours".
            return any(has_most(wording, n) or (n & wording) - meant.vocabulary for n in theirs)

        if not theirs or names_other(self._claim):
            return None
        for wording in (*self._levels, self._claim) if meant.is_section else self._levels:
            if names_other(wording):
                return None
            for name in meant.names:
                own = frozenset(name) - other.terms
                own = own & self._proper or own  # "Petrel" is enough for "Petrel user guide"
                # "Travel comp time" is not what someone means by "comp time".
                is_wider = not own and meant.is_section and meant.document == other.document
                if has_most(wording, name if is_wider else own):
                    return own
        return None

    def _are_parallel(self, meant: Topic, other: Topic) -> bool:
        """Alike in name or in body. "Eligibility" and "Duration" are two sides of one subject."""
        if meant.holds(other) or other.holds(meant):
            return False
        ends = (0, -1) if meant.is_section else (-1,)
        pairs = ((a, b) for a in meant.names for b in other.names if min(len(a), len(b)) > 1)
        if any(a[end] == b[end] for a, b in pairs for end in ends):
            return True
        if len(meant.above) != len(other.above):
            return False
        first, second = meant.vocabulary, other.vocabulary
        claimed = self._claim & second
        are_siblings = meant.above and meant.above[-1] is other.above[-1]
        if are_siblings and self._is_a_reply and not self._is_a_side(meant):
            return not self._has_its_own_part(other, meant)
        is_alike = 2 * len(first & second) >= PARALLEL * (len(first) + len(second))
        return is_alike and 2 * len(claimed & first) >= len(claimed)

    def _has_its_own_part(self, other: Topic, meant: Topic) -> bool:
        """Whether a section within `other` is named too, and `meant` has none like it."""
        named = [t for t in self._mentioned if t.is_section and t.is_named_by(self._wording)]
        shared = [topic.names for topic in named if meant in topic.above]
        return any(other in topic.above and topic.names not in shared for topic in named)

    def _is_a_side(self, section: Topic) -> bool:
        """Whether the subject is what the section stands in, as with "Who gets parental leave?"."""
        wording, proper = self._wording - section.terms, self._proper - section.terms
        is_within = any(t.is_named_by(wording) or t.terms & proper for t in section.above)
        return is_within and self._proper.isdisjoint(section.terms)

    def _names_another(self, labels: list[str], units: list[Unit]) -> bool:
        """Whether it says "cluster B" where the user said "cluster A", which may be nowhere."""
        if not self._asked_names:
            return False
        slots = [_names_by_slot(label) for label in labels]
        slots += [_names_by_slot(unit.text, in_prose=True) for unit in units]
        said = set(english.WORD.findall(" ".join([*labels, *(unit.text for unit in units)])))
        return any(
            slot in own and name not in said and f" {own[slot]}" not in self._own_words
            for slot, name in self._asked_names.items()
            for own in slots
        )


@lru_cache(maxsize=8192)
def _names_by_slot(text: str, in_prose: bool = False) -> dict[Slot, str]:
    """Each name by the word beside it. In prose "in Oslo" is no rival of "in March"."""
    found: dict[Slot, str] = {}
    said = [word.removesuffix("'s") for word in english.WORD.findall(text)]
    for (before, word), (_, after) in pairwise(pairwise([*said, ""])):
        is_a_code = len(word) == 1 and word != "I" and before.lower() not in english.FUNCTION_WORDS
        if word[0].isupper() and (is_a_code or word.lower() not in english.FUNCTION_WORDS):
            is_a_time = word.lower() in MONTHS or word.removesuffix("s").endswith("day")
            is_a_place = before in english.PREPOSITIONS and not (is_a_time or _is_a_noun(after))
            if is_a_code or (is_a_place and not in_prose):
                found[before.lower(), ""] = word
            if _is_a_noun(after) and after.islower() and not is_a_code:
                found["", after] = word
    return found


def _is_a_noun(word: str) -> bool:
    """Or any other word that carries meaning."""
    return word.isalpha() and word.lower() not in english.FUNCTION_WORDS
