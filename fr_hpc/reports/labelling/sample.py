"""A random sample of answers to label, the labels given so far, and a sheet for elsewhere."""

import hashlib
import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from fr_hpc.errors import UsageError
from fr_hpc.files import publish, publishing
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import SHEET_LABEL, checksum
from fr_hpc.reports.scoring.gold import UNCERTAIN, is_hallucinated
from fr_hpc.reports.tables import write_csv
from fr_hpc.tasks.factcheck.rows import ResultRow
from fr_hpc.validation.results import ClaimResult

PASSAGES_SHOWN = 4
WHOLE_ANSWER = "(None found. Label the whole answer: supported if it says nothing unfounded.)"


class ClaimToLabel(NamedTuple):
    """A claim as a labeller sees it, with nothing that tells the verdict."""

    claim: str
    passages: list[tuple[str, str]]  # each with its source


class Drawn(NamedTuple):
    id: str
    checksum: str
    question: str
    text: str
    items: list[ClaimToLabel]
    asked: Sequence[int]  # the positions of those that are to be labelled


def draw(runs: Sequence[Finished], size: int, seed: int) -> list[Drawn]:
    """The answers come in a random order, so any first part is a random sample too."""
    places: dict[bytes, tuple[Finished, int]] = {}
    for results in reversed(runs):
        places |= {ticket: (results, at) for ticket, at in first_tickets(results, size, seed)}
    sample = []
    for ticket in sorted(places)[:size]:
        results, offset = places[ticket]
        (row,) = results.rows_at([offset])
        sample.append(drawn(runs, results, row))
    if not sample:
        raise UsageError("Every record of this run failed, so there is no answer to label.")
    return sample


def first_tickets(results: Finished, size: int, seed: int) -> list[tuple[bytes, int]]:
    """Each with its row's offset. An answer gets the same ticket in every run that holds it."""
    results.require_factcheck()
    tickets = (
        (hashlib.sha256(f"{seed} {checksum(row)}".encode()).digest(), offset)
        for offset, row in results.rows_with_offsets()
        if row.ok
    )
    return heapq.nsmallest(size, tickets)


def drawn(runs: Sequence[Finished], results: Finished, row: ResultRow) -> Drawn:
    id_ = f"{results.name}/{row.id}" if len(runs) > 1 else str(row.id)
    items = [_item(claim) for claim in row.claims] or [ClaimToLabel(WHOLE_ANSWER, [])]
    question = row.input.get("question", "")
    return Drawn(id_, checksum(row), question, row.text, items, range(len(items)))


def _item(claim: ClaimResult) -> ClaimToLabel:
    """The passages that the search liked best, and always the one that bears on it most."""
    evidence = sorted(claim.evidence, key=lambda item: -item.similarity)
    deciding = min(evidence, key=lambda item: item.unrelated, default=None)
    shown = [item for at, item in enumerate(evidence) if at < PASSAGES_SHOWN or item is deciding]
    return ClaimToLabel(claim.claim, list(dict.fromkeys((e.source_id, e.passage) for e in shown)))


class _Saved(msgspec.Struct):
    id: str
    checksum: str
    gold_labels: list[str | None]
    gold_hallucinated: bool | None = None
    unfinished: bool = False


class LabelsSoFar:
    """A labels file that is written whole after every label, so that a stop loses none."""

    def __init__(self, path: Path, *, is_uncertain: bool) -> None:
        self.path, self._is_uncertain = path, is_uncertain
        try:
            saved = msgspec.json.Decoder(_Saved).decode_lines(path.read_bytes())
        except FileNotFoundError:
            saved = []
        except msgspec.DecodeError as error:
            raise UsageError(
                f"{path} is not as `frhpc label` wrote it ({error}). Give --out another file."
            ) from None
        if any(each.checksum.startswith(UNCERTAIN) != is_uncertain for each in saved):
            kind = "of a random sample" if is_uncertain else "from --uncertain"
            raise UsageError(
                f"{path} holds labels {kind}, and the kinds must not mix. Give --out another file."
            )
        self._saved = {each.checksum: each for each in saved}

    def label_of(self, answer: Drawn, at: int) -> str | None:
        saved = self._saved.get(answer.checksum)
        return saved.gold_labels[at] if saved and at < len(saved.gold_labels) else None

    def save(self, answer: Drawn, at: int, label: str) -> None:
        labels = [self.label_of(answer, place) for place in range(len(answer.items))]
        labels[at] = label
        # Until its last claim, only a false one could decide an answer, which would bias the rate.
        unfinished = None in labels
        hallucinated = is_hallucinated([None if each == "skip" else each for each in labels])
        self._saved[answer.checksum] = _Saved(
            self._unique_id(answer),
            answer.checksum,
            labels,
            None if unfinished or self._is_uncertain else hallucinated,
            unfinished,
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        publish(self.path, msgspec.json.Encoder().encode_lines(list(self._saved.values())))

    def _unique_id(self, answer: Drawn) -> str:
        """One file may collect the labels of several runs that use the same ids."""
        taken = {each.id for key, each in self._saved.items() if key != answer.checksum}
        return f"{answer.id}@{answer.checksum}" if answer.id in taken else answer.id


def write_sheet(sample: Sequence[Drawn], out: Path) -> None:
    """One row a claim, with an empty column for its label. The real ids may name the model."""
    if out.suffix.lower() != ".csv":
        raise UsageError(f"--sheet {out} must end in .csv.")
    if out.exists():
        raise UsageError(f"{out} exists, and may hold your labels. Name a new file.")
    columns = [SHEET_LABEL, "claim", "evidence", "question", "answer", "id", "checksum"]
    rows = (
        [
            "",
            answer.items[at].claim,
            "\n\n".join(f"[{source}] {passage}" for source, passage in answer.items[at].passages),
            answer.question,
            answer.text,
            f"{UNCERTAIN * answer.checksum.startswith(UNCERTAIN)}{place}#{at + 1}",
            answer.checksum,
        ]
        for place, answer in enumerate(sample, 1)
        for at in answer.asked
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with publishing(out) as file:
        write_csv(columns, rows, file)
