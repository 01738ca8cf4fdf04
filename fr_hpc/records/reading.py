"""Stream records or documents out of any number of files, with each id there once."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.columns import Columns
from fr_hpc.records.corpus_rows import DocumentForm
from fr_hpc.records.forms import Form, PromptForm, TaskForm
from fr_hpc.records.json_rows import json_rows, jsonl_rows, looks_like_json, spans_lines
from fr_hpc.records.layouts import Layout, layout_of
from fr_hpc.records.logs import Log
from fr_hpc.records.names import (
    DOCUMENT_COLUMNS,
    PROMPT_COLUMNS,
    RECORD_COLUMNS,
    WHOLE_ROW,
    Wanted,
    how_to_leave_out,
)
from fr_hpc.records.pages import read_page
from fr_hpc.records.rows import BadRow, JsonObject, Note, RowBatches, in_batches
from fr_hpc.records.seen import SeenIds
from fr_hpc.records.sources import TABLE_SUFFIXES, Source, find_files
from fr_hpc.records.streams import unpacked, utf8_pieces
from fr_hpc.records.table_rows import table_rows
from fr_hpc.records.turns import EarlierTurn, TurnsForm

_NAMED_IN_A_NOTE = 20


def log_note(message: str) -> None:
    """For Python callers, who see a warning even if they haven't set up logging."""
    is_warning = message.startswith("Warning:")
    logging.getLogger(__name__).log(logging.WARNING if is_warning else logging.INFO, message)


def read_records(
    sources: Sequence[str | Path], *, need_text: bool = True, note: Note = log_note, **told: Any
) -> Iterator[JsonObject]:
    """The records in files, folders or globs, in normal form. docs/inputs.md has the rules.

    `told` holds fields of `Wanted`. `need_text=False` takes any object, for a user's task. `note`
    is told what was chosen or left out. A bad row raises InputError with its file and line, after
    the rows before it.
    """
    wanted = Wanted(RECORD_COLUMNS, need_text=need_text, **told)
    reader = _Reader(sources, wanted, TurnsForm if need_text else TaskForm, note)
    return chain.from_iterable(part.rows for part in reader.unique_parts("records"))


def read_prompts(
    sources: Sequence[str | Path], *, note: Note = log_note, **told: Any
) -> Iterator[JsonObject]:
    """Records with a `question` and no answer yet. One from a chat log has its `turns` too."""
    wanted = Wanted(PROMPT_COLUMNS, need_text=False, **told)
    prompt_field = wanted.question_field or wanted.text_field
    wanted = wanted._replace(question_field=prompt_field, text_field=None)
    reader = _Reader(sources, wanted, PromptForm, note)
    return chain.from_iterable(part.rows for part in reader.unique_parts("prompts"))


def read_documents(
    sources: Sequence[str | Path], *, note: Note = log_note, **told: Any
) -> Iterator[JsonObject]:
    """Documents as `{"id", "text", "title"?, "metadata"?}`. Those with no text go to `note`."""
    wanted = Wanted(DOCUMENT_COLUMNS, need_text=False, **told)
    if wanted.text_field == WHOLE_ROW:
        wanted = wanted._replace(usual=DOCUMENT_COLUMNS | {"text": ()}, text_field=None)
    reader = _Reader(sources, wanted, DocumentForm, note)
    without = 0
    for part in reader.unique_parts("documents"):
        for index, document in enumerate(part.rows):
            if document["text"].strip():
                yield document
            elif (without := without + 1) <= _NAMED_IN_A_NOTE or not part.unit:
                note(f"{part.place(index)}: the document {document['id']!r} gave no text.")
    if without > _NAMED_IN_A_NOTE:
        note(f"In all, {without:,} documents gave no text and are left out.")
    if without == reader.count:
        raise InputError(f"No document in {', '.join(map(str, sources))} has any text.")


class _Batch(NamedTuple):
    """Rows of one file, in normal form."""

    path: Path
    unit: str  # "line" or "row"; empty where the file is one document
    numbers: Sequence[int]
    rows: list[JsonObject]

    def place(self, index: int) -> str:
        index -= sum(isinstance(row, EarlierTurn) for row in self.rows[:index])
        return f"{self.path}, {self.unit} {self.numbers[index]}" if self.unit else str(self.path)

    def ids(self) -> list[str]:
        """As text, since 7 and "7" would be one id in a table or a file name."""
        return list(map(str, map(itemgetter("id"), self.rows)))


@dataclass
class _Reader:
    sources: Sequence[str | Path]
    wanted: Wanted
    form: type[Form]
    note: Note
    count: int = 0  # of the rows before the present part
    last_choice: str = ""

    def unique_parts(self, what: str) -> Iterator[_Batch]:
        seen, before = SeenIds(), 0
        for part in self._parts():
            ids = part.ids()
            for index in seen.add(ids):
                if first := self._first_place(ids[index], before + index):
                    yield part._replace(rows=part.rows[:index])
                    raise _duplicate(self.wanted.flag("id"), (part, index), first)
            yield part
            before += len(ids)
        if not self.count:
            names = ", ".join(map(str, self.sources))
            raise InputError(f"There are no {what} in {names}: it is empty or has none to read.")

    def _first_place(self, wanted_id: str, among: int) -> tuple[_Batch, int] | None:
        """Read again, so that the usual case needn't remember where each id was."""
        parts = replace(self, note=lambda _: None, count=0)._parts()
        rows = ((id_, part, index) for part in parts for index, id_ in enumerate(part.ids()))
        places = ((part, index) for id_, part, index in islice(rows, among) if id_ == wanted_id)
        return next(places, None)

    def _parts(self) -> Iterator[_Batch]:
        files, unreadable = self._files(), {}
        for source in files:
            before = self.count
            try:
                source.check_kind(as_document=self.form is DocumentForm)
                is_page = source.is_page and self.form is DocumentForm
                yield from (
                    self._page(source) if is_page else self._rows(source, is_alone=len(files) == 1)
                )
            except InputError as error:
                if self.form is not DocumentForm or len(files) == 1:
                    raise
                unreadable[source.path] = error  # so that one attempt names them all
            else:
                if self.count == before and len(files) > 1:
                    self.note(f"{source.path} gave nothing.")
        if unreadable:
            causes = "\n".join(map(str, unreadable.values()))
            raise InputError(f"{causes}\n{how_to_leave_out(unreadable)}")

    def _files(self) -> list[Source]:
        by_reason = defaultdict(list)
        for source in find_files(self.sources):
            reason = source.why_left_out(as_document=self.form is DocumentForm)
            by_reason["you asked" if self.wanted.leaves_out(source) else reason].append(source)
        for reason, files in by_reason.items():
            if reason:
                self.note(f"Files left out, as {reason}: {', '.join(f.name for f in files)}")
        return by_reason[None]

    def _page(self, source: Source) -> Iterator[_Batch]:
        text, title = read_page(source, self.wanted.encoding, self.note)
        document = {"id": source.name, "text": text} | ({"title": title} if title else {})
        yield _Batch(source.path, "", [1], [document])
        self.count += 1

    def _rows(self, source: Source, *, is_alone: bool) -> Iterator[_Batch]:
        (container, batches), form, wanted = self._open(source), None, self.wanted
        unit = "row" if container == "parquet" or source.suffix == ".eval" else "line"
        if self.form is TurnsForm and (first := next(batches, None)):
            batches, layout = chain([first], batches), layout_of(first[1][0])
            if layout and layout.refusal and not wanted.text_field:
                raise InputError(f"{source.path}: {layout.refusal}")
            if layout or "*" in (wanted.text_field or ""):
                log = Log(layout or Layout("", ()), wanted, source, is_alone=is_alone)
                batches, wanted = in_batches(log.rows(batches, self.note)), log.wanted
        for numbers, rows in batches:
            part = _Batch(source.path, unit, numbers, [])
            try:
                if form is None:
                    form = self.form(Columns(wanted, rows[0]), container, source)
                    self._tell_choice(source, form.describe(rows[0]))
                part.rows.extend(form.normal_rows(rows, self.count + 1))
            except BadRow as problem:
                yield part
                raise InputError(f"{part.place(len(part.rows))}: {problem}") from None
            yield part
            self.count += len(rows)

    def _tell_choice(self, source: Source, choice: str) -> None:
        if choice != self.last_choice:
            self.note(f"{source.path}: {choice}.")
            self.last_choice = choice

    def _open(self, source: Source) -> tuple[str, RowBatches]:
        path, suffix = source.path, source.suffix
        if suffix == ".eval":
            from fr_hpc.records.inspect_rows import inspect_rows

            return "json", in_batches(inspect_rows(path))
        if next(unpacked(path), b"").startswith(b"PAR1") or suffix in TABLE_SUFFIXES:
            from fr_hpc.records.parquet_rows import parquet_rows

            rows = parquet_rows(path, is_arrow=suffix in (".arrow", ".feather"))
            return "parquet", in_batches(rows)
        pieces = utf8_pieces(path, self.wanted.encoding)
        head = next(pieces, b"").decode()
        pieces = chain([head.encode()], pieces)
        if suffix not in (".jsonl", ".ndjson", ".json") and not looks_like_json(head):
            separator = "\t" if suffix == ".tsv" else ","
            return "table", in_batches(table_rows(path, pieces, self.wanted, self.note, separator))
        if suffix == ".json" or spans_lines(head):
            return "json", in_batches(json_rows(path, pieces, self.wanted))
        return "json", jsonl_rows(path, pieces)


def _duplicate(flag: str, *places: tuple[_Batch, int]) -> InputError:
    here, there = (part.place(index) for part, index in places)
    rows = [part.rows[index] for part, index in places]
    message = (
        f"{here}: duplicate id {rows[0]['id']!r}, first seen at {there}. "
        f"Make the ids unique, name another field with {flag}, or number the rows with {flag} '#'."
    )
    if any(isinstance(row, EarlierTurn) for row in rows):
        message += " The model's earlier turns in the chat ID take the ids ID#1, ID#2 and so on."
    return InputError(message)
