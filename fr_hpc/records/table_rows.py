"""Rows from CSV and TSV as spreadsheets save them. Every cell stays text, so `007` is not 7."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.names import Wanted
from fr_hpc.records.rows import MAX_RECORD_BYTES, BadRow, Note, NumberedRows, check_size
from fr_hpc.records.streams import whole_lines

_SAMPLE_LINES = 200
_HEADER_ROWS = 30
_NO_NAME = re.compile(r"[-\d.,]+$|.{80}")
_ID = re.compile(r"(?=\S*\d)\S*\w\t")
_TOTALS = re.compile(r"(?:grand )?totals?:?(?: [-+\d.,%\s]+)?", re.IGNORECASE)


class _TableRow(NamedTuple):
    number: int
    cells: list[str]


def table_rows(
    path: Path, pieces: Iterator[bytes], wanted: Wanted, note: Note, separator: str
) -> NumberedRows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    text = (line.decode() for _, lines in whole_lines(path, pieces) for line in lines)
    sample: list[str] = []
    while (
        len(sample) < _SAMPLE_LINES and sum(map(len, sample)) < 2**20 and (more := next(text, ""))
    ):
        sample.append(more)
    separator, start = _find_layout(path, sample, wanted.known_names(), separator)
    lines = dropwhile(
        lambda line: line.number < start, _parse(path, chain(sample, text), separator)
    )
    if not (header := next(lines, None)):
        return
    if above := "".join(sample[: start - 1]).strip():
        note(f"{path}: the header is line {start}; what is above it is left out: {above[:200]!r}")
    names, following = _column_names(path, header), next(lines, None)
    while line := following:
        if any(line.cells[len(names) :]):
            problem = f"{len(line.cells)} cells under {len(names)} column names."
            advice = f"Put quotes around a cell that holds {separator!r}."
            raise BadRow(f"{problem} {advice}").at(path, line.number)
        cells = enumerate(zip(names, line.cells, strict=False), 1)
        row = {name or f"column_{n}": cell for n, (name, cell) in cells if name or cell}
        if not (following := next(lines, None)):
            said = " ".join(filter(None, line.cells))
            place = f"{path}, line {line.number}: {said[:80]!r}"
            if said == "```" and above.startswith("```"):
                return note(f"{place} closes the code fence, and is left out.")
            if _TOTALS.fullmatch(said):
                if wanted.is_text_blank(row):
                    return note(f"{place} is a row of totals with no text, and is left out.")
                note(f"{place} is read as a record. If it is a row of totals, remove it.")
        yield line.number, row


def _parse(path: Path, text: Iterator[str], separator: str) -> Iterator[_TableRow]:
    """The rows that hold anything, without the spaces around their cells."""
    number, width, taken, again = 1, 0, list[str](), deque[str]()
    has_strays = False

    def feed() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(text, ""):
            size = len(line) + (size if taken else 0)
            check_size(path, number, size, "Or is a quote never closed?")
            taken.append(line)
            yield line

    while True:
        try:
            rows = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
            for cells in rows:
                # With one column, only an earlier stray quote shows that the file has no quoting.
                is_unquoted = has_strays and width == 1 and len(taken) > 1
                if separator == "\t" and (is_unquoted or _has_stray_quotes(taken, cells, width)):
                    break
                width = max(width, len(cells))
                if "".join(cells).strip():
                    yield _TableRow(number, [cell.strip(" ") for cell in cells])
                number += len(taken)
                taken.clear()
            else:
                return
        except csv.Error:
            if separator != "\t":
                problem = 'a quote is never closed, or one inside a cell is not doubled ("").'
                raise BadRow(problem).at(path, number) from None
        # Many programs write TSV with no quoting at all, so there a stray quote is just text.
        yield _TableRow(number, [cell.strip(" \n") for cell in taken[0].split("\t")])
        number, has_strays = number + 1, True
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _has_stray_quotes(lines: list[str], cells: list[str], width: int) -> bool:
    """Whether two quotes that are only text made one cell of several, as `"It is` and `12"` do."""
    if "\t" not in (text := "".join(cells)) or text.isspace():
        return False
    first, *others = (line.count("\t") + 1 for line in lines if line.strip())
    if not others:
        return len(cells) < first == width
    # The lines of a cell that is really quoted don't each look like a row.
    are_rows = first <= width and all(1 < count <= width for count in others)
    if not are_rows or len(cells) != width:
        return are_rows
    # The widths fit both readings. Only a writer that quotes doubles a quote, and rows go on
    # with ids where they start with one.
    has_id, *have_ids = (bool(_ID.match(line)) for line in lines if line.strip())
    is_indented = all(line.startswith("\t") for line in lines[1:])
    is_quoted = '""' in "".join(lines) or is_indented or (has_id and not all(have_ids))
    return first == width and not is_quoted


def _find_layout(path: Path, sample: list[str], known: set[str], usual: str) -> tuple[str, int]:
    """The separator, and the line of the header: those that give the most names we know."""
    best, best_fit = (usual, 1), (-1, 0)
    told = re.fullmatch(r'"?sep=(.)"?\n', sample[0], re.IGNORECASE) if sample else None
    for separator in told[1] if told else dict.fromkeys(usual + ",;\t|"):
        lines: list[_TableRow] = []
        with suppress(InputError):  # the wrong separator, or a sample that ends inside a cell
            lines.extend(_parse(path, iter(sample), separator))
        if lines and (told or lines[0].cells[0].startswith("```")):
            del lines[0]
        if lines:
            width, count = Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0]
            header = _find_header(lines, width, known)
            fit = (_count_known(header, known), count if len(header.cells) >= width > 1 else 0)
            if fit > best_fit:
                best, best_fit = (separator, header.number), fit
    return best


def _count_known(line: _TableRow, known: Collection[str]) -> int:
    return len({name for cell in line.cells if (name := cell.strip().lower()) in known})


def _find_header(lines: list[_TableRow], width: int, known: Collection[str]) -> _TableRow:
    """The row with the most names we know. Failing that the first full one, as a title isn't."""
    full = [line for line in lines if sum(map(bool, line.cells)) * 2 > width]
    first_full = full[0] if full else lines[0]
    best = max(lines[:_HEADER_ROWS], key=lambda line: (_count_known(line, known), len(line.cells)))
    # Right under a full row, or beside numbers and long texts, a familiar word is data.
    is_inside = any(line.number == best.number - 1 and all(line.cells) for line in full)
    is_data = best.number > first_full.number and any(map(_NO_NAME.match, best.cells))
    return best if _count_known(best, known) > is_inside and not is_data else first_full


def _column_names(path: Path, header: _TableRow) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise BadRow(f"{count} columns are named {name!r}. Rename one.").at(path, header.number)
    while not names[-1]:  # a cell out here is a separator that lacks quotes, and is refused
        names.pop()
    return names
