"""What a run counts of its rows, and the lines that close it."""

from collections import Counter
from collections.abc import Mapping

from fr_hpc.runs.task import Row

_REMARKS = {
    "without_claims": "Answers with no factual claim, which score 1.0",
    "empty": "Empty answers, which are errors and have no score",
    "unanswered": "Requests that gave no answer, which are errors and have no score",
    "cut_off": "Answers cut off at their token limit (`input.cut_off`)",
    "miscited": "Claims that a source which they cite doesn't support",
    "disputed": "Claims on which sources disagree",
    "warned": "Warning: answers in a language that the judge doesn't know (see their `warnings`)",
    "with_unknown_sources": "Answers whose `sources` name a document in no store",
}


def tally(row: Row, counts: Counter[str], is_cascade: bool) -> None:
    if row["input"].get("cut_off") is True:
        counts["cut_off"] += 1
    if row["status"] != "ok":
        if not row["input"]["text"].strip():
            counts["unanswered" if row["input"].get("request_error") else "empty"] += 1
        return
    for claim in row["claims"]:
        counts[claim["polarity"]] += 1
        counts.update(flag for flag in ("miscited", "disputed") if claim.get(flag))
    if row.get("warnings"):
        counts["warned"] += 1
    if is_cascade:  # each claim counts for the judge that had the last word on it
        counts.update(f"judge {c['evidence'][-1]['judge']}" for c in row["claims"] if c["evidence"])
    if not row["claims"]:
        counts["without_claims"] += 1
    if row.get("unknown_sources"):
        counts["with_unknown_sources"] += 1


def describe(counts: Mapping[str, int]) -> list[str]:
    grounded, contradicted, ungrounded = (
        counts.get(polarity, 0) for polarity in ("supports", "contradicts", "unrelated")
    )
    return [
        f"Claims: {grounded:,} grounded, {contradicted:,} contradicted, {ungrounded:,} ungrounded.",
        *(f"{words}: {counts[key]:,}." for key, words in _REMARKS.items() if counts.get(key)),
    ]
