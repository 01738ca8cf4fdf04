"""A PDF's lines as printed, page by page, with its tables as Markdown."""

import re
from contextlib import closing
from typing import NamedTuple

import pypdfium2

from fr_hpc.errors import InputError
from fr_hpc.records.documents.boxes import boxes_in_words
from fr_hpc.records.documents.file import DocumentFile, Page
from fr_hpc.records.documents.grids import as_markdown, header_depth, is_figure
from fr_hpc.records.documents.pdf_columns import Table, aligned_tables, last_rows
from fr_hpc.records.documents.pdf_print import Box, Line, around, read_print
from fr_hpc.records.documents.pdf_rules import ruled_tables
from fr_hpc.records.positions import paged
from fr_hpc.text.cells import Cell, Grid

_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}")
_MARGIN_LINES = 3  # a running head or foot, which may stand between two parts of a table


class _OpenTable(NamedTuple):
    """One that ends a page, and may go on."""

    grid: Grid
    columns: list[Box]


def read(file: DocumentFile) -> Page:
    pages, open_table = [], None
    with closing(pypdfium2.PdfDocument(file.content())) as document:
        title = document.get_metadata_value("Title").strip()
        for page in document:
            with closing(page):
                text, open_table = _page(*read_print(page, file.left_out), open_table)
            pages.append(boxes_in_words(text))
    if not any(pages):
        raise InputError(f"{file.path} has no text layer. If it is a scan, run OCR on it.")
    if empty := pages.count(""):
        file.note(f"{file.path}: {empty} of its {len(pages)} pages gave no text.")
    return Page(paged(pages), title)


def _page(
    lines: list[Line], rules: list[Box], before: _OpenTable | None
) -> tuple[str, _OpenTable | None]:
    tables = list(ruled_tables(lines, rules))
    tables += aligned_tables(_outside(lines, tables), rules)
    if before and len(before.columns) > 2:
        tables += last_rows(_outside(lines, tables), before.columns, _MARGIN_LINES + 1)
    prose = [line[0].top for line in _outside(lines, tables) if line]
    written, open_table = dict[int, str](), None
    for table in sorted(tables, key=lambda table: table.area.top):
        grid = table.grid
        is_first = sum(top < table.area.top for top in prose) <= _MARGIN_LINES
        if before and is_first and _continues(table, before):
            grid = before.grid[: header_depth(before.grid)] + grid
        before = None
        if _is_headless(grid):
            tables.remove(table)
            continue
        written[table.first_line] = written.get(table.first_line, "") + f"\n{_markdown(grid)}\n\n"
        is_last = sum(top > table.area.bottom for top in prose) <= _MARGIN_LINES
        open_table = _OpenTable(grid, table.columns) if is_last else None
    texts = (around(line).text if line else "" for line in _outside(lines, tables))
    text = "".join(written.get(n, "") + f"{line}\n" * bool(line) for n, line in enumerate(texts))
    return re.sub(r"\n{3,}", "\n\n", text).strip(), open_table


def _outside(lines: list[Line], tables: list[Table]) -> list[Line]:
    if not tables:
        return lines
    return [[w for w in line if not any(each.area.holds(w) for each in tables)] for line in lines]


def _continues(table: Table, before: _OpenTable) -> bool:
    """Whether it has the columns of the table on the page before, and no header of its own."""
    if len(table.grid[0]) != len(before.grid[0]):
        return False
    first, head = ([cell.text for cell in grid[0]] for grid in (table.grid, before.grid))
    if first == head:
        return False
    if any(is_figure(cell.text) for cell in before.grid[-1][1:]):
        return _are_alike(table.grid[0], before.grid[-1])
    pairs = zip(table.columns, before.columns, strict=False)
    return all(abs(one.left - other.left) < 2 for one, other in pairs)


def _is_headless(grid: Grid) -> bool:
    """A first row of data must not name the columns. Numbers that count up, as weeks do, may."""
    corner, *names = (cell.text for cell in grid[0])
    if len(grid) < 2 or not any(map(str.isalnum, "".join(names))):
        return True
    is_named = len(names) < 2 or not corner or grid[0][0].is_header or _counts_up(names)
    return not is_named and _are_alike(grid[0], grid[1])


def _are_alike(row: list[Cell], other: list[Cell]) -> bool:
    """Whether some column has a figure of the same kind in both."""
    return any(
        all(is_figure(cell.text) or _DATE.fullmatch(cell.text) for cell in pair)
        and len({cell.text.endswith("%") for cell in pair}) == 1
        for pair in zip(row, other, strict=True)
    )


def _counts_up(texts: list[str]) -> bool:
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 3]
    return len(texts) > 2 and numbers[:1] in ([0], [1]) and numbers == sorted(set(numbers))


def _markdown(grid: Grid) -> str:
    for cell in {cell for row in grid for cell in row}:
        cell.text = re.sub(r"(?<=[a-z]{2})-\n(?=[a-z]{2})", "", cell.text)
    return as_markdown(grid)
