"""Whether a text says "cluster B" where the user said "cluster A", which may be in no document."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.text.english import FUNCTION_WORDS, PREPOSITIONS, WORD
from fr_hpc.text.terms import term_set
from fr_hpc.validation.subject import Subject

Slot = tuple[str, str]  # the word before a name, or the word after it; the other is empty


class Asked(NamedTuple):
    slot: Slot
    name: str
    wording: str  # of the answer and the question, whose other names are welcome too


def names_asked(claim: str, subject: Subject) -> list[Asked]:
    """The user's latest name in each place where the claim has none."""
    names: dict[Slot, str] = {}
    for said in (*subject.earlier[::-1], subject.question):
        names |= _by_slot(said)
    return [
        Asked(slot, name, f" {claim} {subject.before} {subject.question}")
        for slot, name in names.items()
        if slot not in _by_slot(claim)
    ]


def names_another(asked: list[Asked], texts: list[str]) -> bool:
    """`texts` are a unit's words, and all that stands above it."""
    return any(
        f" {own[slot]}" not in wording and name not in WORD.findall(" ".join(texts))
        for own in map(_by_slot, texts)
        for slot, name, wording in asked
        if slot in own
    )


def is_titled_for_another(title: str, claim: str, subject: Subject) -> bool:
    """As "Jobs on Birch" is, for a question about a job on Alder."""
    *kind, place, name = ["", "", *WORD.findall(title)]
    asked = WORD.findall(subject.question)
    is_welcome = name in f"{claim} {subject.before} {subject.question}"
    if place not in PREPOSITIONS or not name[0].isupper() or is_welcome:
        return False
    names = [after for word, after in pairwise(asked) if word == place and after[0].isupper()]
    return bool(names and term_set(" ".join(kind)) & term_set(subject.question))


@lru_cache(maxsize=8192)
def _by_slot(text: str) -> dict[Slot, str]:
    """Each name by its noun, as in "cluster A" and "the Lisbon office"."""
    found: dict[Slot, str] = {}
    said = [word.removesuffix("'s") for word in WORD.findall(text)]
    for (before, word), (_, after) in pairwise(pairwise([*said, ""])):
        if not word[0].isupper():
            continue
        if len(word) == 1 and word != "I" and _has_meaning(before):
            found[before.lower(), ""] = word
        elif _has_meaning(word) and after.islower() and _has_meaning(after):
            found["", after] = word
    return found


def _has_meaning(word: str) -> bool:
    return word[:1].isalpha() and word.lower() not in FUNCTION_WORDS
