"""How often the 95% intervals of `frhpc compare` hold the truth, on simulated answers."""

import argparse
from collections import Counter

import numpy as np

from fr_hpc.reports.comparing.figures import CORRECTED, Group, compare

# Each model's true hallucination rate, and how often the judge flags its bad and its good answers.
MODELS = {"missed": (0.40, 0.60, 0.05), "harsh": (0.20, 0.95, 0.35), "rare": (0.05, 0.90, 0.05)}


def simulate(random, models, answers, labels):
    """Every model answers the same questions, and a random sample of all answers is labelled."""
    each = answers // len(models)
    is_labelled = (random.permutation(each * len(models)) < labels).reshape(len(models), each)
    groups = {}
    for (name, (rate, caught, false_alarms)), labelled in zip(
        models.items(), is_labelled.tolist(), strict=True
    ):
        bad = random.random(each) < rate
        flagged = random.random(each) < np.where(bad, caught, false_alarms)
        group = groups[name] = Group()
        for number, (is_bad, is_flagged) in enumerate(
            zip(bad.tolist(), flagged.tolist(), strict=True)
        ):
            counts = Counter(["answers", "with_claims", "claims"])
            counts["flagged" if is_flagged else "grounded"] = 1
            group.add(counts, is_bad if labelled[number] else None, "", str(number))
    return compare(groups)


def coverage(trials, models=MODELS, answers=2000, labels=300, seed=0):
    """By figure: the share of intervals that hold the truth, their mean width, the widest."""
    random, found = np.random.default_rng(seed), {}
    for _ in range(trials):
        comparison = simulate(random, models, answers, labels)
        figures = {}
        for name, group in comparison["groups"].items():
            figures[f"{name}, corrected"] = group[CORRECTED], models[name][0]
            figures[f"{name}, raw"] = group["hallucination_rate"], models[name][0]
        for each in comparison["differences"]:
            truth = models[each["a"]][0] - models[each["b"]][0]
            figures[f"{each['a']} - {each['b']}, corrected"] = each[CORRECTED], truth
        for name, (figure, truth) in figures.items():
            holds = figure.low <= truth <= figure.high
            found.setdefault(name, []).append((holds, figure.high - figure.low))
    return {
        name: (*np.mean(trials, axis=0), np.max(trials, axis=0)[1])
        for name, trials in found.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--answers", type=int, default=2000)
    parser.add_argument("--labels", type=int, default=300)
    options = parser.parse_args()
    print("| Figure | Holds the truth | Mean width | Widest |\n| --- | --- | --- | --- |")
    for name, (holds, width, widest) in coverage(**vars(options)).items():
        print(f"| {name} | {holds:.1%} | {width:.3f} | {widest:.3f} |")


if __name__ == "__main__":
    main()
