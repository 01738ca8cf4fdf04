"""The two parts of a check that a model plays: finding claims, and judging them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Claim(NamedTuple):
    text: str
    span: tuple[int, int] | None  # of its sentence in the checked text, where it has one


class Pair(NamedTuple):
    passage: str
    claim: str


class Probabilities(NamedTuple):
    """Finite, within 0 to 1, and adding up to 1."""

    supports: float
    contradicts: float
    unrelated: float


@runtime_checkable
class Extractor(Protocol):
    async def extract(self, text: str, question: str | None = None) -> list[Claim]:
        """The text's claims in order. Empty means that it has none; a failure raises."""


@runtime_checkable
class Judge(Protocol):
    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        """One answer for each pair, in order; a failure raises. Called concurrently."""
