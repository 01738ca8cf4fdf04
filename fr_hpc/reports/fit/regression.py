"""Fit a judge's probabilities and thresholds to labelled claims or answers.

A label is about a claim, and a judge's numbers are about passages. So this is a logistic regression
in which each claim counts as its best passage, and an answer is faithful if all its claims hold.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import bdtr, log_expit

from fr_hpc.errors import InputError
from fr_hpc.reports.bootstrap import Floats
from fr_hpc.validation.fit import FORMAT, Fit, JudgeFit, Signs, fitted, signs
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide

MIN_OF_A_CLASS = 5
RATE_CONFIDENCE = 0.8  # how often a false-pass rate that is asked for holds on new claims

# Without labels, the weights leave a judge about as it is. Slopes are never negative, so that more
# support from the judge, or less doubt, never counts against a claim.
_PRIOR = np.array([0.5, 0.5, 1.0, 0.0])
_PULL = np.array([0.5, 0.5, 0.5, 0.02])
_BOUNDS = [(0, None), (0, None), (0, None), (None, None)]
_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.8)


class Example(NamedTuple):
    """One labelled claim, or one labelled answer with all its claims."""

    answer: int  # claims of one answer are held out and resampled together
    claims: list[list[Evidence]]
    label: str  # "unsupported" where it doesn't tell contradicted from unrelated

    def verdict(self, settings: CheckSettings) -> str:
        found = {decide(Claim("", None), "", each, settings).polarity for each in self.claims}
        return found.pop() if len(found) == 1 else "unrelated"

    def is_right(self, verdict: str) -> bool:
        return verdict != "supports" if self.label == "unsupported" else verdict == self.label


def using(fit: Fit, settings: CheckSettings) -> CheckSettings:
    return replace(
        settings,
        calibration=fit,
        min_grounding_score=fit.min_grounding_score,
        min_contradiction_score=fit.min_contradiction_score,
    )


def fit_to(
    examples: Sequence[Example],
    models: Mapping[str, str],
    settings: CheckSettings,
    max_false_pass: float | None = None,
) -> Fit:
    """`models` has each judge's model by the judge's name."""
    names = list(models)
    support = _regress(examples, "supports", names)

    def counted(claim: list[Evidence]) -> list[Evidence]:
        return [item for item in claim if item.same_subject or not settings.require_same_subject]

    false = [
        each._replace(claims=list(map(counted, each.claims)))
        for each in examples
        if each.label in ("contradicts", "unrelated")
    ]
    has_contradictions = sum(each.label == "contradicts" for each in false) >= MIN_OF_A_CLASS
    against = _regress(false, "contradicts", names) if has_contradictions else {}
    fit = Fit(
        format=FORMAT,
        judges={n: JudgeFit(model, support[n], against.get(n)) for n, model in models.items()},
        min_grounding_score=0.5,
        min_contradiction_score=0.5 if against else settings.min_contradiction_score,
    )
    # The fit is applied once, for speed. With `unfitted` cleared, `decide` keeps these numbers.
    judged = [
        each._replace(claims=[[_as_final(e) for e in fitted(claim, fit)] for claim in each.claims])
        for each in examples
    ]
    for name in ("min_grounding_score", "min_contradiction_score")[: 1 + bool(against)]:
        plain = replace(using(fit, settings), calibration=None)
        fit = replace(fit, **{name: _best_threshold(judged, plain, name)})
    if max_false_pass is not None:
        least = _threshold_for_rate(judged, max_false_pass)
        fit = replace(fit, min_grounding_score=max(fit.min_grounding_score, least))
    return fit


def _as_final(evidence: Evidence) -> Evidence:
    evidence.unfitted = None
    return evidence


def _regress(examples: Sequence[Example], wanted: str, judges: list[str]) -> dict[str, Signs]:
    """Each judge's weights for the chance that an example's label is `wanted`."""
    usable = [each for each in examples if all(each.claims)]  # no weights help without evidence
    claims = [claim for each in usable for claim in each.claims]
    items = [item for claim in claims for item in claim]
    values = np.array([signs(item)[wanted != "supports"] for item in items])
    judge = np.array([judges.index(i.judge) if i.judge in judges else 0 for i in items])
    claim_starts = np.cumsum([0, *map(len, claims)])[:-1]
    example_starts = np.cumsum([0, *(len(each.claims) for each in usable)])[:-1]
    is_wanted = np.array([each.label == wanted for each in usable])

    def loss(flat: Floats) -> float:
        weights = flat.reshape(len(judges), -1)
        best = np.maximum.reduceat((values * weights[judge]).sum(1), claim_starts)
        log_yes = np.minimum(np.add.reduceat(log_expit(best), example_starts), -1e-12)
        likelihood = np.where(is_wanted, log_yes, np.log(-np.expm1(log_yes))).sum()
        return float((_PULL * (weights - _PRIOR) ** 2).sum() - likelihood)

    found = np.tile(_PRIOR, len(judges))
    if usable:
        found = minimize(loss, found, method="L-BFGS-B", bounds=_BOUNDS * len(judges)).x
    return dict(zip(judges, map(tuple, found.reshape(-1, 4).round(6).tolist()), strict=True))


def _best_threshold(examples: Sequence[Example], settings: CheckSettings, name: str) -> float:
    """0.5 suits calibrated probabilities. Another value must beat it by more than chance would."""

    def rights(threshold: float) -> list[bool]:
        tried = replace(settings, **{name: threshold})
        return [each.is_right(each.verdict(tried)) for each in examples]

    right = np.array([rights(threshold) for threshold in _THRESHOLDS], dtype=int)
    changes = right - right[0]
    return _THRESHOLDS[np.argmax(changes.sum(1) - 1.5 * np.sqrt(np.abs(changes).sum(1)))]


def false_labels_needed(rate: float) -> int:
    return int(np.ceil(np.log(1 - RATE_CONFIDENCE) / np.log(1 - rate)))


def _threshold_for_rate(examples: Sequence[Example], rate: float) -> float:
    """The lowest at which so few false examples pass that the true rate is likely within `rate`."""
    scores = sorted(
        (
            min(max((item.supports for item in claim), default=0.0) for claim in each.claims)
            for each in examples
            if each.label != "supports"
        ),
        reverse=True,
    )
    if not scores:
        raise InputError("All false claims are in a few answers. Label more answers.")
    chances = bdtr(np.arange(len(scores)), len(scores), rate)
    may_pass = max(0, int((chances <= 1 - RATE_CONFIDENCE).sum()) - 1)
    # Just above that score, by more than the last digits that differ between machines.
    return float(scores[may_pass] + 1e-3 * (1 - scores[may_pass]))
