"""Rows from CSV and TSV as spreadsheets save them. Every cell stays text, so `007` is not 7."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_RECORD_BYTES, Note, Row, error_at, too_large
from fr_hpc.records.streams import line_blocks

_SAMPLE_LINES = 200
_HEADER_ROWS = 30
_NO_NAME = re.compile(r"[-\d.,]+$|.{80}")
_TOTALS = re.compile(r"(?:grand )?totals?:?(?: [-+\d.,%\s]+)?", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    cells: list[str]


def table_rows(
    path: Path, pieces: Iterator[bytes], known: Collection[str], note: Note, *, separator: str
) -> Iterator[tuple[int, Row]]:
    """`known` holds the column names, in lower case, by which the header is found."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    text = (f"{line.decode()}\n" for _, _, lines in line_blocks(path, pieces) for line in lines)
    sample = _take_sample(text)
    separator, header = _find_layout(path, sample, known, separator)
    lines = _parse(path, itertools.chain(sample, text), separator)
    for above, line in enumerate(lines):
        if line.number >= header:
            if above:
                note(f"{path}: the header is line {line.number}; what is above it is left out.")
            break
    else:
        return
    names = _column_names(path, line)
    for line, following in itertools.pairwise(itertools.chain(lines, [None])):  # type: ignore[assignment]
        if following is None and _TOTALS.fullmatch(" ".join(filter(None, line.cells))):
            note(f"{path}, line {line.number}: left out as a row of totals.")
        elif any(line.cells[len(names) :]):
            problem = f"{len(line.cells)} cells under {len(names)} column names."
            advice = f"Put quotes around a cell that holds {separator!r}."
            raise error_at(path, line.number, f"{problem} {advice}")
        else:
            cells = enumerate(zip(names, line.cells, strict=False), 1)
            row = {name or f"column_{n}": cell for n, (name, cell) in cells if name or cell}
            yield line.number, row


def _take_sample(text: Iterator[str]) -> list[str]:
    sample, size = [], 0
    for line in text:
        sample.append(line)
        size += len(line)
        if len(sample) == _SAMPLE_LINES or size > 2**20:
            break
    return sample


def _parse(path: Path, text: Iterator[str], separator: str) -> Iterator[_Line]:
    """The rows that hold anything, without the spaces around their cells."""
    number, taken, again = 1, list[str](), deque[str]()
    taken_size = 0

    def feed() -> Iterator[str]:
        nonlocal taken_size
        while line := again.popleft() if again else next(text, ""):
            taken_size = len(line) + (taken_size if taken else 0)
            if taken_size > MAX_RECORD_BYTES:
                raise error_at(path, number, f"{too_large()} Or is a quote never closed?")
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator, skipinitialspace=True, strict=True
            ):
                if "".join(cells).strip() and not taken[0].startswith("```"):
                    yield _Line(number, [cell.strip(" ") for cell in cells])
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            if separator != "\t":
                problem = 'a quote is never closed, or one inside a cell is not doubled ("").'
                raise error_at(path, number, problem) from None
        # Many programs write TSV with no quoting at all, so there a stray quote is just text.
        yield _Line(number, [cell.strip(" \n") for cell in taken[0].split("\t")])
        number += 1
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _find_layout(
    path: Path, sample: list[str], known: Collection[str], usual: str
) -> tuple[str, int]:
    """The separator, and the line of the header: those that give the most names we know."""
    best, best_fit = (usual, 1), (-1, 0)
    told = re.fullmatch(r'"?sep=(.)"?\n', sample[0], re.IGNORECASE) if sample else None
    for separator in told[1] if told else dict.fromkeys(usual + ",;\t|"):
        lines = list(_until_error(_parse(path, iter(sample), separator)))[bool(told) :]
        if not lines:
            continue
        width, agreeing = Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0]
        header = _find_header(lines, width, known)
        fit = (_count_known(header, known), agreeing if len(header.cells) >= width > 1 else 0)
        if fit > best_fit:
            best, best_fit = (separator, header.number), fit
    return best


def _until_error(lines: Iterable[_Line]) -> Iterator[_Line]:
    try:
        yield from lines
    except InputError:
        return  # the wrong separator, or a sample that ends inside a cell


def _count_known(line: _Line, known: Collection[str]) -> int:
    return len({name for cell in line.cells if (name := cell.strip().lower()) in known})


def _find_header(lines: list[_Line], width: int, known: Collection[str]) -> _Line:
    """The row with the most names we know. Failing that the first full one, as a title isn't."""
    full = [line for line in lines if sum(map(bool, line.cells)) * 2 > width]
    first_full = full[0] if full else lines[0]
    best = max(lines[:_HEADER_ROWS], key=lambda line: (_count_known(line, known), len(line.cells)))
    # Right under a full row, or beside numbers and long texts, a familiar word is data.
    is_inside = any(line.number == best.number - 1 and all(line.cells) for line in full)
    is_data = best.number > first_full.number and any(map(_NO_NAME.match, best.cells))
    return best if _count_known(best, known) > is_inside and not is_data else first_full


def _column_names(path: Path, header: _Line) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise error_at(path, header.number, f"{count} columns are named {name!r}. Rename one.")
    while not names[-1]:  # a cell out here is a separator that lacks quotes, and is refused
        names.pop()
    return names
