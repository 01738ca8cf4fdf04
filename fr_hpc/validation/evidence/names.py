"""The names in a claim, and whether evidence speaks of the one that the claim opens with.

Judges call one person's birthplace a contradiction of another's. Names are told by their capitals,
so a claim in a script without them always passes.
"""

import re
from functools import lru_cache

from fr_hpc.text.english import FUNCTION_WORDS, first_word
from fr_hpc.text.terms import term_set, terms

_CAPITALISED = r"[A-ZÀ-ÖØ-Þ][\w#+-]*"
# An opening capital marks a name only before another capital.
_NAME_WORD = re.compile(rf"(?<=\w ){_CAPITALISED}|\b\w+[A-Z]\w*|^{_CAPITALISED}(?= [A-Z])")
_SUBJECT = re.compile(
    rf"(?:The )?({_CAPITALISED}(?:\.? {_CAPITALISED}){{0,5}})"
    r"(?:['’]s| is| was| has| had| won| wrote| became| [a-z]+ed)\b"
)
_TITLES = frozenset(terms("President Prime Minister Senator Justice King Queen Sir Dr Mr Mrs Ms"))


def names_in(text: str) -> list[str]:
    return [name for name in dict.fromkeys(_NAME_WORD.findall(text)) if term_set(name)]


@lru_cache(maxsize=4096)
def name_terms(claim: str) -> frozenset[str]:
    return frozenset(terms(" ".join(_NAME_WORD.findall(claim))))


def opens_with_a_name(text: str) -> bool:
    opening = _SUBJECT.match(text)
    return bool(opening and first_word(opening[1]) not in FUNCTION_WORDS | {"there"})


def same_subject(claim: str, *evidence: str) -> bool:
    """False where the claim opens with a name, and the evidence is about something else."""
    if not (opening := _SUBJECT.match(claim)):
        return True
    present = frozenset[str]().union(*map(term_set, evidence))
    name = term_set(opening[1]) - _TITLES
    # Where only the name differs, as in "Sydney is the capital of Australia", that is the error.
    if name <= present or term_set(claim[opening.end(1) :]) <= present:
        return True
    return not name.isdisjoint(present) and not _names_a_namesake(opening[1], "\n".join(evidence))


def _names_a_namesake(name: str, evidence: str) -> bool:
    """Whether the name's last word comes only after another first one: Pierre, not Marie, Curie."""
    before = re.findall(rf"\b({_CAPITALISED}) {re.escape(name.split()[-1])}\b", evidence)
    firsts = term_set(" ".join(before)) - _TITLES
    # Tim may be Timothy.
    return bool(firsts) and not any(first[:3] == own[:3] for first in firsts for own in terms(name))
