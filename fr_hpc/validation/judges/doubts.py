"""What a claim's words show to be missing from a passage, whatever a small model says of it.

Such models pass another number, unit or currency, a wrong sum, a flag that doesn't exist, and a
detail added at the end. Words only ever lower support: they never ground a claim.
"""

import re

from fr_hpc.text.language import is_foreign
from fr_hpc.text.quantities import quantities
from fr_hpc.text.terms import terms
from fr_hpc.validation.roles import Pair, Probabilities

DOUBTED = 0.4  # what is left of the support

_DENIED_QUESTION = re.compile(r".*\? (?=No\b)")
_IDENTIFIER = re.compile(
    r"(?<![\w-])--?[A-Za-z][\w-]*|\b[A-Za-z]\w*_\w+|\b[a-z]\w+(?:\.[a-z]\w+)+(?=\()"
    r"|\b[\w.-]+@[\w-]+(?:\.[\w-]+)+"
)
_ADDITION = re.compile(
    r"\b(?:including|such as|as well as|along with|plus|even (?:for|if|when|on|in|with\w*)"
    r"|except|provided that|as long as|unless)\b([^,;:.()]+)"
)


def lacks_a_detail(pair: Pair) -> bool:
    passage, claim = pair.passage, _DENIED_QUESTION.sub("", pair.claim, count=1)
    if stated := [quantity for quantity in quantities(claim) if quantity.is_stated]:
        present = quantities(passage)
        if not all(any(map(quantity.agrees_with, present)) for quantity in stated):
            return True
    for name in map(re.escape, _IDENTIFIER.findall(claim)):
        # A record's key "max_size" is read as "max size:".
        if not re.search(rf"(?<![\w-])(?:{name}(?![\w-])|{name.replace('_', ' ')}:)", passage):
            return True
    additions = [words for added in _ADDITION.findall(claim) if (words := set(terms(added)))]
    return any(words.isdisjoint(terms(passage)) for words in additions)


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
