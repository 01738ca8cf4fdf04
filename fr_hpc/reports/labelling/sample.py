"""A random sample of answers to label, the labels given so far, and a sheet for elsewhere."""

import hashlib
import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from fr_hpc.errors import UsageError
from fr_hpc.files import publish, publishing
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.labelling.labels import SHEET_LABEL, checksum
from fr_hpc.reports.scoring.gold import is_hallucinated
from fr_hpc.reports.tables import write_csv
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


def draw(runs: Sequence[Finished], size: int, seed: int) -> list[Drawn]:
    """The answers come in a random order, so any first part is a random sample too."""

    def tickets(results: Finished) -> Iterator[tuple[bytes, int]]:
        results.require_factcheck()
        for offset, row in results.rows_with_offsets():
            if row.ok:
                yield hashlib.sha256(f"{seed} {checksum(row)}".encode()).digest(), offset

    # Runs that hold the same answer, as a sweep of judges does, give it the same ticket.
    places: dict[bytes, tuple[Finished, int]] = {}
    for results in reversed(runs):
        places |= {ticket: (results, at) for ticket, at in heapq.nsmallest(size, tickets(results))}
    sample = []
    for ticket in sorted(places)[:size]:
        results, offset = places[ticket]
        (row,) = results.rows_at([offset])
        id_ = f"{results.name}/{row.id}" if len(runs) > 1 else str(row.id)
        items = [_item(claim) for claim in row.claims] or [ClaimToLabel(WHOLE_ANSWER, [])]
        sample.append(Drawn(id_, checksum(row), row.input.get("question", ""), row.text, items))
    if not sample:
        raise UsageError("Every record of this run failed, so there is no answer to label.")
    return sample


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

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            saved = msgspec.json.Decoder(_Saved).decode_lines(path.read_bytes())
        except FileNotFoundError:
            saved = []
        except msgspec.DecodeError as error:
            raise UsageError(
                f"{path} is not as `frhpc label` wrote it ({error}). Give --out another file."
            ) from None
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
            None if unfinished else hallucinated,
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
            item.claim,
            "\n\n".join(f"[{source}] {passage}" for source, passage in item.passages),
            answer.question,
            answer.text,
            f"{place}#{number}",
            answer.checksum,
        ]
        for place, answer in enumerate(sample, 1)
        for number, item in enumerate(answer.items, 1)
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with publishing(out) as file:
        write_csv(columns, rows, file)
