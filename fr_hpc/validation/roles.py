"""The two parts of a check that a model plays: finding claims, and judging them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Claim(NamedTuple):
    text: str
    span: tuple[int, int] | None  # of its sentence in the checked text, where it has one


class Pair(NamedTuple):
    passage: str
    claim: str

    @property
    def subject(self) -> str:
        """What was said before the claim. It tells what the claim is about, and needs no proof."""
        return ""


class PairWithSubject(Pair):
    """It still unpacks into a passage and a claim, as judges expect."""

    _subject: str

    @classmethod
    def of(cls, passage: str, claim: str, subject: str) -> Pair:
        if not subject:
            return Pair(passage, claim)
        pair = cls(passage, claim)
        pair._subject = subject
        return pair

    @property
    def subject(self) -> str:
        return self._subject

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, other) is True and self._subject == getattr(other, "subject", "")

    def __hash__(self) -> int:
        return hash((*self, self._subject))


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
