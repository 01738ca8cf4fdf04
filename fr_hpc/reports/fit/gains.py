"""`frhpc calibrate`: gather the runs' labelled claims, fit them, and see what the fit is worth."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from fr_hpc.errors import InputError, UsageError
from fr_hpc.reports.bootstrap import Figure, Tally, share
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.fit.regression import (
    MIN_OF_A_CLASS,
    Example,
    false_labels_needed,
    fit_to,
    using,
)
from fr_hpc.reports.labelling.labels import GivenLabels, checksum
from fr_hpc.reports.labelling.votes import Agreement
from fr_hpc.reports.scoring.gold import NO_LABELS, Labels
from fr_hpc.reports.tables import text_table
from fr_hpc.tasks.factcheck.fit import judge_models_of, require_one_judge, weights_version
from fr_hpc.tasks.factcheck.options import read_options
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.fit import Fit
from fr_hpc.validation.settings import VERDICT_SETTINGS, CheckSettings

MIN_LABELS = 30
FOLDS = 10


class Change(msgspec.Struct):
    before: Figure
    after: Figure  # on examples that the fit has not seen
    change: Figure


class FitGains(msgspec.Struct):
    unit: str  # what the labels are about: "claims" or "answers"
    accuracy: Change
    false_passed: Change
    true_flagged: Change
    is_better: bool
    fit: Fit
    agreement: Agreement | None


def fit_runs(
    runs: Sequence[Finished],
    labels: GivenLabels,
    max_false_pass: float | None,
    note: Callable[[str], None],
) -> FitGains:
    first, judges = runs[0], _judges(runs[0])
    settings = read_options(first.run.job)
    for other in runs[1:]:
        if _judges(other) != judges:
            raise UsageError(
                f"{first.name} and {other.name} have different judges or weights, and a fit is "
                "for one judge. Name only the runs that share it."
            )
        own = read_options(other.run.job)
        if any(getattr(own, k) != getattr(settings, k) for k in (*VERDICT_SETTINGS, "calibration")):
            note(f"{other.name} has other thresholds. 'Before' follows those of {first.name}.")
    unit, examples = examples_in(_labelled_once(runs, labels), note)
    agreement = labels.finish(lambda warning: note(f"Warning: {warning}"))
    _require_enough(examples, unit, max_false_pass)
    models = {name: model for name, (model, _) in judges.items()}
    changes = cross_validate(examples, models, settings, max_false_pass)
    fit = fit_to(examples, models, settings, max_false_pass)
    fit = replace(fit, judges={n: replace(j, version=judges[n][1]) for n, j in fit.judges.items()})
    return FitGains(unit, *changes, (changes[0].change.low or 0) > 0, fit, agreement)


def _judges(results: Finished) -> dict[str, tuple[str, str | None]]:
    results.require_factcheck()
    require_one_judge(results.run)
    models = judge_models_of(results.run).items()
    return {name: (model, weights_version(results.run, model)) for name, model in models}


def _labelled_once(
    runs: Sequence[Finished], labels: GivenLabels
) -> Iterator[tuple[ResultRow, Labels]]:
    """An answer that several runs hold would otherwise be both learned from and tested on."""
    seen = set()
    for results in runs:
        for row in results.rows():
            given = labels.of(results, row)
            if row.claims and given is not NO_LABELS and checksum(row) not in seen:
                seen.add(checksum(row))
                yield row, given


def examples_in(
    rows: Iterable[tuple[ResultRow, Labels]], note: Callable[[str], None]
) -> tuple[str, list[Example]]:
    """Labels of claims where there are enough, and otherwise those of whole answers."""
    claims, answers, misaligned = [], [], 0
    for number, (row, labels) in enumerate(rows):
        if not row.claims:
            continue
        if not any(labels.claims) and labels.hallucinated is None:
            continue
        heard = [claim.evidence for claim in row.claims]
        if len(labels.claims) == len(heard):
            pairs = zip(heard, labels.claims, strict=True)
            claims += [Example(number, [evidence], label) for evidence, label in pairs if label]
        else:
            misaligned += any(labels.claims)
        if labels.hallucinated is not None:
            label = "unsupported" if labels.hallucinated else "supports"
            answers.append(Example(number, heard, label))
    if misaligned:
        note(f"Warning: {misaligned:,} records have more or fewer labels than claims.")
    by_claim = len(claims) >= min(MIN_LABELS, len(answers))
    return ("claims", claims) if by_claim else ("answers", answers)


def _require_enough(examples: Sequence[Example], unit: str, max_false_pass: float | None) -> None:
    more = "`frhpc label RUN` draws a sample, and --labels takes its file."
    if len(examples) < MIN_LABELS:
        raise InputError(
            f"Too few labels: {len(examples)} {unit} have one. A fit needs at least {MIN_LABELS}, "
            f"and about 200 to help. {more}"
        )
    false = sum(each.label != "supports" for each in examples)
    if (fewer := min(false, len(examples) - false)) < MIN_OF_A_CLASS:
        counts = Counter(each.label for each in examples)
        found = ", ".join(f"{count:,} {label}" for label, count in counts.items())
        raise InputError(
            f"The labels are {'nearly all' if fewer else 'only'} of one class ({found}). A fit "
            f"needs at least {MIN_OF_A_CLASS} supported {unit} and {MIN_OF_A_CLASS} others. "
            f"{more}"
        )
    if max_false_pass and false < (needed := false_labels_needed(max_false_pass)):
        raise InputError(
            f"Too few labels for --max-false-pass {max_false_pass:g}: it takes {needed:,} false "
            f"{unit} to tell so low a rate, and there are {false:,}. Label more, or allow more."
        )


def cross_validate(
    examples: Sequence[Example],
    models: Mapping[str, str],
    settings: CheckSettings,
    max_false_pass: float | None,
) -> tuple[Change, Change, Change]:
    """Accuracy, false examples passed and true ones flagged, under `settings` and under a fit."""
    answers = sorted({each.answer for each in examples})
    random.Random(0).shuffle(answers)
    # By answer: for each measure, its denominator, then its count before and after.
    sums = {answer: np.zeros((3, 3)) for answer in answers}
    for fold in range(min(FOLDS, len(answers))):
        held_out = set(answers[fold::FOLDS])
        seen = [each for each in examples if each.answer not in held_out]
        fitted = using(fit_to(seen, models, settings, max_false_pass), settings)
        for each in examples:
            if each.answer in held_out:
                verdicts = each.verdict(settings), each.verdict(fitted)
                sums[each.answer][0] += (1, *map(each.is_right, verdicts))
                is_true = each.label == "supports"
                sums[each.answer][1 + is_true] += (
                    1,
                    *((v == "supports") != is_true for v in verdicts),
                )
    tally, n = Tally(9), len(sums)
    for counts in sums.values():
        tally.add(counts.ravel())
    accuracy, false_passed, true_flagged = (
        Change(share(old, whole, n), share(new, whole, n), share(new - old, whole, n, least=-1))
        for whole, old, new in tally.resample()[1].T.reshape(3, 3, -1)
    )
    return accuracy, false_passed, true_flagged


def describe(gains: FitGains, max_false_pass: float | None) -> Iterator[str]:
    """The paragraphs that `frhpc calibrate` prints."""
    unit, fit = gains.unit, gains.fit
    measures = {
        "Accuracy": gains.accuracy,
        f"False {unit} passed": gains.false_passed,
        f"True {unit} flagged": gains.true_flagged,
    }
    rows = [(name, m.before, m.after, m.change, m.before.n) for name, m in measures.items()]
    yield text_table(["", "Before", "After", "Change", "Out of"], rows)
    yield (
        f"With 95% intervals. 'After' is by {FOLDS}-fold cross-validation: each answer is judged "
        "by a fit that has not seen it."
    )
    if not gains.is_better:
        advice = "Keep the judge as it is, or label more."
        advice = "It holds the rate that you asked for." if max_false_pass else advice
        yield f"The fit is no better in accuracy than chance would explain. {advice}"
    if not max_false_pass and (gains.false_passed.change.low or 0) > 0:
        yield f"The fit passes more false {unit} than before. --max-false-pass sets a limit."
    yield (
        f"Its thresholds: min_grounding_score = {fit.min_grounding_score:.4g}, "
        f"min_contradiction_score = {fit.min_contradiction_score:.4g}."
    )
    if gains.agreement:
        yield str(gains.agreement)
