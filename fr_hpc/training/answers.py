"""The runs' answers with what the teacher says of each claim: labels, or a judge's verdicts."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from fr_hpc.errors import InputError
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import GivenLabels, checksum
from fr_hpc.reports.scoring.gold import Labels
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.results import ClaimResult

LEAST_CLAIMS, LEAST_OF_A_CLASS = 100, 10
_CHECKED = ("text", "sources", "question", "contexts", "earlier_turns")


class LabelledAnswer(msgspec.Struct):
    run: int  # its place among the runs
    record: dict[str, Any]  # the arguments of its check, but for the claims
    claims: list[ClaimResult]  # only those that have a label
    labels: list[str]
    gold_sources: list[str]
    is_whole: bool  # every claim has one
    is_random: bool
    group: str = ""  # answers about one source are kept back, and resampled, together


Teacher = Callable[[Finished, ResultRow], Labels]


def people(given: GivenLabels) -> Teacher:
    def labels_of(results: Finished, row: ResultRow) -> Labels:
        labels = given.of(results, row)
        if any(labels.claims):
            return labels
        # An answer's label tells those of its claims if it is sound, or has only one.
        if labels.hallucinated is False:
            return labels._replace(claims=["supports"] * len(row.claims))
        if labels.hallucinated and len(row.claims) == 1:
            return labels._replace(claims=["unsupported"])
        return labels

    return labels_of


def verdicts_of(judge: str) -> Teacher:
    def labels_of(_: Finished, row: ResultRow) -> Labels:
        def is_its(claim: ClaimResult) -> bool:
            return any(each.judge == judge for each in claim.evidence)

        return Labels([c.polarity.value if is_its(c) else None for c in row.claims], set(), None)

    return labels_of


def labelled_answers(
    runs: Sequence[Finished], teacher: Teacher, most: int, note: Callable[[str], None]
) -> list[LabelledAnswer]:
    """In a random order. An answer that several runs hold is taken from the first."""
    misaligned = 0

    def found() -> Iterator[tuple[bytes, LabelledAnswer]]:
        nonlocal misaligned
        seen = set()
        for number, results in enumerate(runs):
            for row in results.rows():
                labels = teacher(results, row)
                if not (row.claims and any(labels.claims)) or checksum(row) in seen:
                    continue
                if len(labels.claims) != len(row.claims):
                    misaligned += 1
                    continue
                seen.add(checksum(row))
                yield hashlib.sha256(checksum(row).encode()).digest(), _answer(number, row, labels)

    answers = [answer for _, answer in heapq.nsmallest(most, found(), key=lambda each: each[0])]
    if misaligned:
        note(f"Warning: {misaligned:,} records have more or fewer labels than claims.")
    if len(answers) == most:
        note(f"It takes a random {most:,} answers. For more, raise train.most_answers.")
    return answers


def _answer(run: int, row: ResultRow, labels: Labels) -> LabelledAnswer:
    return LabelledAnswer(
        run,
        {key: row.input[key] for key in _CHECKED if key in row.input},
        [claim for claim, label in zip(row.claims, labels.claims, strict=True) if label],
        [label for label in labels.claims if label],
        sorted(labels.sources),
        is_whole=all(labels.claims),
        is_random=labels.is_random,
    )


def require_enough(answers: Sequence[LabelledAnswer], teacher: str | None) -> None:
    counts = Counter(label for answer in answers for label in answer.labels)
    what = f"verdicts of '{teacher}'" if teacher else "labels"
    more = (
        "Let it judge more answers, false ones among them."
        if teacher
        else "Label more with `frhpc label RUN --uncertain`, and give its file as --labels; or "
        "learn from a larger judge with --from. `gold_hallucinated` alone doesn't say which "
        "claim is false, as `gold_labels` and `gold_spans` do."
    )
    if counts.total() < LEAST_CLAIMS:
        raise InputError(
            f"Too few {what}: {counts.total()} claims have one. Training needs at least "
            f"{LEAST_CLAIMS}, and several hundred to help. {more}"
        )
    if (fewer := min(counts["supports"], counts.total() - counts["supports"])) < LEAST_OF_A_CLASS:
        found = ", ".join(f"{count:,} {label}" for label, count in counts.most_common())
        raise InputError(
            f"The {what} are {'nearly all' if fewer else 'only'} of one class ({found}). Training "
            f"needs at least {LEAST_OF_A_CLASS} supported claims and {LEAST_OF_A_CLASS} others. "
            f"{more}"
        )
