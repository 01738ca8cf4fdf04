"""Turn an NLI model's numbers into probabilities that mean what they say.

Such a model is nearly sure of almost everything. It calls a fair summary neutral and a passage on
another matter a contradiction. How much of the claim's wording the passage holds tells those cases
apart. `python -m benchmarks.calibration` fits the weights of the two logistic curves.
"""

import math
from typing import NamedTuple

from fr_hpc.store.keywords import terms
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.subjects import name_terms


class SupportSigns(NamedTuple):
    entailment: float  # log-odds against neutral
    contradiction: float  # likewise
    words_missing: float  # the share of the claim's words, names apart, that the passage lacks
    number_missing: float
    name_missing: float
    constant: float = 1.0


class ContradictionSigns(NamedTuple):
    contradiction: float  # log-odds against the other two
    words_missing: float  # beyond the one in which any contradiction differs
    number_missing: float
    constant: float = 1.0


SUPPORT_WEIGHTS = SupportSigns(0.25, -0.16, -3.59, -0.99, -1.33, 2.7)
CONTRADICTION_WEIGHTS = ContradictionSigns(0.29, -2.57, 1.54, 0.34)


def calibrated(pair: Pair, raw: Probabilities) -> Probabilities:
    for_support, for_contradiction = signs(pair, raw)
    # Wording may cast doubt on a contradiction, but never makes one.
    contradicts = min(_logistic(CONTRADICTION_WEIGHTS, for_contradiction), raw.contradicts)
    supports = (1 - contradicts) * _logistic(SUPPORT_WEIGHTS, for_support)
    return Probabilities(supports, contradicts, max(0.0, 1 - supports - contradicts))


def signs(pair: Pair, raw: Probabilities) -> tuple[SupportSigns, ContradictionSigns]:
    words, names = set(terms(pair.claim)), name_terms(pair.claim)
    missing = words.difference(terms(pair.passage))
    number_missing = any(word.isdigit() for word in missing)
    supports, contradicts, unrelated = _floored(raw)
    return (
        SupportSigns(
            math.log(supports / unrelated),
            math.log(contradicts / unrelated),
            (len(missing - names) + 0.5) / (len(words - names) + 1),
            number_missing,
            bool(missing & names),
        ),
        ContradictionSigns(
            math.log(contradicts / (supports + unrelated)),
            max(len(missing) - 1, 0) / max(len(words), 1),
            number_missing,
        ),
    )


def pooled(first: Probabilities, second: Probabilities) -> Probabilities:
    """Two readings as one, by their geometric mean."""
    means = [math.sqrt(a * b) for a, b in zip(_floored(first), _floored(second), strict=True)]
    return Probabilities(*(mean / sum(means) for mean in means))


def _floored(raw: Probabilities) -> list[float]:
    return [max(number, 1e-4) for number in raw]


def _logistic(weights: tuple[float, ...], values: tuple[float, ...]) -> float:
    return 1 / (1 + math.exp(-sum(w * v for w, v in zip(weights, values, strict=True))))
