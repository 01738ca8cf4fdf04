"""Turn an NLI model's numbers into probabilities that mean what they say.

Such a model is nearly sure of almost everything, and calls a passage on another matter a
contradiction. How much of the claim's wording the passage lacks tells those cases apart. The
weights of the two logistic curves were chosen on labelled sets, as docs/accuracy.md says.
"""

import math
from typing import NamedTuple

from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.evidence.names import name_terms
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import CheckSettings


class SupportSigns(NamedTuple):
    entailment: float  # log-odds against neutral
    contradiction: float  # likewise
    words_missing: float  # the share of the claim's words, names apart, that the passage lacks
    name_missing: float
    constant: float = 1.0


class ContradictionSigns(NamedTuple):
    contradiction: float  # log-odds against the other two
    words_missing: float  # beyond the one in which any contradiction differs
    number_missing: float
    constant: float = 1.0


SUPPORT_WEIGHTS = SupportSigns(0.28, -0.17, -2, -0.97, 2.2)
CONTRADICTION_WEIGHTS = ContradictionSigns(0.45, -3.5, 1.5, -0.5)
# Where the passage was not picked from among many, even odds reach the default threshold.
ALL_GIVEN_LOG_ODDS = 0.55
_DEFAULT_BARS = CheckSettings().min_grounding_score, CheckSettings().min_contradiction_score


def calibrated(pair: Pair, raw: Probabilities, is_all_given: bool = False) -> Probabilities:
    """`is_all_given` says that the passage is all the evidence that came with the claim."""
    for_support, for_contradiction = signs(pair, raw)
    if is_all_given:
        contradicts = _logistic(for_contradiction.contradiction + ALL_GIVEN_LOG_ODDS)
    else:
        against = _log_odds(CONTRADICTION_WEIGHTS, for_contradiction)
        contradicts = min(_logistic(against), raw.contradicts)
    supports = (1 - contradicts) * _logistic(_log_odds(SUPPORT_WEIGHTS, for_support))
    # Words may cast doubt on the model's support, but never add to it.
    supports = min(supports, raw.supports)
    return Probabilities(supports, contradicts, max(0.0, 1 - supports - contradicts))


def likeliest_wins(raw: Probabilities) -> Probabilities:
    """For a trained judge, which has learned its own curves: even odds reach the default bar."""
    first = raw.index(max(raw))
    if first == len(_DEFAULT_BARS):
        return raw
    others = _floored(raw)
    others[first] = 0.0
    bar = _DEFAULT_BARS[first]
    lead = _logistic(math.log(raw[first] / max(others) * bar / (1 - bar)))
    shares = [(1 - lead) * other / sum(others) for other in others]
    shares[first] = lead
    return Probabilities(*shares)


def signs(pair: Pair, raw: Probabilities) -> tuple[SupportSigns, ContradictionSigns]:
    words, names = term_set(pair.claim), name_terms(pair.claim)
    missing = words.difference(terms(pair.passage))
    supports, contradicts, unrelated = _floored(raw)
    return (
        SupportSigns(
            math.log(supports / unrelated),
            math.log(contradicts / unrelated),
            (len(missing - names) + 0.5) / (len(words - names) + 1),
            bool(missing & names),
        ),
        ContradictionSigns(
            math.log(contradicts / (supports + unrelated)),
            max(len(missing) - 1, 0) / max(len(words), 1),
            any(map(str.isdigit, missing)),
        ),
    )


def pooled(first: Probabilities, second: Probabilities) -> Probabilities:
    """Two readings as one, by their geometric mean."""
    means = [math.sqrt(a * b) for a, b in zip(_floored(first), _floored(second), strict=True)]
    return Probabilities(*(mean / sum(means) for mean in means))


def _floored(raw: Probabilities) -> list[float]:
    return [max(number, 1e-4) for number in raw]


def _log_odds(weights: tuple[float, ...], values: tuple[float, ...]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


def _logistic(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
