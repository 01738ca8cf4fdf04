"""What training was worth, as figures, as closing lines and as the model's card."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from fr_hpc.reports.bootstrap import Figure, Floats, draws_of, ratio
from fr_hpc.reports.scoring.accuracy import aurocs, macro_f1
from fr_hpc.reports.scoring.gold import CLAIM_LABELS
from fr_hpc.reports.tables import text_table
from fr_hpc.training.answers import LabelledAnswer
from fr_hpc.training.exam import Verdicts
from fr_hpc.validation.verdicts import overall_score

_LABELS = list(CLAIM_LABELS)  # the verdicts first, then "unsupported"
MACRO_F1, FALSE_PASSED = "Macro-F1 of claims", "False claims passed"


class Measure(msgspec.Struct):
    before: Figure
    after: Figure
    change: Figure  # paired: each resample is drawn for both
    calibrated: Figure | None  # the judge before, with a fit in place of training
    over_calibrated: Figure | None


class Origin(msgspec.Struct):
    base: str
    base_version: str | None
    runs: list[str]
    teacher: str  # in words
    labels: dict[str, int]
    pairs: int
    recipe: dict[str, float]
    split_by: str
    is_random: bool


class Outcome(msgspec.Struct):
    """The content of training.json, beside the weights."""

    origin: Origin
    sources_kept: int
    measures: dict[str, Measure]
    known_pairs_fault: str | None

    @property
    def is_better(self) -> bool:
        return (self.measures[MACRO_F1].change.low or 0) > 0 and not self.known_pairs_fault


def measure(
    kept: Sequence[LabelledAnswer], before: Verdicts, after: Verdicts, fitted: Verdicts | None
) -> dict[str, Measure]:
    """Answers about one source are alike, so the intervals come from resampling sources."""
    places: dict[str, int] = defaultdict(lambda: len(places))
    checked = [at for at in range(len(kept)) if before[at] and after[at]]
    groups = {at: places[kept[at].group] for at in checked}
    draws = draws_of(len(places))
    old, new = (_scores(kept, verdicts, groups, draws) for verdicts in (before, after))
    fit = _scores(kept, fitted, groups, draws) if fitted else None

    def figures(name: str) -> Measure:
        def figure(values: Floats, least: float = 0) -> Figure:
            return Figure.of(values, new[name][1], min(len(places), new[name][1]), least)

        own, earlier = new[name][0], old[name][0]
        others = (figure(fit[name][0]), figure(own - fit[name][0], -1)) if fit else (None, None)
        return Measure(figure(earlier), figure(own), figure(own - earlier, -1), *others)

    return {name: figures(name) for name in new}


def _scores(
    kept: Sequence[LabelledAnswer], verdicts: Verdicts, groups: dict[int, int], draws: Floats
) -> dict[str, tuple[Floats, int]]:
    """Each measure on each resample, and how many it is out of."""
    counts, ranked = np.zeros((draws.shape[1], len(_LABELS), 3)), []
    for at, group in groups.items():
        answer, claims = kept[at], verdicts[at]
        for label, claim in zip(answer.labels, claims, strict=True):
            counts[group, _LABELS.index(label), _LABELS.index(claim.polarity)] += 1
        if answer.is_whole:
            ranked.append((overall_score(claims), set(answer.labels) != {"supports"}, group))
    matrix = np.tensordot(draws, counts, 1)
    true, false = matrix[:, 0], matrix[:, 1:].sum(1)
    scores = {
        # A verdict that no label has would score 0 when given once, and swamp the comparison.
        MACRO_F1: (macro_f1(matrix, of_labelled=True), int(matrix[0].sum())),
        FALSE_PASSED: (ratio(false[:, 0], false.sum(1)), int(false[0].sum())),
        "True claims flagged": (1 - ratio(true[:, 0], true.sum(1)), int(true[0].sum())),
    }
    if any(kept[at].is_whole and len(kept[at].labels) > 1 for at in groups):
        scores["AUROC of answers"] = aurocs(np.array(ranked, float), draws), len(ranked)
    return scores


def describe(outcome: Outcome) -> Iterator[str]:
    """Its paragraphs: the figures, then what follows from them."""
    rows = [
        (name, m.before.value, m.calibrated and m.calibrated.value, m.after.value, m.change)
        for name, m in outcome.measures.items()
    ]
    sizes = (each.after.n for each in outcome.measures.values())
    header = ["", "Before", "Calibrated", "Trained", "Change", "Out of"]
    yield text_table(header, [(*row, n) for row, n in zip(rows, sizes, strict=True)])
    origin = outcome.origin
    yield (
        f"Against {origin.teacher}, on {outcome.sources_kept:,} {origin.split_by} that were kept "
        "back. 'Change' is from before to trained, with a paired 95% interval. 'Calibrated' is "
        "what `frhpc calibrate` alone would give."
    )
    if not origin.is_random:
        yield "These claims were picked for being hard, so a run will score better than this."
    yield _conclusion(outcome)
    passed = outcome.measures[FALSE_PASSED].change
    if (passed.value or 0) > 0 and (passed.low or 0) >= 0:
        yield "It passes more false claims than before. Raise min_grounding_score to pass fewer."


def _conclusion(outcome: Outcome) -> str:
    if fault := outcome.known_pairs_fault:
        return (
            f"The new judge fails the known pairs. {fault} Don't use it: a run would stop. "
            "Check the labels, or lower train.learning_rate."
        )
    if not outcome.is_better:
        is_worse = (outcome.measures[MACRO_F1].change.high or 0) < 0
        how = "worse than before" if is_worse else "no better than chance would explain"
        return f"The new judge is {how}. Keep the old one, or train on more claims."
    lead = outcome.measures[MACRO_F1].over_calibrated
    if lead and (lead.low or 0) <= 0:
        return (
            "The new judge is better than before, but a fit may do as well: in macro-F1 it "
            f"differs from that by {lead}."
        )
    return "The new judge is better than before" + (", and than a fit." if lead else ".")


def card(outcome: Outcome) -> str:
    """It holds no text of the documents. Names stand in a block, where Markdown leaves them be."""
    origin = outcome.origin
    facts = {
        "Began from": f"{origin.base} ({(origin.base_version or 'version unknown')[:12]})",
        "Runs": ", ".join(origin.runs),
        "Teacher": origin.teacher,
        "Claims": ", ".join(f"{count:,} {label}" for label, count in origin.labels.items()),
        "Trained on": f"{origin.pairs:,} pairs of passage and claim",
        "Recipe": ", ".join(f"{key} = {value:g}" for key, value in origin.recipe.items()),
    }
    table, *remarks = describe(outcome)
    listed = "\n".join(f"{name + ':':12}{value}" for name, value in facts.items())
    figures = "\n\n".join([table, *(textwrap.fill(each, 96) for each in remarks)])
    return _CARD.format(
        base=f"base_model: {json.dumps(origin.base.partition('@')[0])}\n" * ("/" in origin.base),
        origin=textwrap.indent(listed, "    "),
        figures=textwrap.indent(figures, "    "),
    )


_CARD = """\
---
{base}library_name: transformers
pipeline_tag: text-classification
tags: [frhpc, fact-checking]
---
# A judge from `frhpc train`

It says whether a passage supports a claim. To use it, give this folder as `factcheck.judge` in a
job file, or as `judge` to `FactChecker`.

## What it learned from

{origin}

Weights can give away what they were trained on, so share them as you would the documents. The
licence of the model that it began from still applies.

## Figures

{figures}

`training.json` has each of them with its interval.
"""
