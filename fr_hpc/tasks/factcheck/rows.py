"""A row of a fact-check's results, with types. Whatever counts verdicts starts here."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from fr_hpc.validation.results import ClaimResult, Evidence, FactCheckResult

VERDICTS = ("contradicted", "ungrounded", "grounded")  # the worst first
MARKS = ("disputed", "miscited")  # which a claim may have beside its verdict


def verdict_of(claim: ClaimResult) -> str:
    return "contradicted" if claim.contradiction else "grounded" if claim.grounded else "ungrounded"


def marks_of(claim: ClaimResult) -> list[str]:
    return [mark for mark in MARKS if getattr(claim, mark)]


def quotations_of(claim: ClaimResult) -> list[tuple[Evidence, str]]:
    """The deciding or closest evidence, then a dispute's other side, each with what it does."""
    side, other = (
        ("contradicts", "supports") if claim.contradiction else ("supports", "contradicts")
    )
    found = [(closest, side)] if (closest := claim.closest) else []
    if claim.disputed:
        found.append((max(claim.evidence, key=attrgetter(other)), other))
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

    @cached_property
    def counts(self) -> Counter[str]:
        """What it adds to a run's totals: its claims by verdict and mark, and itself by kind."""
        if not self.ok:
            return Counter(errors=1)
        kinds = ["answers"]
        for claim in self.claims:
            kinds += ["claims", verdict_of(claim), *marks_of(claim)]
        applies = {
            "with_claims": self.claims,
            "without_claims": not self.claims,
            "flagged": not all(claim.grounded for claim in self.claims),
            "with_contradiction": self.has_contradictions,
            "with_unknown_sources": self.unknown_sources,
            "warned": self.warnings,
        }
        return Counter(kinds + [kind for kind, holds in applies.items() if holds])
