"""What a claim's words show to be missing from a passage, whatever a small model says of it.

Such models pass another number, unit or currency, a wrong sum, a flag that doesn't exist, a field
that says "no", and a detail added at the end. Words only lower support: they never ground a claim.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from fr_hpc.text.language import is_foreign
from fr_hpc.text.quantities import Quantity, quantities
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.roles import Pair, Probabilities

DOUBTED = 0.4  # what is left of the support

_DENIED_QUESTION = re.compile(r"^.*\? (?=No\b)", re.MULTILINE)
_IDENTIFIER = re.compile(
    r"(?<![\w-])--?[A-Za-z][\w-]*|\b[A-Za-z]\w*_\w+|\b[a-z]\w+(?:\.[a-z]\w+)+(?=\()"
    r"|\b[a-z]\w{2,}(?==\w)|\b[\w.-]+@[\w-]+(?:\.[\w-]+)+"
)
_MAY_IDENTIFY = re.compile(r"[-_=@(](?<!\w-)(?<! \()")  # spares most claims that slow search
_ADDITION = re.compile(
    r"\b(?:including|such as|as well as|along with|plus|even (?:for|if|when|on|in|with\w*)"
    r"|except|provided that|as long as|unless)\b([^,;:.()]+)"
)

_DENIED_VALUE = re.compile(r": (?:no|unknown)[;.]")  # spares most passages the slow search
_FIELD = re.compile(r"(?:^|[;:.] )([^;:]{2,60}?): (no|unknown)(?=[;.])")
_NEGATION = re.compile(
    r"n['’]t\b|\b(?:no|not|nor|never|cannot|without|lack\w*|unlike|only|than|except|unavailable)\b",
    re.IGNORECASE,
)
_DENYING = re.compile(
    r"\b(?:non-?goals?|not|never|don['’]ts?|unsupported|exclu[ds]\w+|forbid\w*|prohibit\w*"
    r"|ban(?:ned|s)|disallow\w*|ineligible|avoid\w*|against|out of scope)\b",
    re.IGNORECASE,
)
_UNKNOWN = re.compile(r"unknown|unclear|information|specif|mention|provided|stated|listed|whether")


def is_under_a_denial(claim: str, label: str) -> bool:
    """Whether a claim asserts what stands under a heading such as "Non-goals" or "Not covered"."""
    is_denial = len(label.split()) <= 4 and _DENYING.search(label)
    return bool(is_denial) and not (_NEGATION.search(claim) or _DENYING.search(claim))


def denied_fields(pair: Pair) -> list[str]:
    """The fields and cells that say "no" or "unknown" of something that the claim asserts."""
    fields = _FIELD.findall(pair.passage) if _DENIED_VALUE.search(pair.passage) else []
    denied = []
    for key, value in fields:
        # Where the key has another value too, only the model can tell which is meant.
        has_other_value = pair.passage.count(f"{key}: ") > fields.count((key, value))
        if has_other_value or not _mentions(pair.claim, key):
            continue
        if not (_NEGATION if value == "no" else _UNKNOWN).search(pair.claim):
            denied.append(f"{key}: {value}.")
    return denied


def _mentions(claim: str, key: str) -> bool:
    """By the key's last two words, however they are joined: "Take Out" is also "takeout"."""
    words = re.findall(r"\w+", key.rpartition(". ")[2])[-2:]
    pattern = r"\b" + r"\W?".join(words) + r"\b"
    return bool(words and re.search(pattern, claim, re.IGNORECASE))


class _Details(NamedTuple):
    quantities: list[Quantity]
    identifiers: list[str]
    additions: list[frozenset[str]]  # the terms of each


@lru_cache(maxsize=4096)
def _details(claim: str) -> _Details:
    claim = _DENIED_QUESTION.sub("", claim, count=1)
    return _Details(
        [quantity for quantity in quantities(claim) if quantity.is_stated],
        _IDENTIFIER.findall(claim) if _MAY_IDENTIFY.search(claim) else [],
        [words for added in _ADDITION.findall(claim) if (words := term_set(added))],
    )


def lacks_a_detail(pair: Pair) -> bool:
    passage, (stated, identifiers, additions) = pair.passage, _details(pair.claim)
    for present in quantities(passage) if stated else ():
        if not (stated := [quantity for quantity in stated if not quantity.agrees_with(present)]):
            break
    if stated:
        return True
    for name in map(re.escape, identifiers):
        # A record's key "max_size" is read as "max size:".
        if not re.search(rf"(?<![\w-])(?:{name}(?![\w-])|{name.replace('_', ' ')}:)", passage):
            return True
    is_added = any(words.isdisjoint(terms(passage)) for words in additions)
    return is_added or bool(denied_fields(pair))


def doubted(pair: Pair, answer: Probabilities) -> Probabilities:
    if answer.supports > 0.1 and lacks_a_detail(pair):
        return with_doubt(answer)
    return answer


def with_doubt(answer: Probabilities) -> Probabilities:
    supports = DOUBTED * answer.supports
    return Probabilities(supports, answer.contradicts, 1 - supports - answer.contradicts)


def in_english_only(pair: Pair, answer: Probabilities) -> Probabilities:
    """Of another language, a model that knows only English is trusted on a quotation alone."""
    if answer.unrelated > 0.9 or not any(map(is_foreign, pair)):
        return answer
    passage, claim = (" ".join(re.findall(r"\w+", text.casefold())) for text in pair)
    supports = answer.supports * (1 if claim in passage else DOUBTED)
    contradicts = DOUBTED * answer.contradicts
    return Probabilities(supports, contradicts, max(0.0, 1 - supports - contradicts))
