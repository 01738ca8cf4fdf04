"""Stream records or documents out of any number of files, with each id there once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.columns import DOCUMENT_COLUMNS, RECORD_COLUMNS, Columns, NoTextColumn, Wanted
from fr_hpc.records.forms import DocumentForm, Form, RecordForm, TaskForm
from fr_hpc.records.json_rows import json_rows, jsonl_rows, looks_like_json, spans_lines
from fr_hpc.records.pages import read_page
from fr_hpc.records.parquet_rows import MAGIC, parquet_rows
from fr_hpc.records.rows import BadRow, Note, Row, Rows
from fr_hpc.records.seen import SeenIds
from fr_hpc.records.sources import ROW_SUFFIXES, Source, find_files
from fr_hpc.records.streams import unpacked, utf8_pieces
from fr_hpc.records.table_rows import table_rows

_NAMED_IN_A_NOTE = 20
_BATCH_ROWS = 256


def _ignore(message: str) -> None:
    pass


def read_records(
    sources: Sequence[str | Path], *, need_text: bool = True, note: Note = _ignore, **told: Any
) -> Iterator[Row]:
    """The records in files, folders or globs, in normal form. docs/inputs.md has the rules.

    `told` may hold `text_field`, `id_field` and `encoding`. `need_text=False` takes any object, for
    a user's task. `note` is told what was chosen or left out. A bad row raises InputError with its
    file and line, after the rows before it.
    """
    wanted = Wanted(RECORD_COLUMNS, need_text=need_text, **told)
    reader = _Reader(sources, wanted, RecordForm if need_text else TaskForm, note)
    return chain.from_iterable(part.rows for part in reader.unique_parts("records"))


def read_documents(
    sources: Sequence[str | Path], *, note: Note = _ignore, **told: Any
) -> Iterator[Row]:
    """Documents as `{"id", "text", "title"?, "metadata"?}`. Those with no text go to `note`."""
    reader = _Reader(sources, Wanted(DOCUMENT_COLUMNS, **told), DocumentForm, note)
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


class _Part(NamedTuple):
    """Rows of one file, in normal form."""

    path: Path
    unit: str  # "line" or "row"; empty where the file is one document
    numbers: Sequence[int]
    rows: list[Row]

    def place(self, index: int) -> str:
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

    def unique_parts(self, what: str) -> Iterator[_Part]:
        seen = SeenIds()
        for part in self._parts():
            ids = part.ids()
            for index in seen.add(ids):
                if first := self._first_place(ids[index], self.count + index):
                    yield part._replace(rows=part.rows[:index])
                    raise InputError(
                        f"{part.place(index)}: duplicate id {part.rows[index]['id']!r}, first seen "
                        f"at {first}. Make the ids unique, or name another field with --id-field."
                    )
            yield part
        if not self.count:
            names = ", ".join(map(str, self.sources))
            raise InputError(f"There are no {what} in {names}: it is empty or has none to read.")

    def _first_place(self, wanted_id: str, among: int) -> str | None:
        """Read again, so that the usual case needn't remember where each id was."""
        parts = replace(self, note=_ignore, count=0)._parts()
        rows = ((id_, part, index) for part in parts for index, id_ in enumerate(part.ids()))
        places = (part.place(index) for id_, part, index in islice(rows, among) if id_ == wanted_id)
        return next(places, None)

    def _parts(self) -> Iterator[_Part]:
        files, unread = find_files(self.sources), []
        for source in files:
            if source.is_page and self.form is DocumentForm:
                yield from self._page(source, is_alone=len(files) == 1)
            elif source.in_folder and source.suffix not in ROW_SUFFIXES:
                unread.append(source.name)
            elif source.is_beir_extra and self.form is DocumentForm:
                self.note(f"{source.path} is left out: in a BEIR folder it holds no documents.")
            else:
                before = self.count
                yield from self._rows(source)
                if self.count == before and len(files) > 1:
                    self.note(f"{source.path} gave nothing.")
        if unread:
            self.note(f"Files left out, as their kind isn't read: {', '.join(unread)}")

    def _page(self, source: Source, *, is_alone: bool) -> Iterator[_Part]:
        try:
            text, title = read_page(source, self.wanted.encoding, self.note)
        except InputError as error:
            if is_alone:
                raise
            self.note(f"{error} It gave no text and is left out.")
        else:
            document = {"id": source.name, "text": text} | ({"title": title} if title else {})
            yield _Part(source.path, "", [1], [document])
            self.count += 1

    def _rows(self, source: Source) -> Iterator[_Part]:
        (layout, numbered), form = self._open(source), None
        for numbers, rows in _batches(numbered):
            part = _Part(source.path, "row" if layout == "parquet" else "line", numbers, [])
            try:
                form = form or self._form_for(source, layout, rows[0])
                part.rows.extend(form.normal_rows(rows, self.count + 1))
            except BadRow as problem:
                message = f"{part.place(len(part.rows))}: {problem}"
                is_stray = isinstance(problem, NoTextColumn) and self.form is DocumentForm
                if is_stray and source.in_folder:  # such as a settings file among the documents
                    return self.note(message)
                yield part
                raise InputError(message) from None
            yield part
            self.count += len(rows)

    def _form_for(self, source: Source, layout: str, first_row: Row) -> Form:
        columns = Columns(self.wanted, first_row)
        if (choice := columns.describe(tuple(first_row))) != self.last_choice:
            self.note(f"{source.path}: {choice}.")
            self.last_choice = choice
        return self.form(columns, layout)

    def _open(self, source: Source) -> tuple[str, Rows]:
        path, suffix = source.path, source.suffix
        if next(unpacked(path), b"").startswith(MAGIC) or suffix in (".parquet", ".pq"):
            return "parquet", parquet_rows(path)
        pieces = utf8_pieces(path, self.wanted.encoding, self.note)
        head = next(pieces, b"")
        pieces = chain([head], pieces)
        if suffix not in (".jsonl", ".ndjson", ".json") and not looks_like_json(head):
            separator = "\t" if suffix == ".tsv" else ","
            return "table", table_rows(path, pieces, self.wanted, self.note, separator)
        if suffix == ".json" or spans_lines(head):
            return "json", json_rows(path, pieces, self.wanted.known_names())
        return "json", jsonl_rows(path, pieces)


def _batches(numbered: Rows) -> Iterator[tuple[Any, ...]]:
    """The rows before an error still come out, since the caller may want no more than those."""
    for first in numbered:
        batch = [first]
        try:
            batch.extend(islice(numbered, _BATCH_ROWS - 1))
        except InputError:
            yield tuple(zip(*batch, strict=True))
            raise
        yield tuple(zip(*batch, strict=True))
