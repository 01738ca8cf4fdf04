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
from fr_hpc.reports.labelling.votes import Agreement, Votes
from fr_hpc.reports.scoring.gold import NO_LABELS, UNCERTAIN, Gold, Labels, is_hallucinated
from fr_hpc.runs.task import files_in
from fr_hpc.tasks.factcheck.rows import ResultRow

SHEET_LABEL = "gold_label"


def checksum(row: ResultRow) -> str:
    """Tells an answer from another model's under the same id, whatever its run is called."""
    answer = orjson.dumps([str(row.id), row.input.get("text")])
    # The letter keeps a spreadsheet from reading it as a number.
    return "c" + hashlib.sha256(answer).hexdigest()[:15]


def uncertain_checksum(row: ResultRow) -> str:
    """It covers the claims too, since a few labels can't show by their number that they fit."""
    claims = orjson.dumps([checksum(row), *(claim.claim for claim in row.claims)])
    return UNCERTAIN + hashlib.sha256(claims).hexdigest()[:15]


@dataclass
class _Entry:
    id: str
    labels: Labels
    answer: str | None = None  # the checksum of the answer that it was matched with


class GivenLabels:
    """The labels in some files, each one person's, or without files the records' own."""

    def __init__(self, paths: Sequence[Path], gold: Gold, *, need_random: bool = False) -> None:
        self._gold, self._names, self._votes = gold, ", ".join(map(str, paths)), Votes()
        files = {file.resolve(): file for file in files_in(map(str, paths)) or paths}
        self._people = {str(file): _entries(file, gold) for file in files.values()}
        self._need_random = need_random
        for person, entries in self._people.items():
            for entry in entries.values():
                self._allowed(entry.labels, person)

    def _allowed(self, labels: Labels, where: str) -> Labels:
        if self._need_random and not labels.is_random:
            raise InputError(
                f"{where} has labels from `frhpc label --uncertain`. Those are the judge's hardest "
                "claims and no random sample, so they would bias every figure. Keep them for "
                f"`frhpc train`: their rows have a `checksum` that begins with {UNCERTAIN!r}. "
                "Here, give --labels a sample from `frhpc label` without --uncertain."
            )
        return labels

    def of(self, results: Finished, row: ResultRow) -> Labels:
        if not self._people:
            return self._allowed(self._gold.of_row(row), results.name)
        answer, within_run = checksum(row), f"{results.run.path.name}/{row.id}"
        given, picked = {}, None if self._need_random else uncertain_checksum(row)
        for person, entries in self._people.items():
            if entry := next(
                filter(None, map(entries.get, (answer, within_run, str(row.id)))), None
            ):
                if entry.answer not in (None, answer):
                    raise InputError(
                        f"{person} labels {entry.id!r}, but the runs have different answers under "
                        f"that id. Put the run's name before each id, as in {within_run!r}."
                    )
                entry.answer, given[person] = answer, entry.labels.on(row)
                if not row.claims and len(entry.labels.claims) == 1:  # it is the whole answer's
                    given[person] = entry.labels._replace(claims=[])
            if picked and (entry := entries.get(picked)):
                entry.answer = answer
                # A sheet ends at the last claim that was picked.
                claims = entry.labels.claims + [None] * (len(row.claims) - len(entry.labels.claims))
                given[f"{person} (uncertain)"] = entry.labels._replace(claims=claims)
        if len(given) > 1 and row.ok:
            return self._votes.majority(answer, row, given)
        return next(iter(given.values()), NO_LABELS)

    def finish(self, note: Callable[[str], None]) -> Agreement | None:
        """Call this when every row has been looked up. It tells `note` what is left out."""
        entries = [entry for entries in self._people.values() for entry in entries.values()]
        if unknown := [entry.id for entry in entries if entry.answer is None]:
            message = (
                f"{len(unknown):,} of the {len(entries):,} labelled ids in {self._names} are "
                f"unknown: no answer here has that id, or it has another text. The first: "
                f"{', '.join(map(repr, unknown[:5]))}."
            )
            if len(unknown) == len(entries):
                raise InputError(f"{message} Are these the labels of another run?")
            note(f"{message} They are left out.")
        return self._votes.agreement()


def _entries(path: Path, gold: Gold) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for record in _records(path, gold.encoding):
        labels = gold.of(record["id"], record)
        if labels.hallucinated is None and labels.is_random and not record.get("unfinished"):
            labels = labels._replace(hallucinated=is_hallucinated(labels.claims))
        if labels.hallucinated is not None or any(labels.claims) or labels.sources:
            key = record.get("checksum") or str(record["id"])
            if entries.setdefault(key, _Entry(str(record["id"]), labels)).labels != labels:
                raise InputError(f"{path} labels {record['id']!r} twice. Give each person a file.")
    if not entries:
        raise InputError(
            f"{path} holds no labels. Each row needs `id`, and `{gold.labels_field}`, "
            f"`{gold.spans_field}` or `{gold.hallucinated_field}`; a sheet needs its "
            f"`{SHEET_LABEL}` column filled."
        )
    return entries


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
