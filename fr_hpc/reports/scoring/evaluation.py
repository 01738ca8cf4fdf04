"""Score a finished run, and put its figures into words and tables."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec
from msgspec.structs import asdict

from fr_hpc.errors import InputError
from fr_hpc.reports.bootstrap import RESAMPLES, Figure
from fr_hpc.reports.finished import Finished, open_finished
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.labelling.votes import Agreement
from fr_hpc.reports.scoring.accuracy import Accuracy, Scorer, Threshold
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.reports.tables import text_table
from fr_hpc.runs.control.timings import Hours
from fr_hpc.runs.state.directory import is_sweep


class Evaluation(NamedTuple):
    runs: dict[str, Accuracy]
    gpu_hours: dict[str, Hours | None]
    agreement: Agreement | None
    is_one_run: bool

    def to_json(self) -> Any:
        listed = [
            msgspec.to_builtins(
                {
                    "run": name,
                    **asdict(found),
                    "gpu_hours": self.gpu_hours[name],
                    "agreement": self.agreement,
                }
            )
            for name, found in self.runs.items()
        ]
        return listed[0] if self.is_one_run else listed

    def ranking(self) -> str:
        """The runs side by side, with the most accurate first, and of equals the cheapest."""
        lines = []
        for name, found in self.runs.items():
            figures = [part and part.balanced_accuracy for part in (found.answers, found.claims)]
            hours = self.gpu_hours[name]
            costs = [f"{h:.3g}" for h in (hours.allocated, hours.startup)] if hours else [None] * 2
            order = [-(figure.value or 0) if figure else 0 for figure in figures]
            order.append(hours.allocated if hours else 0)
            lines.append((order, [name, *figures, found.scored, *costs]))
        header = ["Run", "On answers", "On claims", "Scored", "GPU-hours", "Of them, start-up"]
        rows = [row for _, row in sorted(lines, key=lambda line: line[0])]
        return (
            "Ranking by balanced accuracy, with 95% intervals. Flagging everything gets 0.5.\n\n"
            + text_table(header, rows)
        )


def evaluate_runs(
    paths: Sequence[Path], label_files: Sequence[Path], gold: Gold, note: Callable[[str], None]
) -> Evaluation:
    runs, scored = open_finished(paths, note), {}
    labels = GivenLabels(label_files, gold, need_random=True)
    for results in runs:
        results.require_factcheck()
        scorer = Scorer(results.check_settings())
        for row in results.rows():
            scorer.add(row, labels.of(results, row))
        scored[results.name] = accuracy = scorer.finish()
        if not (label_files or accuracy.scored or accuracy.errors == accuracy.records):
            _refuse(results, accuracy, gold)
    agreement = labels.finish(lambda warning: note(f"Warning: {warning}"))
    hours = {each.name: t.gpu_hours if (t := each.timings()) else None for each in runs}
    return Evaluation(scored, hours, agreement, len(paths) == 1 and not is_sweep(paths[0]))


def _refuse(results: Finished, accuracy: Accuracy, gold: Gold) -> NoReturn:
    if accuracy.misaligned:
        raise InputError(
            f"In {results.name}, no record has one label in '{gold.labels_field}' for each claim. "
            "Give each record its `claims`, with the labels in the same order."
        )
    fields = ", ".join(next(results.rows()).input)
    raise InputError(
        f"No record of {results.name} has labels in {', '.join(gold.fields)}. The first has the "
        f"fields {fields}. Name yours with --labels-field, --sources-field, "
        "--hallucinated-field or --spans-field, or a file of them with --labels."
    )


def measures(accuracy: Accuracy) -> Iterator[tuple[str, Figure, str]]:
    """Each measure that the labels give: its name, its figure, and what its denominator counts."""
    if claims := accuracy.claims:
        name = "Macro-F1, supported or not" if "unsupported" in claims.confusion else "Macro-F1"
        yield name, claims.macro_f1, "labelled claims"
        yield "Balanced accuracy of claims", claims.balanced_accuracy, "labelled claims"
        others = "claims not labelled"
        yield "False contradictions", claims.false_contradictions, f"{others} contradicted"
        yield "False support", claims.false_support, f"{others} supported"
    if calibration := accuracy.calibration:
        yield "Calibration error", calibration.expected_error, "labelled claims"
        yield "Brier score", calibration.brier, "labelled claims"
    if sources := accuracy.sources:
        yield "Recall of gold sources", sources.recall, "gold sources"
        yield "Gold sources cited", sources.cited, "gold sources"
    if answers := accuracy.answers:
        yield "Balanced accuracy", answers.balanced_accuracy, "labelled answers"
        yield "F1 of flagged answers", answers.f1, "labelled answers"
        yield "AUROC of the score", answers.auroc, "labelled answers"


def describe(name: str, accuracy: Accuracy) -> Iterator[str]:
    """The paragraphs and tables that `frhpc eval` prints."""
    yield (
        f"{name}: {accuracy.scored:,} of {accuracy.records:,} records scored. Counted apart: "
        f"{accuracy.errors:,} error rows, {accuracy.unlabelled:,} records without usable labels."
    )
    if count := accuracy.misaligned:
        yield f"{count:,} records have more or fewer labels than claims, which are not scored."
    if not accuracy.scored:
        return
    rows = [(title, figure, f"{figure.n:,} {of}") for title, figure, of in measures(accuracy)]
    yield text_table(["Measure", "Value (95% interval)", "Out of"], rows)
    for unit, figures in (("Claims", accuracy.claims), ("Answers", accuracy.answers)):
        if figures:
            counts = [(label, *row.values()) for label, row in figures.confusion.items()]
            verdicts = [f"called {verdict}" for verdict in next(iter(figures.confusion.values()))]
            yield text_table([f"{unit} labelled", *verdicts], counts)
    if accuracy.calibration:
        bins = [
            (f"{b.low:.1f} to {b.high:.1f}", b.supported.n, b.mean_probability, b.supported)
            for b in accuracy.calibration.bins
        ]
        yield text_table(["Probability of support", "Claims", "Mean", "Labelled supported"], bins)
    for _, tried in groupby(accuracy.thresholds, key=lambda threshold: threshold.setting):
        lines = [_threshold_line(threshold) for threshold in tried]
        yield text_table(list(lines[0]), [list(line.values()) for line in lines])
    yield f"Intervals come from {RESAMPLES:,} resamples of the records."
    if accuracy.thresholds:
        yield (
            "* marks the run's own threshold. To write the verdicts at another, with no model:\n"
            "  frhpc gather RUN --set factcheck.min_grounding_score=0.8"
        )


def _threshold_line(threshold: Threshold) -> dict[str, Any]:
    line: dict[str, Any] = {threshold.setting: f"{threshold.value:g}{' *' * threshold.is_current}"}
    if claims := threshold.claims:
        line["Macro-F1"] = claims.macro_f1
        line["False contradictions"] = claims.false_contradictions.value
        line["False support"] = claims.false_support.value
    if answers := threshold.answers:
        line["Balanced accuracy"] = answers.balanced_accuracy
        line["F1"] = answers.f1.value
    return line
