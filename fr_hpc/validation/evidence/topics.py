"""The named parts of a document: sections, rows, entries, and what its sentences open with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise

from fr_hpc.text import english
from fr_hpc.text.blocks import Label, Span
from fr_hpc.text.terms import term_set, terms
from fr_hpc.text.units import Unit, read_structure
from fr_hpc.validation.evidence.stretches import OfferedUnits

MOST_NAME_TERMS = 5  # Anything longer is a sentence, and no name.
MOST_LEAD_IN_WORDS = 3
VOCABULARY_CHARS = 5000
MOST_TOPICS_A_TERM = 50  # A word that names more than this tells none of them apart.

TITLE = (0, 0)  # its place among the labels

Name = tuple[str, ...]


@dataclass(eq=False)
class Topic:
    """A section is named by a title, a heading or a lead-in; the rest by their first words."""

    names: list[Name]  # "Court leave (jury duty)" has two
    document: str
    span: Span
    is_section: bool
    own_words: str = ""  # of a row or a sentence, as a judge reads them
    above: "tuple[Topic, ...]" = ()  # the sections that a section stands in
    parts: set[Name] = field(default_factory=set)  # the names of those that stand in it

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(term for name in self.names for term in name)

    @cached_property
    def ends(self) -> frozenset[tuple[int, str]]:
        """The words that tell its kind: "leave" in "Sick leave", and "cluster" in "Cluster A"."""
        sides = (0, -1) if self.is_section else (-1,)
        return frozenset((at, name[at]) for name in self.names if len(name) > 1 for at in sides)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        start, end = self.span
        said = self.own_words or self.document[start : min(end, start + VOCABULARY_CHARS)]
        return frozenset(term for term in term_set(said) if not term.isdigit())

    def is_named_by(self, wording: frozenset[str]) -> bool:
        return any(has_most(wording, name) for name in self.names)

    def holds(self, other: "Topic") -> bool:
        is_around = self.span[0] <= other.span[0] and other.span[1] <= self.span[1]
        return is_around and self.document == other.document


class Topics:
    """Some topics, by their place and by their words."""

    def __init__(self, by_place: dict[Span, Topic]) -> None:
        self.by_place = by_place
        self._by_term = defaultdict(list)
        for topic in dict.fromkeys(by_place.values()):
            for term in topic.terms:
                self._by_term[term].append(topic)

    def mentioned(self, wording: frozenset[str], proper: frozenset[str]) -> list[Topic]:
        """Those with a name of which `wording` has most, or a word among its `proper` names."""
        lists = (self._by_term[term] for term in sorted(self._by_term.keys() & wording))
        found = dict.fromkeys(t for each in lists if len(each) <= MOST_TOPICS_A_TERM for t in each)
        return [t for t in found if t.is_named_by(wording) or not proper.isdisjoint(t.terms)]


def has_most(wording: frozenset[str], name: Iterable[str]) -> bool:
    wanted = set(name)
    return 3 * len(wanted & wording) >= 2 * len(wanted) > 0


@lru_cache(maxsize=4096)
def naming_terms(text: str) -> frozenset[str]:
    """Its terms, and the "A" of "cluster A", which is otherwise a stop word."""
    return term_set(text) | {"A"} if _has_the_letter_a(text) else term_set(text)


@lru_cache(maxsize=512)
def sections(document: str, title: str) -> Topics:
    """By the span of their label."""
    found: dict[Span, Topic] = {}
    if names := _names_in_label(title):
        found[TITLE] = Topic(names, document, (0, len(document)), is_section=True)
    for block in read_structure(document).blocks:
        above = [found[TITLE]] if TITLE in found else []
        for label in block.context:
            if label.span not in found and (names := _names_of_section(label)):
                found[label.span] = Topic(names, document, label.span, True, above=tuple(above))
            if topic := found.get(label.span):
                topic.span = (label.span[0], block.span[1])
                for parent in above[-1:]:
                    parent.parts.add(topic.names[0])
                above.append(topic)
    return Topics(found)


def _names_of_section(label: Label) -> list[Name]:
    is_a_name = label.is_heading or len(label.text.split()) <= MOST_LEAD_IN_WORDS
    return _names_in_label(label.text) if is_a_name else []


@lru_cache(maxsize=512)
def openings(document: str, stretch: OfferedUnits) -> Topics:
    """By the span of each unit. One that leans on the unit before it shares its topic."""
    found: dict[Span, Topic] = {}
    topic = None
    for unit, needs in zip(stretch.units, stretch.needs, strict=True):
        if topic and needs.start < 0:
            topic.span = (topic.span[0], unit.span[1])
            topic.own_words += f" {unit.text}"
        else:
            names = _names_in_label(_first_words(unit))
            topic = Topic(names, document, unit.span, False, unit.text) if names else None
        if topic:
            found[unit.span] = topic
    return Topics(found)


@lru_cache(maxsize=512)
def unit_topics(
    document: str, title: str, stretch: OfferedUnits, with_openings: bool
) -> list[list[Topic]]:
    """For each unit, the sections that it stands in, and what it opens with."""
    headed = sections(document, title).by_place
    opened = openings(document, stretch).by_place if with_openings else {}
    found = []
    for unit in stretch.units:
        places = (TITLE, *(label.span for label in unit.context), unit.span)
        found.append(list(filter(None, [*map(headed.get, places), opened.get(unit.span)])))
    return found


def _first_words(unit: Unit) -> str:
    if unit.kind in ("row", "field"):
        return unit.text.partition(";")[0].rpartition(": ")[2]
    if unit.kind not in ("prose", "item"):
        return ""
    name, colon, _ = unit.text[:50].partition(": ")
    return name if colon else " ".join(unit.text.split()[: len(english.opening(unit.text).split())])


def _names_in_label(label: str) -> list[Name]:
    names = (
        (*terms(part), "A") if _has_the_letter_a(part) else tuple(terms(part))
        for part in _alternatives(label.lstrip("0123456789.) "))
    )
    return [
        name for name in names if len(name) <= MOST_NAME_TERMS and "".join(name).strip("0123456789")
    ]


def _alternatives(label: str) -> Iterator[str]:
    """A list names each of its members, and words in brackets are another name."""
    outside, _, rest = label.partition("(")
    inside, _, rest = rest.partition(")")
    main = (
        f"{outside}{rest}".replace(" & ", " and ").replace(" or ", " and ").replace(": ", " and ")
    )
    first, *others = main.split(" and ")
    yield from first.split(",") if others else first.split(",")[:1]
    yield from (other.partition(",")[0] for other in others)
    yield from inside.split(",")


def _has_the_letter_a(text: str) -> bool:
    """As a name: in capitals after a word, or with no noun after it."""
    if " A" not in text:
        return " a?" in text or " a." in text
    pairs = pairwise(text.split())
    return any(a.isalpha() and b.rstrip(".,:;?!)").removesuffix("'s") == "A" for a, b in pairs)
