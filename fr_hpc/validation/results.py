"""What a check returns."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

import msgspec

from fr_hpc.validation.roles import Probabilities

Span = tuple[int, int]
Scope = Literal["contexts", "sources", "all"]


class Polarity(StrEnum):
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    UNRELATED = "unrelated"


class _Plain:
    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, ready for JSON."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `to_dict`. Other keys, such as a result row's `id`, are ignored."""
        return msgspec.convert(fields, cls)


@dataclass
class Evidence(_Plain):
    """One passage as the judge saw it, and the three probabilities that it got."""

    passage: str
    supports: float
    contradicts: float
    unrelated: float
    source_id: str
    database_name: str
    similarity: float
    excerpt: str
    excerpt_span: Span  # in the document; in the chunk for a store that is not ours
    scope: Scope = "all"  # the search that found it
    same_subject: bool = True  # False where it never names what the claim is about
    judge: str | None = None  # who judged
    raw: Probabilities | None = None  # its own numbers, before any doubt or calibration
    excerpt_spans: list[Span] = field(default_factory=list)  # all that it read of the document
    unfitted: Probabilities | None = None  # the probabilities before `calibration` changed them
    doubts: list[str] = field(default_factory=list)  # the rules that lowered its support
    place: str | None = None  # of `excerpt`, as in `ClaimResult.source_place`


@dataclass
class ClaimResult(_Plain):
    """The verdict on one claim. The `source_` fields are those of the deciding evidence."""

    claim: str
    grounded: bool
    confidence: float
    source_id: str | None = None
    source_excerpt: str | None = None
    contradiction: bool = False
    polarity: Polarity = Polarity.UNRELATED
    similarity: float | None = None
    original_sentence: str | None = None
    database_name: str | None = None
    disputed: bool = False  # strong evidence stands on both sides
    span: Span | None = None  # of `original_sentence` in the checked text
    excerpt_span: Span | None = None
    evidence: list[Evidence] = field(default_factory=list)
    cited: list[str] = field(default_factory=list)  # the sources that the text cites for it
    miscited: bool = False  # one of them doesn't support it
    reason: str | None = None  # why it isn't grounded, or is miscited
    unsupported_spans: list[Span] = field(default_factory=list)  # the text's words at fault
    source_place: str | None = None  # such as "Benefits > Health, line 42"
    scope: Scope | None = None

    @property
    def closest(self) -> Evidence | None:
        """The evidence that came nearest to grounding the claim, before any doubt."""
        return max(self.evidence, key=lambda e: (e.raw or [e.supports])[0], default=None)


@dataclass
class Quotation(_Plain):
    """A stretch of a document that a search found."""

    source_id: str
    database_name: str
    excerpt: str
    place: str | None
    similarity: float


@dataclass
class Unchecked(_Plain):
    """A part of the text that gave no claim."""

    span: Span
    text: str
    reason: str


@dataclass
class FactCheckResult(_Plain):
    """The verdicts on a text."""

    claims: list[ClaimResult]
    overall_score: float
    has_contradictions: bool
    citation_text: str
    annotated_text: str | None = None
    unknown_sources: list[str] = field(default_factory=list)  # named, but in no database
    unchecked: list[Unchecked] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # why its verdicts deserve less trust
    abstained: bool = False  # the text declines to answer
    best_passage: Quotation | None = None  # for the question, where the text abstained
