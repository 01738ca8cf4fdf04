"""Groups of answers side by side: each figure with its interval, and the differences.

Questions are resampled, each with all its answers in every group. That keeps the claims of an
answer and the samples of a prompt together, and pairs groups wherever they share questions.
"""

import hashlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fr_hpc.errors import UsageError
from fr_hpc.records.names import TURN_OF
from fr_hpc.reports.bootstrap import MAX_GROUPS, Figure, Floats, draws_of, ratio
from fr_hpc.reports.comparing.method import judged_differently, method_record
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import GivenLabels
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.reports.totals import as_label, plain_fields
from fr_hpc.settings import suggest
from fr_hpc.tasks.factcheck.options import SENTENCES, read_options

CORRECTED = "corrected_hallucination_rate"
MAX_COMPARED = 100
MAX_IN_ALL_PAIRS = 12  # with more groups, each is compared with the first alone
FEW_ANSWERS = 30
# What a row adds to its group: these of its counts, then its share of grounded claims, then the
# four kinds of labelled answer, by the judge's verdict and then by the label.
_COUNTED = ("errors", "answers", "with_claims", "claims", "flagged")
_WIDTH = len(_COUNTED) + 1 + 4


@dataclass
class Group:
    """The answers of one group, packed so that millions fit in memory."""

    within: str | None = None  # such as its topic, which the groups that it is set against share
    units: set[str] = field(default_factory=set)  # what its claims are, such as sentences
    _answers: "array[float]" = field(default_factory=lambda: array("d"))
    _keys: "array[int]" = field(default_factory=lambda: array("q"))

    def add(self, counts: Counter[str], hallucinated: bool | None, question: str, id_: str) -> None:
        labelled = [0, 0, 0, 0]
        if hallucinated is not None and counts["answers"]:
            labelled[2 * counts["flagged"] + hallucinated] = 1
        grounded_share = counts["grounded"] / (counts["claims"] or 1)
        self._answers.extend([*(counts[key] for key in _COUNTED), grounded_share, *labelled])
        self._keys.extend((_hashed(f"q{question}") if question else 0, _hashed(f"i{id_}")))

    def answers(self) -> Floats:
        return np.frombuffer(self._answers).reshape(-1, _WIDTH)

    def questions(self) -> NDArray[np.int64]:
        """Each answer's question. Its id stands in for a missing or stock one ("Summarise.")."""
        questions, ids = np.frombuffer(self._keys, np.int64).reshape(-1, 2).T
        _, places, counts = np.unique(questions, return_inverse=True, return_counts=True)
        is_stock = counts[places] > max(5, len(ids) / 10)
        return np.where(is_stock | (questions == 0), ids, questions)


def _hashed(text: str) -> int:
    """The same in every process, unlike hash(), so that the intervals repeat."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def compare_runs(
    runs: Sequence[Finished], by: Sequence[str], label_files: Sequence[Path], gold: Gold
) -> dict[str, Any]:
    """All that `frhpc compare --json` prints."""
    labels = GivenLabels(label_files, gold, need_random=True) if label_files else None
    groups = _read_groups(runs, list(dict.fromkeys(by)), labels)
    comparison = compare(groups)
    comparison["claims_are"] = {name: " and ".join(sorted(g.units)) for name, g in groups.items()}
    warnings = list(judged_differently(runs))
    if few := [n for n, g in comparison["groups"].items() if g["factscore"].n < FEW_ANSWERS]:
        warnings.append(
            f"Under {FEW_ANSWERS} answers have claims in {', '.join(few)}. With so few, intervals "
            "come out too narrow."
        )
    comparison["agreement"] = labels and labels.finish(warnings.append)
    if labels:
        warnings += _too_few_labels(comparison["groups"])
    return comparison | {"warnings": warnings, "method": method_record(runs, by, label_files)}


def _read_groups(
    runs: Sequence[Finished], by: Sequence[str], labels: GivenLabels | None
) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    for results in runs:
        results.require_factcheck()
        is_split = read_options(results.run.job).claims == SENTENCES
        unit = "sentences" if is_split else "atomic facts"
        found: dict[str, Group] = defaultdict(Group)
        fields: set[str] = set()
        last_id, question = None, ""
        for row in results.rows():
            record = row.input
            values = dict(plain_fields(record)) if by else {}
            fields.update(values)
            parts = [results.name] if len(runs) > 1 or not by else []
            parts += [as_label(values.get(name, "(none)")) for name in by]
            group = found[" / ".join(parts)]
            group.within = " / ".join(parts[1:]) if parts[1:] else None
            group.units.add("given claims" if record.get("claims") else unit)
            # Generated samples share their prompt's id, and the turns of a chat share its.
            id_ = record.get("prompt_id", record.get(TURN_OF, row.id))
            if id_ != last_id:  # A long chat's later turns have lost its opening.
                last_id, question = id_, _opening_question(record)
            hallucinated = labels.of(results, row).hallucinated if labels else None
            group.add(row.counts, hallucinated, question, str(id_))
            if len(groups) + len(found) > MAX_COMPARED:
                raise UsageError(
                    f"That makes over {MAX_COMPARED} groups. Name fewer runs, or a field with "
                    "fewer values."
                )
        if not found:
            raise UsageError(f"{results.file} has no rows yet.")
        for name in set(by) - fields:
            raise UsageError(f"No record of {results.name} has '{name}'. {suggest(name, fields)}")
        groups |= sorted(found.items())
    return groups


def _opening_question(record: dict[str, Any]) -> str:
    """A chat's turns tend to fail together, so they count as answers to one question."""
    asked = (
        turn["content"] for turn in record.get("earlier_turns") or () if turn["role"] == "user"
    )
    return str(next(asked, record.get("question") or ""))


class Resampled(NamedTuple):
    values: Floats  # on the answers as they are, then on each resample
    n: int


def compare(groups: dict[str, Group]) -> dict[str, Any]:
    """Each group's figures, and the differences between groups."""
    questions = {name: group.questions() for name, group in groups.items()}
    known = np.unique(np.concatenate(list(questions.values())))
    # Past MAX_GROUPS questions, those that share a bundle are drawn together.
    draws, random = draws_of(min(len(known), MAX_GROUPS)), np.random.default_rng(0)
    measures = {}
    for name, group in groups.items():
        bundles = np.zeros((draws.shape[1], _WIDTH))
        np.add.at(bundles, known.searchsorted(questions[name]) % MAX_GROUPS, group.answers())
        measures[name] = dict(_measures(draws @ bundles, random))

    def figure(key: str, values: Floats, n: int, trials: int, least: int = 0) -> Figure:
        return Figure.of(values, n, None if key == "claims_per_answer" else trials, least)

    # The samples of one question are not independent trials.
    asked = {name: len(np.unique(each)) for name, each in questions.items()}
    differences = []
    for a, b in _pairs(groups):
        shared, trials = len(np.intersect1d(questions[a], questions[b])), min(asked[a], asked[b])
        figures = {
            key: figure(key, x.values - y.values, x.n + y.n, min(trials, x.n, y.n), least=-1)
            for key, x in measures[a].items()
            if (y := measures[b].get(key))
        }
        differences.append(
            {"a": a, "b": b, "paired": shared > 0, "shared_questions": shared, **figures}
        )
    figures_of = {
        name: {key: figure(key, *each, min(each.n, asked[name])) for key, each in found.items()}
        for name, found in measures.items()
    }
    return {"groups": figures_of, "differences": differences}


def _pairs(groups: dict[str, Group]) -> Iterator[tuple[str, str]]:
    """Like with like, as two runs within one topic. Where no two groups are alike, all of them."""
    alike = defaultdict(list)
    for name, group in groups.items():
        alike[group.within].append(name)
    for names in alike.values() if len(alike) < len(groups) else [list(groups)]:
        most = None if len(names) <= MAX_IN_ALL_PAIRS else len(names) - 1
        yield from islice(combinations(names, 2), most)


def _measures(totals: Floats, random: np.random.Generator) -> Iterator[tuple[str, Resampled]]:
    errors, checked, with_claims, claims, flagged, grounded_share = totals[:, :6].T

    def mean(part: Floats, whole: Floats) -> Resampled:
        return Resampled(ratio(part, whole), int(whole[0]))

    yield "factscore", mean(grounded_share, with_claims)
    yield "hallucination_rate", (raw := mean(flagged, checked))
    if (labelled := totals[:, 6:].reshape(-1, 2, 2))[0].any():
        yield CORRECTED, Resampled(_corrected(raw.values, labelled, random), int(labelled[0].sum()))
    yield "claims_per_answer", mean(claims, with_claims)
    yield "abstention_rate", mean(checked - with_claims, checked)
    yield "error_rate", mean(errors, errors + checked)


def _corrected(flagged: Floats, labelled: Floats, random: np.random.Generator) -> Floats:
    """Prediction-powered inference, with the judge weighted as well as it predicts the labels.

    For a yes-or-no judge that is the labelled rate among flagged answers and among passed ones,
    weighted by how many of each there are in all. `labelled` counts by verdict, then by label.
    """
    # A kind of mistake that no label happens to show could still be common, and resampling alone
    # would never draw it. Half an answer of each kind (Jeffreys' prior) widens the interval to fit.
    unseen = random.gamma(0.5, size=labelled.shape)
    unseen[0] = 0
    counts = labelled + unseen
    rates = ratio(counts[:, :, 1], counts.sum(2))
    passed_rate, flagged_rate = np.where(np.isnan(rates), [0, 1], rates).T  # no label: as judged
    corrected: Floats = (1 - flagged) * passed_rate + flagged * flagged_rate
    return corrected


def _too_few_labels(groups: dict[str, dict[str, Figure]]) -> Iterator[str]:
    for name, figures in groups.items():
        if CORRECTED not in figures:
            yield f"No checked answer of {name} has a label, so its rate is not corrected."
        elif (count := figures[CORRECTED].n) < FEW_ANSWERS:
            yield f"Only {count} answers of {name} have labels. Label {FEW_ANSWERS} or more."
