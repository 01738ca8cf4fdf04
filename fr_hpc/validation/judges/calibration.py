"""Turn an NLI model's numbers into probabilities that mean what they say.

Such a model is nearly sure of almost everything. It calls a fair summary neutral and a passage on
another matter a contradiction. How much of the claim's wording the passage holds tells those cases
apart. `python -m benchmarks.calibration` fits the weights of the two logistic curves.
"""

import math
import re
from typing import NamedTuple

from fr_hpc.text.terms import terms
from fr_hpc.validation.evidence.subjects import name_terms
from fr_hpc.validation.roles import Pair, Probabilities

# "Stir the sauce", "To finish, turn off the heat": a bare word before its object, and no auxiliary.
_INSTRUCTION = re.compile(
    r"(?!.*\b(?:is|are|was|were|has|had)\b)(?:(?:to|once|after|when) [^,]+, )?(?:then |first )?"
    r"(?!(?:in|on|at|by|for|from|with|of|to|as|after|before|under|over|all|both|when|if)\b)"
    r"[a-z]+(?<![^s]s)(?<!ed)(?<!ing) (?:on |off |up |out )?(?:(?:the|an?|your|them|it) |[\"“])",
    re.IGNORECASE,
)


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


# By preset, each fitted to its own model.
SUPPORT_WEIGHTS = {
    "default": SupportSigns(0.28, -0.17, -2.98, -0.6, -0.97, 2.4),
    "fast": SupportSigns(0.27, -0.16, -3.36, -1.02, -1.21, 2.6),
}
CONTRADICTION_WEIGHTS = {
    "default": ContradictionSigns(0.26, -4.4, 2.2, 0.71),
    "fast": ContradictionSigns(0.3, -2.59, 1.28, 0.34),
}
# NLI models know only statements, and take two steps of one recipe for rivals.
INSTRUCTION_LOG_ODDS = -1.4
# Below this the model rules entailment out, and shared words alone must not ground the claim.
RULED_OUT = 0.002


def calibrated(pair: Pair, raw: Probabilities, is_all_given: bool = False) -> Probabilities:
    preset = "default"
    for_support, for_contradiction = signs(pair, raw)
    against = _log_odds(CONTRADICTION_WEIGHTS[preset], for_contradiction)
    if _INSTRUCTION.match(pair.claim):
        against += INSTRUCTION_LOG_ODDS
    # Wording may cast doubt on a contradiction, but never makes one.
    contradicts = min(_logistic(against + 3 * is_all_given), raw.contradicts)
    supports = (1 - contradicts) * _logistic(_log_odds(SUPPORT_WEIGHTS[preset], for_support))
    supports = min(supports, raw.supports)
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


def _log_odds(weights: tuple[float, ...], values: tuple[float, ...]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


def _logistic(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
