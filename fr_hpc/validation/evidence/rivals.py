"""Which of two parallel topics a claim and its subject mean."""

from collections.abc import Iterable
from functools import cached_property

from fr_hpc.text import english
from fr_hpc.text.terms import term_set
from fr_hpc.validation.evidence.names import name_terms
from fr_hpc.validation.evidence.topics import Topic, Topics, has_most, naming_terms
from fr_hpc.validation.subject import Subject

# Two parts are parallel where they share this much of their words, by Dice's measure.
PARALLEL = 0.4

Terms = frozenset[str]


class Rivals:
    """It is told of each document's topics, and then says which of them are not meant."""

    def __init__(self, claim: str, subject: Subject) -> None:
        self._text, self._subject = claim, subject
        self._claim = naming_terms(claim)
        self._sections: list[Topic] = []  # those that are mentioned
        self._openings: list[Topic] = []

    @cached_property
    def _levels(self) -> list[Terms]:
        return [naming_terms(said) for said in self._subject.nearest_first()]

    @cached_property
    def _wording(self) -> Terms:
        return self._claim.union(*self._levels)

    @cached_property
    def _proper(self) -> Terms:
        found = name_terms(self._text).union(*map(name_terms, self._subject.nearest_first()))
        return found | self._wording & {"A"}

    @cached_property
    def _asked(self) -> Terms:
        """Without most of the answer's words, which would name half of a document's sentences."""
        said = (self._subject.question, *self._subject.earlier, self._subject.steering)
        return frozenset[str]().union(*map(naming_terms, said))

    @property
    def has_any(self) -> bool:
        return bool(self._sections or self._openings)

    def note_sections(self, topics: Topics) -> list[Topic]:
        """Returns those that are named in full."""
        found = topics.mentioned(self._wording, self._proper)
        self._sections += found
        return [topic for topic in found if topic.is_named_by(self._wording)]

    def note_openings(self, topics: Topics) -> None:
        self._openings += topics.mentioned(self._asked, frozenset())

    def referents(self) -> list[Topic]:
        """The sections that an opening pronoun may stand for, if it plainly stands for one."""
        if not (self._sections and (said := self._subject.antecedent)):
            return []
        whole = naming_terms(said)
        pointed_at = (
            whole if said.endswith("?") else term_set(english.opening(said)) | whole & {"A"}
        )
        named = [topic for topic in self._sections if topic.is_named_by(whole)]
        return named if any(topic.is_named_by(pointed_at) for topic in named) else []

    def outdone(self, topics: Iterable[Topic]) -> dict[Topic, list[Terms]]:
        """For each topic with a parallel one that is meant instead, the words for that one."""
        found: dict[Topic, list[Terms]] = {}
        for other in dict.fromkeys(topics):
            # A sentence with no word of the claim is hardly read, and most have none.
            if not other.is_section and self._claim.isdisjoint(other.vocabulary):
                continue
            for meant in self._sections if other.is_section else self._openings:
                if (
                    self._are_parallel(meant, other)
                    and (name := self._preferred(meant, other)) is not None
                ):
                    found.setdefault(other, []).append(name)
        return found

    def _preferred(self, meant: Topic, other: Topic) -> Terms | None:
        """What sets `meant` apart, if the nearest words that name either name only it."""
        theirs = [own for name in other.names if (own := frozenset(name) - meant.terms)]

        def names_other(wording: Terms) -> bool:
            # One word is enough, if nothing under `meant` has it: "the budget", but not "hours".
            return any(has_most(wording, n) or (n & wording) - meant.vocabulary for n in theirs)

        if not theirs or names_other(self._claim):
            return None
        past = [naming_terms(said) for said in self._subject.earlier]
        new = term_set(self._subject.question) & other.vocabulary - meant.vocabulary
        for wording in (*self._levels, self._claim) if meant.is_section else self._levels:
            # A new question may have moved on to `other`, in other words than its name.
            if names_other(wording) or (new and wording in past):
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
        """Alike in name, outline or body, or siblings that aren't two sides of one subject."""
        if not meant.ends.isdisjoint(other.ends):
            return not (meant.holds(other) or other.holds(meant))
        if len(meant.above) != len(other.above) or meant is other:
            return False
        are_siblings = meant.above and meant.above[-1] is other.above[-1]
        if are_siblings and self._subject.is_needed and not self._is_a_side(meant):
            # A name that falls in passing counts for less than where the rest was taken from.
            subject = self._subject
            said = naming_terms(subject.antecedent or f"{subject.question} {subject.before}")
            fits_better = len(said & other.vocabulary) > len(said & meant.vocabulary)
            return not (fits_better or self._has_its_own_part(other, meant))
        if len(meant.parts & other.parts) > 1:
            return True
        first, second = meant.vocabulary, other.vocabulary
        if 2 * len(first & second) < PARALLEL * (len(first) + len(second)):
            return False
        claimed = self._claim & second
        return 2 * len(claimed & first) >= len(claimed)

    def _is_a_side(self, section: Topic) -> bool:
        """Whether the subject is what the section stands in, as "parental leave" is in "What is
        the eligibility for parental leave?". Its other sections then count too."""
        wording, proper = self._wording - section.terms, self._proper - section.terms
        is_within = any(t.is_named_by(wording) or t.terms & proper for t in section.above)
        return is_within and self._proper.isdisjoint(section.terms)

    def _has_its_own_part(self, other: Topic, meant: Topic) -> bool:
        """Whether a section within `other` is named too, and `meant` has none like it."""
        named = [topic for topic in self._sections if topic.is_named_by(self._wording)]
        shared = [topic.names for topic in named if meant in topic.above]
        return any(other in topic.above and topic.names not in shared for topic in named)
