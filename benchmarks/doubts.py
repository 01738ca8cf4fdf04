"""What each rule of doubt gains: the claims that it alone keeps from passing, false and true.

    python -m benchmarks.doubts RUN...

Each RUN is a finished run on labelled records: `gold_labels`, `gold_spans`, or `right` as in
benchmarks/chats. No model is called, since evidence keeps the rules that fired. So the longer look
that a doubt gives rise to stays, and only its last word is taken back.
"""

import argparse
from collections import Counter
from dataclasses import replace

from fr_hpc.reports.finished import open_finished
from fr_hpc.validation.judges.doubts import DOUBTED
from fr_hpc.validation.roles import Claim
from fr_hpc.validation.settings import CheckSettings
from fr_hpc.validation.verdicts import decide

GRADED = {"missing words", "other language"}  # They lower support by no fixed factor.


def is_true(record, number, claim) -> bool | None:
    if labels := record.get("gold_labels"):
        return labels[number] and labels[number] == "supports"
    if "gold_spans" in record and claim.span:
        start, end = claim.span
        return not any(s["start"] < end and start < s["end"] for s in record["gold_spans"])
    return record["right"] == "grounded" if "right" in record else None


def passes_without(name, claim) -> bool:
    evidence = [
        replace(item, supports=item.supports / DOUBTED) if item.doubts == [name] else item
        for item in claim.evidence
    ]
    return decide(Claim(claim.claim, None), "", evidence, CheckSettings()).grounded


def gains(rows) -> Counter:
    """By a rule's name and the claim's truth."""
    counts = Counter()
    for row in rows:
        for number, claim in enumerate(row.claims):
            for name in {name for item in claim.evidence for name in item.doubts} - GRADED:
                if not claim.grounded and passes_without(name, claim):
                    counts[name, is_true(row.input, number, claim)] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    runs = open_finished(parser.parse_args().runs, print)
    counts = gains(row for run in runs for row in run.rows())
    print("| Rule | False claims stopped | True claims stopped |\n| --- | --- | --- |")
    for name in sorted({name for name, _ in counts}):
        print(f"| {name} | {counts[name, False]} | {counts[name, True]} |")


if __name__ == "__main__":
    main()
