"""Fit the weights in fr_hpc/validation/calibration.py on the deciding part of labelled sets.

python -m benchmarks.calibration --data DIR [--stores DIR] [--preset fast] [--limit N]
"""

import argparse
import tempfile
from pathlib import Path

from sklearn.linear_model import LogisticRegression

from benchmarks.labelled import check_all, records_of, store_of
from fr_hpc import FactChecker
from fr_hpc.validation import Pair, Probabilities
from fr_hpc.validation.judges.calibration import signs
from fr_hpc.validation.settings import NLI_MODELS

# Labelled contradictions are few, and partly hidden among claims that are labelled otherwise.
CONTRADICTION_WEIGHT = 2
LEAST_CONTRADICTION_LOG_ODDS = -2


def labels_of(row):
    """A claim whose sentence overlaps a marked span is "hallucinated", in one way or the other."""
    if (spans := row["input"].get("gold_spans")) is None:
        return row["input"]["gold_labels"]
    return [
        "hallucinated" if any(s["start"] < end and s["end"] > start for s in spans) else "supports"
        for start, end in (claim["span"] for claim in row["claims"])
    ]


def examples(rows):
    """The signs of each passage, with its claim's label. A claim's passages share one vote."""
    for row in rows:
        for claim, label in zip(row["claims"], labels_of(row), strict=True):
            for item in claim["evidence"] if label else []:
                raw = Probabilities(item["supports"], item["contradicts"], item["unrelated"])
                both = signs(Pair(item["passage"], claim["claim"]), raw)
                yield both, label, 1 / len(claim["evidence"]), "gold_labels" in row["input"]


def fit(cases):
    values, truths, votes = zip(*cases, strict=True)
    curve = LogisticRegression(C=100, fit_intercept=False).fit(values, truths, votes)
    return type(values[0])(*curve.coef_[0].round(2).tolist())


def report(rows):
    support, contradiction = [], []
    for (for_support, against), label, vote, is_three_way in examples(rows):
        is_contradicted = label == "contradicts"
        if not is_contradicted or against.contradiction < 0:
            support.append((for_support, label == "supports", vote))
        if is_three_way and against.contradiction > LEAST_CONTRADICTION_LOG_ODDS:
            weight = CONTRADICTION_WEIGHT if is_contradicted else 1
            contradiction.append((against, is_contradicted, vote * weight))
    print(fit(support), fit(contradiction), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--stores", type=Path, help="where to keep the sets' stores for next time")
    parser.add_argument("--preset", choices=list(NLI_MODELS), default="default")
    parser.add_argument("--limit", type=int, help="records of each set")
    arguments = parser.parse_args()
    rows, model = [], NLI_MODELS[arguments.preset]
    with tempfile.TemporaryDirectory() as scratch:
        for answers in sorted(arguments.data.glob("*/answers.jsonl")):
            store = store_of(answers.parent, arguments.stores or Path(scratch))
            checker = FactChecker(store, nli_model=model, calibrate=False, stay_within_sources=True)
            rows += check_all(checker, records_of(answers.parent, "deciding", arguments.limit))
    report([row for row in rows if row["status"] == "ok"])


if __name__ == "__main__":
    main()
