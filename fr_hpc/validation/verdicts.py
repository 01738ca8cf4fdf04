"""From judged evidence to verdicts. Nothing here needs a model or a store."""

from collections.abc import Sequence
from itertools import groupby

from fr_hpc.validation.citations import abstention_text, annotate, citation_text
from fr_hpc.validation.explain.reasons import reason_for
from fr_hpc.validation.explain.spans import unsupported_spans
from fr_hpc.validation.fit import fitted
from fr_hpc.validation.results import (
    ClaimResult,
    Evidence,
    FactCheckResult,
    Polarity,
    Quotation,
    Unchecked,
)
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings


def decide(
    claim: Claim,
    text: str,
    evidence: list[Evidence],
    settings: CheckSettings,
    cited: Sequence[str] = (),
) -> ClaimResult:
    """The verdict on one claim of `text`.

    Evidence comes in the order of the searches. Once a search grounds the claim, wider ones have
    no say, as a check with these settings would not have made them.
    """
    evidence = fitted(evidence, settings.calibration)
    support = against = first_against = None
    polarity = Polarity.UNRELATED
    heard: list[Evidence] = []
    for _, found in groupby(evidence, key=lambda item: item.scope):
        heard += found
        support, against = _best_support(heard, settings), _best_contradiction(heard, settings)
        # That an answer went against its own contexts matters more than that a store does too.
        first_against = first_against or against
        polarity = _polarity(support, against, settings)
        if polarity is Polarity.SUPPORTS:
            break

    grounded = polarity is Polarity.SUPPORTS
    result = ClaimResult(
        claim=claim.text,
        grounded=grounded,
        confidence=support.supports if grounded and support else 0.0,
        contradiction=polarity is Polarity.CONTRADICTS,
        polarity=polarity,
        disputed=support is not None and against is not None,
        original_sentence=text[slice(*claim.span)] if claim.span else None,
        span=claim.span,
        evidence=evidence,
        cited=list(cited),
        miscited=bool(failing := unsupportive(cited, evidence, settings)),
    )
    if deciding := support if grounded else first_against:
        result.source_id = deciding.source_id
        result.database_name = deciding.database_name
        result.source_excerpt = deciding.excerpt
        result.excerpt_span = deciding.excerpt_span
        result.similarity = deciding.similarity
        result.source_place, result.scope = deciding.place, deciding.scope
    if failing or not grounded:
        result.reason = reason_for(result, failing, settings)
        result.unsupported_spans = unsupported_spans(result)
    return result


def unsupportive(
    sources: Sequence[str], evidence: list[Evidence], settings: CheckSettings
) -> list[str]:
    """Those of `sources` that have not supported the claim on their own."""
    alone = [e for e in evidence if e.alone]
    return [
        s for s in sources if not _best_support([e for e in alone if e.source_id == s], settings)
    ]


def _best_support(evidence: list[Evidence], settings: CheckSettings) -> Evidence | None:
    least = settings.min_grounding_score
    strong = (e for e in evidence if e.supports >= least and e.supports > e.contradicts)
    return max(strong, key=lambda e: e.supports, default=None)


def _best_contradiction(evidence: list[Evidence], settings: CheckSettings) -> Evidence | None:
    least = settings.min_contradiction_score
    strong = (e for e in evidence if e.contradicts >= least and e.contradicts > e.supports)
    counted = (e for e in strong if e.same_subject or not settings.require_same_subject)
    return max(counted, key=lambda e: e.contradicts, default=None)


def _polarity(
    support: Evidence | None, against: Evidence | None, settings: CheckSettings
) -> Polarity:
    if against is None:
        return Polarity.SUPPORTS if support else Polarity.UNRELATED
    if support and not settings.contradiction_wins and support.supports > against.contradicts:
        return Polarity.SUPPORTS
    return Polarity.CONTRADICTS


def overall_score(claims: Sequence[ClaimResult]) -> float:
    if any(claim.contradiction for claim in claims):
        return 0.0
    return sum(claim.confidence for claim in claims) / len(claims) if claims else 1.0


def summarise(
    text: str,
    claims: list[ClaimResult],
    unknown_sources: Sequence[str] = (),
    unchecked: Sequence[Unchecked] = (),
    warnings: Sequence[str] = (),
    abstained: bool = False,
    best_passage: Quotation | None = None,
) -> FactCheckResult:
    citations = citation_text(claims)
    if abstained:
        citations += f"\n\n{abstention_text(best_passage)}"
    if unknown_sources:
        citations += "\n- ".join(["\n\nSources that no database holds:", *unknown_sources])
    citations += "".join(f"\n\nWarning: {warning}" for warning in warnings)
    return FactCheckResult(
        claims=claims,
        overall_score=overall_score(claims),
        has_contradictions=any(claim.contradiction for claim in claims),
        citation_text=citations,
        annotated_text=annotate(text, claims),
        unknown_sources=list(unknown_sources),
        unchecked=list(unchecked),
        warnings=list(warnings),
        abstained=abstained,
        best_passage=best_passage,
    )


def derive_again(result: FactCheckResult, text: str, settings: CheckSettings) -> FactCheckResult:
    """The verdicts that other VERDICT_SETTINGS give on the evidence kept in `result`.

    They equal those of a fresh check, but for one case. Where `sources` or `contexts` grounded a
    claim and no longer do, a fresh check would go on to search the other documents. A new flag
    marks its whole sentence, since no judge is asked.
    """
    claims = [
        decide(Claim(c.claim, c.span), text, c.evidence, settings, c.cited) for c in result.claims
    ]
    notes = (result.unknown_sources, result.unchecked, result.warnings)
    return summarise(text, claims, *notes, result.abstained, result.best_passage)
