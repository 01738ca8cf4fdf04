"""Files of labels: rows with `id` and the gold fields, or a filled-in sheet of `frhpc label`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import InputError
from fr_hpc.records import read_records
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.scoring.gold import Gold, Labels
from fr_hpc.tasks.factcheck.rows import ResultRow

SHEET_LABEL = "gold_label"


def checksum(row: ResultRow) -> str:
    """Tells an answer from another model's under the same id, whatever its run is called."""
    answer = orjson.dumps([str(row.id), row.input.get("text")])
    # The letter keeps a spreadsheet from reading it as a number.
    return "c" + hashlib.sha256(answer).hexdigest()[:15]


def is_hallucinated(claims: Sequence[str | None]) -> bool | None:
    """What the labels of all its claims say of an answer. None where the skipped ones decide."""
    if any(label not in ("supports", None) for label in claims):
        return True
    return False if claims and all(claims) else None


@dataclass
class _Entry:
    id: str
    labels: Labels
    answer: str | None = None  # the checksum of the answer that it was matched with


class LabelFiles:
    """The labels in some files, to be matched with the rows of one or more runs."""

    def __init__(self, paths: Sequence[Path], gold: Gold) -> None:
        self._names = ", ".join(map(str, paths))
        self._entries: dict[str, _Entry] = {}
        for path in paths:
            for record in _records(path, gold.encoding):
                labels = gold.of(record["id"], record)
                if labels.hallucinated is None and not record.get("unfinished"):
                    labels = labels._replace(hallucinated=is_hallucinated(labels.claims))
                if labels.hallucinated is None and not any(labels.claims):
                    continue
                key = record.get("checksum") or str(record["id"])
                entry = self._entries.setdefault(key, _Entry(str(record["id"]), labels))
                if entry.labels != labels:
                    raise InputError(f"{self._names} label {entry.id!r} twice, and differently.")
        if not self._entries:
            raise InputError(
                f"{self._names} holds no labels. Each row needs `id`, and `{gold.labels_field}` "
                f"or `{gold.hallucinated_field}`; a sheet needs its `{SHEET_LABEL}` column filled."
            )

    def of(self, results: Finished, row: ResultRow) -> Labels | None:
        answer, within_run = checksum(row), f"{results.run.path.name}/{row.id}"
        keys = answer, within_run, str(row.id)
        if (entry := next(filter(None, map(self._entries.get, keys)), None)) is None:
            return None
        if entry.answer not in (None, answer):
            raise InputError(
                f"{self._names} labels {entry.id!r}, but the runs have different answers under "
                f"that id. Put the run's name before each id, as in {within_run!r}."
            )
        entry.answer = answer
        return entry.labels

    def tell_unmatched(self, note: Callable[[str], None]) -> None:
        """Call this when every row has been looked up."""
        unknown = [entry.id for entry in self._entries.values() if entry.answer is None]
        message = (
            f"{len(unknown):,} of the {len(self._entries):,} labelled ids in {self._names} are "
            f"unknown: no answer here has that id, or it has another text. The first: "
            f"{', '.join(map(repr, unknown[:5]))}."
        )
        if len(unknown) == len(self._entries):
            raise InputError(f"{message} Are these the labels of another run?")
        if unknown:
            note(f"{message} They are left out.")


def _records(path: Path, encoding: str | None) -> list[dict[str, Any]]:
    records = list(read_records([path], need_text=False, id_field="id", encoding=encoding))
    if not {SHEET_LABEL, "checksum"} <= records[0].keys():
        return records
    # A sheet has a row for each claim, with the id ANSWER#NUMBER, and may have been sorted.
    answers: dict[str, tuple[str, dict[int, str]]] = {}
    for record in records:
        answer, _, number = str(record["id"]).rpartition("#")
        if not number.isdigit():
            raise InputError(f"{path}: the id {record['id']!r} has lost its claim's number.")
        answers.setdefault(record["checksum"], (answer, {}))[1][int(number)] = record[SHEET_LABEL]
    return [
        {
            "id": answer,
            "checksum": key,
            "gold_labels": [labels.get(number) for number in range(1, max(labels) + 1)],
            "unfinished": not all(labels.values()),
        }
        for key, (answer, labels) in answers.items()
    ]
