"""Whether a text says "cluster B" where the user said "cluster A", which may be in no document."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.text.english import FUNCTION_WORDS, PREPOSITIONS, WORD
from fr_hpc.text.number_words import MONTHS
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


def names_another(asked: list[Asked], labels: list[str], sentences: list[str]) -> bool:
    slots = [*map(_by_slot, labels), *(_by_slot(each, in_prose=True) for each in sentences)]
    return any(
        f" {own[slot]}" not in wording and name not in WORD.findall(" ".join(labels + sentences))
        for slot, name, wording in asked
        for own in slots
        if slot in own
    )


@lru_cache(maxsize=8192)
def _by_slot(text: str, in_prose: bool = False) -> dict[Slot, str]:
    """Each name by the word beside it. In prose a preposition is too weak a sign."""
    found: dict[Slot, str] = {}
    said = [word.removesuffix("'s") for word in WORD.findall(text)]
    for (before, word), (_, after) in pairwise(pairwise([*said, ""])):
        if not word[0].isupper():
            continue
        if len(word) == 1 and word != "I" and _has_meaning(before):
            found[before.lower(), ""] = word
        elif _has_meaning(word):
            is_a_time = word.lower() in MONTHS or word.removesuffix("s").endswith("day")
            if before in PREPOSITIONS and not (in_prose or is_a_time or _has_meaning(after)):
                found[before, ""] = word
            if after.islower() and _has_meaning(after):
                found["", after] = word
    return found


def _has_meaning(word: str) -> bool:
    return word[:1].isalpha() and word.lower() not in FUNCTION_WORDS
