"""What `frhpc calibrate` gains with some labels, on the other records of a labelled run."""

import argparse
import random
from pathlib import Path

import numpy as np
import orjson

from fr_hpc.reports.fit.gains import examples_in
from fr_hpc.reports.fit.regression import fit_to, using
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.settings import CheckSettings

SETTINGS = CheckSettings()
RATE = 0.05


def figures(examples, settings):
    """Accuracy, and the share of false examples that pass."""
    verdicts = [(each, each.verdict(settings)) for each in examples]
    passed = [verdict == "supports" for each, verdict in verdicts if each.label != "supports"]
    return np.mean([each.is_right(verdict) for each, verdict in verdicts]), np.mean(passed)


def trial(examples, labels, seed):
    """Whole answers are labelled until there are enough labels. The others are the test."""
    answers = sorted({each.answer for each in examples})
    random.Random(seed).shuffle(answers)
    place = {answer: at for at, answer in enumerate(answers)}
    border = sorted(place[each.answer] for each in examples)[labels]
    seen = [each for each in examples if place[each.answer] < border]
    others = [each for each in examples if place[each.answer] >= border]
    fits = [fit_to(seen, {"judge": ""}, SETTINGS, rate) for rate in (None, RATE)]
    return [figures(others, s) for s in (SETTINGS, *(using(fit, SETTINGS) for fit in fits))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="results.jsonl, with gold fields")
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    print(
        "| Rows | Tested on | Accuracy before | After | Gain (least) "
        f"| False passed before | After | With a limit of {RATE:.0%} |"
    )
    for path in options.results:
        rows = map(ResultRow.from_dict, map(orjson.loads, path.read_bytes().splitlines()))
        unit, examples = examples_in(((row, Gold().of(row.id, row.input)) for row in rows), print)
        found = np.array([trial(examples, options.labels, seed) for seed in range(options.trials)])
        (before, passed), (after, passed_after), (_, passed_aiming) = found.mean(0)
        gains = 100 * (found[:, 1, 0] - found[:, 0, 0])
        print(
            f"| {path.name} | {len(examples) - options.labels} {unit} | {before:.1%} | {after:.1%} "
            f"| {gains.mean():+.1f} ({gains.min():+.1f}) | {passed:.1%} | {passed_after:.1%} "
            f"| {passed_aiming:.1%} |"
        )


if __name__ == "__main__":
    main()
