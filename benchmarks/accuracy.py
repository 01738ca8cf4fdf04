"""The embedded checker's accuracy on labelled sets.

    python -m benchmarks.accuracy --data DIR [SET...] [--stores DIR] [--preset fast] [--limit N]

Each SET is a folder of DIR that holds corpus.jsonl[.gz] and answers.jsonl, whose records carry
`gold_labels` or `gold_hallucinated`.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.labelled import check_all, records_of, store_of
from fr_hpc import FactChecker
from fr_hpc.reports.accuracy import score


def report(name, checker, records):
    accuracy = score(check_all(checker, records))
    figures = {}
    if claims := accuracy.claims:
        figures["Three-way macro-F1"] = claims.macro_f1
        figures["False contradictions"] = claims.false_contradictions
        figures["False support"] = claims.false_support
        figures["Calibration error"] = accuracy.calibration.expected_error
    if answers := accuracy.answers:
        figures["Balanced accuracy"] = answers.balanced_accuracy
        figures["AUROC"] = answers.auroc
    for measure, figure in figures.items():
        print(f"| {name} | {measure} | {figure} | {figure.n} |")
    checked, pairs = checker.counts["claims"], checker.counts["pairs"]
    print(f"| {name} | Pairs a claim | {pairs / checked:.2f} | {checked} |")
    print(f"| {name} | Error rows | {accuracy.errors} | {accuracy.records} |")
    print(f"| {name} | Gold, then verdict | {(claims or answers).confusion} | |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="all of them, unless named")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--stores", type=Path, help="where to keep the sets' stores for next time")
    parser.add_argument("--part", choices=["held-out", "deciding"], default="held-out")
    parser.add_argument("--preset", choices=["default", "fast"], default="default")
    parser.add_argument("--nli-model", help="in place of the preset's")
    parser.add_argument("--limit", type=int, help="records of each set")
    arguments = parser.parse_args()
    present = sorted(path.parent.name for path in arguments.data.glob("*/answers.jsonl"))
    print("| Set | Measure | Figure (95% interval) | Of |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets or present:
            folder = arguments.data / name
            store = store_of(folder, arguments.stores or Path(scratch))
            checker = FactChecker(store, preset=arguments.preset, nli_model=arguments.nli_model)
            report(name, checker, records_of(folder, arguments.part, arguments.limit))


if __name__ == "__main__":
    main()
