"""How likely a sentence is to be only talk, or to decline to answer.

Each is a logistic regression on its words and their order, which `python -m benchmarks.talk` fits.
The weights know English, so other text is a statement.
"""

import math
from collections.abc import Container
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

from fr_hpc.text.english import words
from fr_hpc.text.terms import terms

SET_PHRASE_WORDS = 3  # "However" and "Good luck" are learned whole


def weights_file(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}_weights.tsv")


@cache
def _weights(kind: str) -> dict[str, float]:
    rows = (line.split("\t") for line in weights_file(kind).read_text("utf-8").splitlines())
    return {sign: float(weight) for sign, weight in rows}


def signs(sentence: str, known: Container[str]) -> set[str]:
    """Its words, pairs of neighbours and stems. A word that is not `known` is a blank."""
    written = words(sentence)
    said = ["0" if word[0].isdigit() else word if word in known else "_" for word in written]
    has_a_name = any(word.istitle() and word[:2] not in "I'I’" for word in sentence.split()[1:])
    return {
        *said,
        *map(" ".join, pairwise(["^", *said, "$"])),
        *(f"~{term}" for term in terms(sentence)),
        f"<{min(len(said) // 3, 6)} long>",
        f"<{min(said.count('_'), 5)} blanks>",
        f"<ends {sentence[-1] if sentence.endswith(('!', '?')) else '.'}>",
        f"={' '.join(written)}" if len(written) <= SET_PHRASE_WORDS else "<no set phrase>",
        "<name>" if has_a_name else "<no name>",
    }


@lru_cache(maxsize=4096)
def chance_of(kind: Literal["talk", "decline"], sentence: str) -> float:
    weights = _weights(kind)
    log_odds = math.fsum([weights.get(sign, 0.0) for sign in signs(sentence, weights)])
    return (1 + math.tanh(log_odds / 2)) / 2
