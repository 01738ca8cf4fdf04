"""The tables of a PDF page that only their alignment shows, as most papers print them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fr_hpc.records.documents.grids import is_figure
from fr_hpc.records.documents.pdf_print import Box, Line, around
from fr_hpc.records.documents.pdf_rows import Numbered, gap, has_figures, printed_rows, runs, under
from fr_hpc.text.cells import Cell, Grid

_PROSE_WORDS = 5
_NO_CELL = re.compile(r"[•◦▪●■*–-]|\(?\w{1,2}[.)]|\[\d+\]|\W")
_EQUATION_NUMBER = re.compile(r"\([\d.]+\)")
_FORMULA = re.compile(r"[=+]$|^[=+]|<-|[\ue000-\uf8ff]")
# The dots of a table of contents, and figures too close to be told apart.
_NO_TABLE = re.compile(r"(?:\. ?){5}|(?:^| )-?\d[\d.]* (?!\d{3}\b)-?\d[\d.]*$")


class Table(NamedTuple):
    grid: Grid
    area: Box
    columns: list[Box]
    first_line: int


def aligned_tables(lines: list[Line], rules: list[Box]) -> Iterator[Table]:
    across = [rule for rule in rules if rule.height == 0]
    for run in runs(printed_rows(lines)):
        # The first line may be a caption with a gap after its number.
        table = _table(run, across) or _table(run[1:], across)
        # It replaces all that is printed in its area, so nothing else may stand there.
        if table and _words(table, lines) == len(table.area.text.split()):
            yield table


def _words(table: Table, lines: list[Line]) -> int:
    return sum(bool(word.text) for line in lines for word in line if table.area.holds(word))


def last_rows(lines: list[Line], columns: list[Box], within: int) -> Iterator[Table]:
    """A row or two at the top of a page are too few to show a table, but may end one."""
    places = [[n] for n in range(len(columns))]
    top = printed_rows(lines)[:within]
    if run := [(n, row) for n, row in top if [under(cell, columns) for cell in row] == places]:
        area = around([cell for _, row in run for cell in row])
        yield Table([[Cell(cell.text) for cell in row] for _, row in run], area, columns, run[0][0])


def _table(run: Numbered, across: list[Box]) -> Table | None:
    rows = [row for _, row in run]
    if len(rows) < 2 or len(rows[0]) < 2 or not _is_table(rows, columns := _columns(rows)):
        return None
    depth = _header_depth(rows, columns, across)
    # A cell across columns may name a group. Lower down, it shows a misreading.
    body = [cell for row in rows[depth - 1 :] for cell in row]
    merged = {cell for cell in body if len(under(cell, columns)) > 1}
    if len(merged) * 20 > len(body) or merged.intersection(rows[depth - 1]):
        return None
    area = around([cell for row in rows for cell in row])
    return Table(_grid(rows, columns, across, depth), area, columns, min(n for n, _ in run))


def _columns(rows: list[Line]) -> list[Box]:
    """The fullest rows set them. A cell that lies across two is a merged one, and sets none."""
    columns: list[Box] = []
    for row in sorted([*rows[1:], rows[0]], key=len, reverse=True):
        for cell in row if len(row) > 1 else ():
            met = under(cell, columns)
            if len(met) == 1:
                columns[met[0]] = around([columns[met[0]], cell])._replace(text="")
            elif not met and (row is not rows[0] or not columns or _is_outside(cell, columns)):
                columns = sorted([*columns, cell])
    return _without_strays(columns, rows)


def _is_outside(cell: Box, columns: list[Box]) -> bool:
    return cell.right < columns[0].left or cell.left > columns[-1].right


def _without_strays(columns: list[Box], rows: list[Line]) -> list[Box]:
    """A header set left over figures set right shares no space with them, but is their header."""
    named, used = (
        {n for row in part for cell in row for n in under(cell, columns)}
        for part in (rows[:1], rows[1:])
    )
    kept: list[Box] = []
    for n, column in enumerate(columns):
        is_stray = n - 1 in named - used and n not in named
        kept.append(around([kept.pop(), column]) if is_stray else column)
    return kept


def _is_table(rows: list[Line], columns: list[Box]) -> bool:
    """Lists, contents, formulas and prose in two columns have wide gaps too."""
    full = [row for row in rows if len(row) > 1]
    cells = [cell for row in full for cell in row]
    is_numeric = sum(map(has_figures, full)) * 2 >= len(full)
    if len(full) < (2 if is_numeric and len(columns) > 2 else 3) or len(columns) < 2:
        return False
    is_prose = sum(len(cell.text.split()) > _PROSE_WORDS for cell in cells) * 4 > len(cells) * 3
    is_list = sum(bool(_NO_CELL.fullmatch(row[0].text)) for row in full) * 2 > len(full)
    is_sparse = len(cells) * 2 < len(full) * len(columns)
    is_formula = any(
        around(row).middle < min(c.bottom for c in above) for above, row in pairwise(full)
    ) or any(_FORMULA.search(cell.text) for cell in rows[0])
    numbers = [cell.text for cell in cells if cell.right > columns[-1].left]
    is_formula |= all(_EQUATION_NUMBER.fullmatch(text) for text in numbers)
    if is_prose or is_sparse or is_formula or any(_NO_TABLE.search(c.text) for c in cells):
        return False
    return len(columns) > 2 or (is_numeric and not is_list)


def _grid(rows: list[Line], columns: list[Box], across: list[Box], depth: int) -> Grid:
    grid: Grid = []
    is_marked = depth > 1 or _ruled_off(rows, columns, across)[:2] in ([1], [1, len(rows) - 1])
    for number, row in enumerate(rows):
        cells = [Cell("", number < depth and is_marked) for _ in columns]
        is_group = number < depth - 1
        for phrase, span in zip(row, _spans(row, columns, across, is_group), strict=True):
            cell = cells[span[0]]
            cell.text = f"{cell.text} {phrase.text}".strip()
            cells[span[0] : span[-1] + 1] = [cell] * len(span)
        if number > depth and _ends_cells(row, rows[number - 1], cells, grid[-1]):
            for above, cell in dict(zip(grid[-1], cells, strict=True)).items():
                above.text += f"\n{cell.text}"
        elif len(row) == 1 and cells[0].text and number >= depth:  # it heads the rows below
            grid.append([cells[0]] * len(columns))
        else:
            grid.append(cells)
    return grid


def _ruled_off(rows: list[Line], columns: list[Box], across: list[Box]) -> list[int]:
    """The numbers of the rows that a rule across the table parts from the row above."""
    tops = [rule.top for rule in across if len(under(rule, columns)) == len(columns)]
    middles = enumerate(pairwise(around(row).middle for row in rows), 1)
    return [n for n, (above, below) in middles if any(above < top < below for top in tops)]


def _header_depth(rows: list[Line], columns: list[Box], across: list[Box]) -> int:
    """Up to the first rule across the table. Without one, names over groups add a row."""
    for depth in _ruled_off(rows[:4], columns, across)[:1]:
        return depth if not any(map(has_figures, rows[1:depth])) else 1
    has_groups = len(rows[0]) < len(rows[1]) or all(c.text[0] == "(" for c in rows[1])
    is_body_below = len(rows) > 2 and has_figures(rows[2]) and not has_figures(rows[1])
    return 2 if has_groups and is_body_below else 1


def _spans(row: Line, columns: list[Box], across: list[Box], is_group: bool) -> list[list[int]]:
    """The columns of each cell. A group's name reaches as far as its rule, or is centred."""

    def distance(one: Box, other: Box) -> float:
        return abs(one.left + one.right - other.left - other.right) / 2

    spans = []
    for cell in row:
        nearest = min(range(len(columns)), key=lambda n: distance(cell, columns[n]))
        spans.append(under(cell, columns) or [nearest])
    for n, cell in enumerate(row if is_group else ()):
        below = (r for r in across if 0 < r.top - cell.middle < cell.height * 1.2)
        ruled = [under(r, columns) for r in below if under(r, row) == [n] and under(r, columns)]
        low = spans[n - 1][-1] + 1 if n else min(1, spans[0][0])
        high = spans[n + 1][0] if n + 1 < len(row) else len(columns)
        reach = [
            list(range(first, last + 1))
            for first in range(low, spans[n][0] + 1)
            for last in range(spans[n][-1], high)
            if first and distance(cell, around([columns[first], columns[last]])) < cell.height
        ]
        spans[n] = ruled[0] if ruled else max(reach, key=len, default=spans[n])
    return spans


def _ends_cells(row: Line, above: Line, cells: list[Cell], before: list[Cell]) -> bool:
    """Whether a printed line only holds the wrapped ends of the cells above it."""
    pairs = [(cell.text, old.text) for cell, old in zip(cells, before, strict=True) if cell.text]
    if any(old and text[0] != "(" and (is_figure(text) or is_figure(old)) for text, old in pairs):
        return False
    is_close = gap(above, row) < 0.5
    is_partial = len(row) < len(set(filter(lambda cell: cell.text, before)))
    goes_on = all(text[0].islower() or text[0] == "(" for text, _ in pairs)
    return is_close and is_partial and (goes_on or (not cells[0].text and len(row) == 1))
