"""A judge's probabilities and thresholds, fitted to a user's labels by `frhpc calibrate`."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from fr_hpc.errors import SettingsError
from fr_hpc.models import weights
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Probabilities

FORMAT = 1
MAX_LOG_ODDS = 15.0  # keeps a probability below 1, so that some threshold lies above it
_FLOOR = 1e-6

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Signs = tuple[float, float, float, float]  # a passage's, or the weights that they get


def signs(evidence: Evidence) -> tuple[Signs, Signs]:
    """What speaks for support, and for a contradiction.

    Each has the judge's log-odds against "unrelated" and against the opposite verdict, how far
    frhpc's own doubts lowered the judge's number, and a constant.
    """
    doubted = unfitted(evidence)
    raw = evidence.raw or doubted
    yes, no, neither, kept_yes, kept_no = (math.log(max(p, _FLOOR)) for p in (*raw, *doubted[:2]))
    return (yes - neither, yes - no, kept_yes - yes, 1), (no - neither, no - yes, kept_no - no, 1)


def unfitted(evidence: Evidence) -> Probabilities:
    stored = evidence.supports, evidence.contradicts, evidence.unrelated
    return evidence.unfitted or Probabilities(*stored)


def _probability(slopes: Signs, values: Signs) -> float:
    log_odds = sum(slope * value for slope, value in zip(slopes, values, strict=True))
    return 1 / (1 + math.exp(-max(-MAX_LOG_ODDS, min(log_odds, MAX_LOG_ODDS))))


class JudgeFit(msgspec.Struct, frozen=True):
    model: str  # its weights, or its server's model; empty where that isn't known
    support: Signs
    contradiction: Signs | None = None  # None where too few labels were contradictions
    version: str | None = None  # the commit of those weights, or a digest of their folder


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    """The content of a fit's file. A cascade has several `judges`."""

    format: int
    judges: Annotated[dict[str, JudgeFit], msgspec.Meta(min_length=1)]
    min_grounding_score: Share
    min_contradiction_score: Share

    def apply(self, evidence: Evidence) -> Evidence:
        """The evidence with fitted probabilities. Any earlier fit's are replaced."""
        judge, before = self._of(evidence.judge), unfitted(evidence)
        for_support, for_contradiction = signs(evidence)
        # What a judge rules out stays ruled out: a two-way judge never finds a contradiction.
        supports = _probability(judge.support, for_support) if before.supports else 0.0
        contradicts = min(before.contradicts, 1 - supports)
        if judge.contradiction and before.contradicts:
            contradicts = (1 - supports) * _probability(judge.contradiction, for_contradiction)
        unrelated = max(0.0, 1 - supports - contradicts)
        return replace(
            evidence,
            supports=supports,
            contradicts=contradicts,
            unrelated=unrelated,
            unfitted=before,
        )

    def _of(self, name: str | None) -> JudgeFit:
        return self.judges.get(name or "") or next(iter(self.judges.values()))

    def require_made_for(
        self, models: Mapping[str, str], version_of: Callable[[str], str | None] = weights.version
    ) -> None:
        """`models` has each judge's model by the judge's name. A lone judge may be renamed."""
        ours = {name: judge.model for name, judge in self.judges.items()}
        if len(ours) == len(models) == 1 and all(ours.values()):
            is_same = [*ours.values()] == [*models.values()]
        else:
            is_same = ours == models
        if not is_same:
            raise SettingsError(
                f"calibration: the fit was made for another judge, {_named(ours)}, and this is "
                f"{_named(models)}. Run `frhpc calibrate` on a run of this judge."
            )
        for judge in self.judges.values():
            if judge.version and version_of(judge.model) not in (None, judge.version):
                raise SettingsError(
                    f"calibration: the fit was made for other weights of {judge.model}. Run "
                    "`frhpc calibrate` on a run of these."
                )


def _named(models: Mapping[str, str]) -> str:
    return " then ".join(f"'{n}' ({model})" if model else f"'{n}'" for n, model in models.items())


def fitted(evidence: Sequence[Evidence], fit: Fit | None) -> list[Evidence]:
    """The evidence under `fit`; with None, as it was before any fit."""
    if fit:
        return list(map(fit.apply, evidence))
    return [
        replace(e, **e.unfitted._asdict(), unfitted=None) if e.unfitted else e for e in evidence
    ]


def read_fit(path: Path) -> Fit:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if isinstance(found := fields.get("format"), int) and found > FORMAT:
            raise SettingsError(f"{path} has fit format {found}, and needs a newer frhpc.")
        return msgspec.convert(fields, Fit)
    except OSError as error:
        raise SettingsError(f"calibration: can't read {path}: {error.strerror}.") from None
    except msgspec.DecodeError as error:
        raise SettingsError(f"{path} is not a fit from `frhpc calibrate`: {error}.") from None


def with_fit(settings: Mapping[str, Any], folder: str | Path = ".") -> dict[str, Any]:
    """The settings with `calibration` read from its file, and its thresholds where none are set."""
    fit = settings.get("calibration")
    if isinstance(fit, str | os.PathLike):
        fit = read_fit(Path(folder) / Path(fit).expanduser()) if fit else None
    if isinstance(fit, Fit):
        fit = msgspec.to_builtins(fit)
    if not isinstance(fit, dict):
        return {**settings, "calibration": fit}
    thresholds = {key: value for key, value in fit.items() if key.startswith("min_")}
    return {**thresholds, **settings, "calibration": fit}
