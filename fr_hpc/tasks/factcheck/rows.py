"""A row of a fact-check's results, with types. Whatever counts verdicts starts here."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult

VERDICTS = ("contradicted", "ungrounded", "grounded")  # the worst first
MARKS = ("disputed", "miscited")  # which a claim may have beside its verdict
# Where a claim's deciding evidence lay tells who is at fault. Each claim has one diagnosis.
FAULTS = {
    "against_contexts": "The model went against its contexts",
    "against_store": "The store contradicts it",
    "unsupported": "Nothing supports it",
    "retriever_missed": "Only the store supports it, so the retriever missed it",
}
DIAGNOSES = FAULTS | {"in_contexts": "The contexts support it", "in_store": "The store supports it"}


class Quoted(NamedTuple):
    evidence: Evidence
    side: str  # "supports" or "contradicts"
    place: str | None


def verdict_of(claim: ClaimResult) -> str:
    return "contradicted" if claim.contradiction else "grounded" if claim.grounded else "ungrounded"


def marks_of(claim: ClaimResult) -> list[str]:
    return [mark for mark in MARKS if getattr(claim, mark)]


def quotations_of(claim: ClaimResult) -> list[Quoted]:
    """The deciding or closest evidence, then a dispute's other side."""
    side, other = (
        ("contradicts", "supports") if claim.contradiction else ("supports", "contradicts")
    )
    found = [Quoted(e, side, claim.source_place or e.place)] if (e := claim.closest) else []
    if claim.disputed:
        opposed = max(claim.evidence, key=attrgetter(other))
        found.append(Quoted(opposed, other, opposed.place))
    return found


@dataclass(kw_only=True)
class ResultRow(FactCheckResult):
    """An error row has no claims. A field that a release didn't write has its default."""

    id: Any = None
    status: str
    error: str | None = None
    input: dict[str, Any] = field(default_factory=dict)
    claims: list[ClaimResult] = field(default_factory=list)
    overall_score: float = 0.0
    has_contradictions: bool = False
    citation_text: str = ""

    def __post_init__(self) -> None:
        """The one migration of earlier releases' rows: what follows from the fields they have."""
        for claim in self.claims:
            if claim.source_id is not None and claim.scope is None and (deciding := claim.closest):
                claim.scope = deciding.scope
                deciding.excerpt_spans = deciding.excerpt_spans or [deciding.excerpt_span]

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str:
        return self.input.get("text") or ""

    @property
    def has_contexts(self) -> bool:
        """An empty list counts: it is a retriever that found nothing."""
        return self.input.get("contexts") is not None

    def diagnosis_of(self, claim: ClaimResult) -> str:
        if claim.contradiction:
            return "against_contexts" if claim.scope == "contexts" else "against_store"
        if not claim.grounded:
            return "unsupported"
        if claim.scope == "contexts":
            return "in_contexts"
        return "retriever_missed" if self.has_contexts else "in_store"

    def faulty_words(self, claim: ClaimResult) -> list[str]:
        return [self.text[start:end] for start, end in claim.unsupported_spans]

    @cached_property
    def counts(self) -> Counter[str]:
        """What it adds to a run's totals: each kind of claim, and each kind of answer it is.

        Rows that are alike share one, so never change it.
        """
        if not self.ok:
            return Counter(errors=1)
        return _counted(
            tuple(
                [(verdict_of(c), self.diagnosis_of(c), c.disputed, c.miscited) for c in self.claims]
            ),
            with_contradiction=self.has_contradictions,
            with_unknown_sources=bool(self.unknown_sources),
            with_contexts=self.has_contexts,
            abstained=self.abstained,
        )


@lru_cache(maxsize=4096)
def _counted(claims: tuple[tuple[str, str, bool, bool], ...], **applies: bool) -> Counter[str]:
    counts = Counter(["answers", "with_claims" if claims else "without_claims"])
    for verdict, diagnosis, *marked in claims:
        counts.update(["claims", verdict, diagnosis, *compress(MARKS, marked)])
    applies["flagged"] = counts["grounded"] < len(claims)
    return counts + Counter(kind for kind, holds in applies.items() if holds)
