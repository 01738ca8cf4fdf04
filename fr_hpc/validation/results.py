"""What a check returns."""

from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import msgspec

from fr_hpc.text.blocks import Span
from fr_hpc.text.terms import term_set
from fr_hpc.text.units import as_shown
from fr_hpc.validation.roles import Probabilities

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


class Difference(NamedTuple):
    """Words of a claim that a passage doesn't bear out."""

    span: Span  # in the claim
    instead: str | None = None  # what the passage says in their place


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
    # `excerpt` in words, where it says too little alone, as a table's row does without its header.
    excerpt_words: str | None = None
    differences: list[Difference] = field(default_factory=list)  # sought only for a flagged claim
    alone: bool = True  # False where its probabilities are those of several sources read together

    @property
    def leans_against(self) -> bool:
        return self.contradicts > max(self.supports, 0.3)

    @property
    def shown(self) -> str:
        """The excerpt as plain text."""
        return self.excerpt_words or as_shown(self.excerpt)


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
        """The evidence that decided, or else that which came nearest to grounding the claim."""
        if self.source_id is None:
            return max(self.evidence, key=self._nearness, default=None)
        own = (self.database_name, self.source_id, self.excerpt_span)
        alike = (e for e in self.evidence if (e.database_name, e.source_id, e.excerpt_span) == own)
        side = attrgetter("supports" if self.grounded else "contradicts")
        return max(alike, key=side, default=None)

    def _nearness(self, evidence: Evidence) -> tuple[float, float, int]:
        """What the judge would have taken for support comes first, whatever overruled it."""
        believed, bearing = (evidence.raw or [evidence.supports])[0], 1 - evidence.unrelated
        shared = term_set(self.claim) & term_set(evidence.passage)
        return believed * (believed >= 0.5), bearing * (bearing >= 0.3), len(shared)


@dataclass
class Quotation(_Plain):
    """A stretch of a document that a search found."""

    source_id: str
    database_name: str
    excerpt: str  # as plain text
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
