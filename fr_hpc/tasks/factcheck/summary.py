"""What a run counts of its rows, and the lines that close it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from fr_hpc.tasks.factcheck.rows import DIAGNOSES, ResultRow

UNSEARCHED = (
    "Its contexts or sources no longer ground a claim, and the other documents were never searched "
    "for it. A new run may ground it."
)
_REMARKS = {
    "abstained": "Answers that decline to answer",
    "without_claims": "Answers with no factual claim, which are in no mean score",
    "empty": "Empty answers, which are errors and have no score",
    "unanswered": "Requests that gave no answer, which are errors and have no score",
    "cut_off": "Answers cut off by a token limit or a filter (`input.cut_off`)",
    "miscited": "Claims that a source which they cite doesn't support",
    "disputed": "Claims on which sources disagree",
    "warned": "Warning: answers in a language that the judge doesn't know (see their `warnings`)",
    "unsearched": "Warning: answers where a new run would search further (see their `warnings`)",
    "with_unknown_sources": "Answers whose `sources` name a document in no store",
}
_VERDICTS = {"grounded": "supports", "contradicted": "contradicts", "ungrounded": "unrelated"}
# The keys in summary.json, by those of a row's counts.
_STORED_AS = _VERDICTS | {key: key for key in (*_REMARKS, *DIAGNOSES, "with_contexts")}


def tally(fields: dict[str, Any], counts: Counter[str], is_cascade: bool) -> None:
    row = ResultRow.from_dict(fields)
    counts.update({_STORED_AS[key]: n for key, n in row.counts.items() if key in _STORED_AS})
    counts.update({"unsearched" if each == UNSEARCHED else "warned" for each in row.warnings})
    if row.input.get("cut_off") is True:
        counts["cut_off"] += 1
    if not row.ok and not row.text.strip():
        counts["unanswered" if row.input.get("request_error") else "empty"] += 1
    if is_cascade:  # each claim counts for the judge that had the last word on it
        counts.update(f"judge {c.evidence[-1].judge}" for c in row.claims if c.evidence)


def describe(counts: Mapping[str, int]) -> list[str]:
    verdicts = ", ".join(f"{counts.get(key, 0):,} {name}" for name, key in _VERDICTS.items())
    # Without contexts, the diagnoses say no more than the verdicts.
    diagnoses = DIAGNOSES if counts.get("with_contexts") else {}
    return [
        f"Claims: {verdicts}.",
        *(f"  {words}: {counts[key]:,}." for key, words in diagnoses.items() if counts.get(key)),
        *(f"{words}: {counts[key]:,}." for key, words in _REMARKS.items() if counts.get(key)),
    ]
