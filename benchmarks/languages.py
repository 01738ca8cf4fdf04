"""Judges on the few model-labelled claims in languages.toml, within and across languages.

python -m benchmarks.languages [JUDGE ...]
"""

import argparse
import tomllib
from pathlib import Path

from fr_hpc import FactChecker

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
LABELS = [label for label in ("supports", "contradicts", "unrelated") for _ in range(2)]


def verdicts(checker, claims_in, contexts_in):
    """Each claim's label and polarity."""
    found = []
    for asked, known in zip(CASES[claims_in], CASES[contexts_in], strict=True):
        result = checker.check("", claims=asked["claims"], contexts=[known["context"]])
        found += zip(LABELS, (claim.polarity for claim in result.claims), strict=True)
    return found


def show(name, found):
    right = sum(label == polarity for label, polarity in found)
    passed = sum(label != polarity == "supports" for label, polarity in found)
    print(f"| {name} | {right} of {len(found)} | {passed} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judges", nargs="*", default=["multilingual"])
    for judge in parser.parse_args().judges:
        checker = FactChecker([], judge=judge, precision="int8")
        print(f"\n| {judge} | Right | False claims passed |\n| --- | --- | --- |")
        for language in CASES:
            show(language, verdicts(checker, language, language))
        others = [language for language in CASES if language != "English"]
        crossed = [each for language in others for each in verdicts(checker, language, "English")]
        show("Those claims against English", crossed)


if __name__ == "__main__":
    main()
