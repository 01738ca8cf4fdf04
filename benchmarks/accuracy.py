"""The embedded checker's accuracy on labelled sets.

    python -m benchmarks.accuracy --data DIR [SET...] [--stores DIR] [--set KEY=VALUE] [--limit N]

Each SET is a folder of DIR that holds answers.jsonl[.gz], whose records carry `gold_labels` or
`gold_hallucinated`, and corpus.jsonl[.gz] unless they carry their own `contexts`.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.labelled import check_all, records_of, store_of
from fr_hpc import FactChecker
from fr_hpc.reports.scoring.accuracy import score
from fr_hpc.runs.job import parse_assignments
from fr_hpc.tasks.factcheck.rows import ResultRow


def report(name, checker, records):
    accuracy = score(map(ResultRow.from_dict, check_all(checker, records)))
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
    if claims:
        found = {
            gold: row[gold] / sum(row.values())
            for gold, row in claims.confusion.items()
            if any(row.values())
        }
        balanced = (found["supports"] + 1 - claims.false_support.value) / 2
        print(f"| {name} | Balanced accuracy of support | {balanced:.3f} | {claims.macro_f1.n} |")
        print(f"| {name} | Contradictions found | {found.get('contradicts', 0):.3f} | |")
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
    parser.add_argument("--set", action="append", default=[], help="a setting of FactChecker")
    parser.add_argument("--limit", type=int, help="records of each set")
    parser.add_argument("--skip", type=int, default=0, help="of those records, from the start")
    arguments = parser.parse_args()
    present = sorted(path.parent.name for path in arguments.data.glob("*/answers.jsonl*"))
    print("| Set | Measure | Figure (95% interval) | Of |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets or present:
            folder = arguments.data / name
            store = store_of(folder, arguments.stores or Path(scratch))
            checker = FactChecker(store, **parse_assignments(arguments.set))
            records = records_of(folder, arguments.part, arguments.limit)
            report(name, checker, records[arguments.skip :])


if __name__ == "__main__":
    main()
