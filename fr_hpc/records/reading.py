"""Stream records or documents out of any number of files, with each id there once."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.columns import DOCUMENT_COLUMNS, RECORD_COLUMNS, Columns, NoTextColumn, Wanted
from fr_hpc.records.forms import DocumentForm, Form, RecordForm, TaskForm
from fr_hpc.records.json_rows import json_rows, looks_like_json
from fr_hpc.records.pages import read_page
from fr_hpc.records.parquet_rows import MAGIC, parquet_rows
from fr_hpc.records.rows import BadRow, Batch, Note, Row, batched
from fr_hpc.records.seen import SeenIds
from fr_hpc.records.sources import ROW_SUFFIXES, Source, find_files
from fr_hpc.records.streams import unpacked, utf8_pieces
from fr_hpc.records.table_rows import table_rows

_NAMED_IN_A_NOTE = 20


def _ignore(message: str) -> None:
    pass


def read_records(
    sources: Sequence[str | Path],
    *,
    text_field: str | None = None,
    id_field: str | None = None,
    need_text: bool = True,
    note: Note = _ignore,
) -> Iterator[Row]:
    """The records in files, folders or globs, in normal form. docs/inputs.md has the rules.

    `need_text=False` takes any object, for a user's task. `note` is told what was chosen or left
    out. A bad row raises InputError with its file and line, after the rows before it.
    """
    wanted = Wanted(RECORD_COLUMNS, text_field, id_field, need_text)
    reader = _Reader(sources, wanted, RecordForm if need_text else TaskForm, note)
    return chain.from_iterable(part.rows for part in reader.unique_parts())


def read_documents(
    sources: Sequence[str | Path],
    *,
    text_field: str | None = None,
    id_field: str | None = None,
    note: Note = _ignore,
) -> Iterator[Row]:
    """Documents as `{"id", "text", "title"?, "metadata"?}`. Those with no text go to `note`."""
    reader = _Reader(
        sources, Wanted(DOCUMENT_COLUMNS, text_field, id_field, True), DocumentForm, note
    )
    with_text = without = 0
    for part in reader.unique_parts():
        for index, document in enumerate(part.rows):
            if document["text"].strip():
                with_text += 1
                yield document
            elif (without := without + 1) <= _NAMED_IN_A_NOTE:
                note(f"{part.place(index)}: the document {document['id']!r} gave no text.")
    if without > _NAMED_IN_A_NOTE:
        note(f"In all, {without:,} documents gave no text and are left out.")
    if not with_text:
        raise InputError(f"No document in {reader.name} has any text.")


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


class _Reader:
    def __init__(
        self, sources: Sequence[str | Path], wanted: Wanted, form: type[Form], note: Note
    ) -> None:
        self._sources, self._wanted, self._form, self._note = sources, wanted, form, note
        self.name = ", ".join(map(str, sources))
        self._count = 0
        self._last_choice = ""

    def unique_parts(self) -> Iterator[_Part]:
        seen = SeenIds()
        for part in self._parts():
            ids = part.ids()
            for index in seen.add(ids):
                if first := self._first_place(ids[index], self._count + index):
                    yield part._replace(rows=part.rows[:index])
                    raise InputError(
                        f"{part.place(index)}: duplicate id {part.rows[index]['id']!r}, first seen "
                        f"at {first}. Make the ids unique, or name another field with --id-field."
                    )
            yield part
            self._count += len(ids)
        if not self._count:
            what = "documents" if self._form is DocumentForm else "records"
            raise InputError(
                f"There are no {what} in {self.name}: it is empty or has none to read."
            )

    def _first_place(self, wanted_id: str, among: int) -> str | None:
        """Read again, so that the usual case needn't remember where each id was."""
        again = _Reader(self._sources, self._wanted, self._form, _ignore)
        for part in again._parts():
            ids = part.ids()[: among - again._count]
            if wanted_id in ids:
                return part.place(ids.index(wanted_id))
            again._count += len(ids)
            if again._count >= among:
                break
        return None

    def _parts(self) -> Iterator[_Part]:
        files, unread = find_files(self._sources), []
        for source in files:
            if source.is_page and self._form is DocumentForm:
                yield from self._page(source, is_alone=len(files) == 1)
            elif source.in_folder and source.suffix not in ROW_SUFFIXES:
                unread.append(source.name)
            elif source.is_beir_extra and self._form is DocumentForm:
                self._note(f"{source.path} is left out: in a BEIR folder it holds no documents.")
            else:
                before = self._count
                yield from self._rows(source)
                if self._count == before and len(files) > 1:
                    self._note(f"{source.path} gave nothing.")
        if unread:
            names = ", ".join(unread[:_NAMED_IN_A_NOTE]) + ", ..." * (
                len(unread) > _NAMED_IN_A_NOTE
            )
            self._note(f"Files left out, as their kind isn't read ({len(unread):,}): {names}")

    def _page(self, source: Source, *, is_alone: bool) -> Iterator[_Part]:
        try:
            text, title = read_page(source, self._note)
        except InputError as error:
            if is_alone:
                raise
            self._note(f"{error} It gave no text and is left out.")
        else:
            document = {"id": source.name, "text": text} | ({"title": title} if title else {})
            yield _Part(source.path, "", [1], [document])

    def _rows(self, source: Source) -> Iterator[_Part]:
        layout, batches = self._open(source)
        form = None
        for numbers, rows in batches:
            part = _Part(source.path, "row" if layout == "parquet" else "line", numbers, [])
            try:
                form = form or (self._form_for(source, layout, rows[0]) if rows else None)
                if form and form.are_normal(rows):
                    part.rows.extend(rows)
                elif form:
                    for position, row in enumerate(rows, self._count + 1):
                        part.rows.append(form.normal(row, position))
            except BadRow as problem:
                message = f"{part.place(len(part.rows))}: {problem}"
                is_stray = isinstance(problem, NoTextColumn) and self._form is DocumentForm
                if is_stray and source.in_folder:  # such as a settings file among the documents
                    self._note(message)
                    return
                yield part
                raise InputError(message) from None
            yield part

    def _form_for(self, source: Source, layout: str, first_row: Row) -> Form:
        columns = Columns(self._wanted, first_row)
        if (choice := columns.describe(tuple(first_row))) != self._last_choice:
            self._note(f"{source.path}: {choice}.")
            self._last_choice = choice
        return self._form(columns, layout)

    def _open(self, source: Source) -> tuple[str, Iterator[Batch]]:
        path, suffix, known = source.path, source.suffix, self._wanted.known_names()
        if next(unpacked(path), b"").startswith(MAGIC) or suffix in (".parquet", ".pq"):
            return "parquet", parquet_rows(path)
        pieces = utf8_pieces(path, self._note)
        head = next(pieces, b"")
        pieces = chain([head], pieces)
        if suffix in (".jsonl", ".ndjson", ".json") or looks_like_json(head):
            return "json", json_rows(path, pieces, known, by_line=suffix != ".json")
        separator = "\t" if suffix == ".tsv" else ","
        return "table", batched(table_rows(path, pieces, known, self._note, separator=separator))
