"""The tables of a PDF page that only their alignment shows, as most papers print them."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from fr_hpc.records.documents.grids import is_figure
from fr_hpc.records.documents.pdf_print import Box, Line, around
from fr_hpc.text.cells import Cell, Grid

# In heights of a line:
_LEAST_GAP = 0.75  # between two cells; the spaces of justified text are narrower
_MOST_LEADING = 2.5  # between two rows
_LONGEST_CELL_LINES = 8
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


def phrases(line: Line) -> Line:
    """The runs of words between wide gaps. A currency sign may stand far from its amount."""
    runs = [line[:1]]
    for before, word in pairwise(line):
        is_near = word.left - before.right < _LEAST_GAP * min(word.height, before.height)
        if not (is_near or (before.text in "$€£¥" and is_figure(word.text))):
            runs.append([])
        runs[-1].append(word)
    return [around(run) for run in runs]


def aligned_tables(lines: list[Line], rules: list[Box]) -> Iterator[Table]:
    across = [rule for rule in rules if rule.height == 0]
    for run in _runs(_printed_rows(lines)):
        # The first line may be a caption with a gap after its number.
        if table := _table(run, across) or _table(run[1:], across):
            yield table


def last_rows(lines: list[Line], columns: list[Box], within: int) -> Iterator[Table]:
    """A row or two at the top of a page are too few to show a table, but may end one."""
    places = [[n] for n in range(len(columns))]
    top = _printed_rows(lines)[:within]
    if run := [(n, row) for n, row in top if [_under(cell, columns) for cell in row] == places]:
        area = around([cell for _, row in run for cell in row])
        yield Table([[Cell(cell.text) for cell in row] for _, row in run], area, columns, run[0][0])


def _table(run: list[tuple[int, Line]], across: list[Box]) -> Table | None:
    rows = [row for _, row in run]
    if len(rows) < 2 or len(rows[0]) < 2 or not _is_table(rows, columns := _columns(rows)):
        return None
    depth = _header_depth(rows, columns, across)
    # A cell across columns may name a group. Lower down, it shows a misreading.
    body = [cell for row in rows[depth - 1 :] for cell in row]
    merged = {cell for cell in body if len(_under(cell, columns)) > 1}
    if len(merged) * 20 > len(body) or merged.intersection(rows[depth - 1]):
        return None
    area = around([cell for row in rows for cell in row])
    return Table(_grid(rows, columns, across, depth), area, columns, min(n for n, _ in run))


def _printed_rows(lines: list[Line]) -> list[tuple[int, Line]]:
    """After a cell of several lines, the drawing goes back up for the next cell."""
    rows: list[tuple[int, Line]] = []
    for number, line in filter(lambda pair: pair[1], enumerate(lines)):
        recent = (row for _, row in rows[-_LONGEST_CELL_LINES:] if row[-1].right < line[0].left)
        if row := next((row for row in recent if row[-1].is_level_with(line[0])), None):
            row += line
        else:
            rows.append((number, list(line)))
    return [(number, phrases(row)) for number, row in rows]


def _runs(rows: list[tuple[int, Line]]) -> Iterator[list[tuple[int, Line]]]:
    """Rows of several cells, with the wrapped ends of cells and the labels between them."""
    run: list[tuple[int, Line]] = []
    for number, row in rows:
        if run and not _goes_on([each for _, each in run], row):
            yield _trimmed(run)
            run = []
        if run or len(row) > 1:
            run.append((number, row))
    if run:
        yield _trimmed(run)


def _goes_on(run: list[Line], row: Line) -> bool:
    last, recent = run[-1][0], run[-_LONGEST_CELL_LINES:]
    if not -last.height * 2 < row[0].top - last.top < last.height * (1 + _MOST_LEADING):
        return False
    widest = max(reversed(recent), key=len)
    if len(row) == 1:
        return len(widest) > 1 and len(_under(row[0], widest)) < 2
    if len(run) == 1:  # a page's running head has fewer parts than the table below it
        return (
            len(row) <= len(widest) or row[0].top - last.bottom < last.height or _has_figures(row)
        )
    # After a wide space or a title, a row without figures is the header of another table.
    is_apart = row[0].top - last.top > 1.4 * abs(last.top - run[-2][0].top) or len(run[-1]) == 1
    return not (is_apart and any(map(_has_figures, run[-2:])) and not _has_figures(row))


def _trimmed(run: list[tuple[int, Line]]) -> list[tuple[int, Line]]:
    """A last line belongs to it only as the wrapped end of a cell."""
    last = max(n for n, (_, row) in enumerate(run) if len(row) > 1)
    tail = takewhile(lambda pair: _is_wrapped(pair[1][1], pair[0][1]), pairwise(run[last:]))
    return run[: last + 1 + len(list(tail))]


def _is_wrapped(row: Line, above: Line) -> bool:
    is_close = row[0].top - above[0].bottom < row[0].height / 2
    is_indented = row[0].left > above[0].right or (len(above) == 1 and row[0].left == above[0].left)
    return is_close and (is_indented or row[0].text[0].islower())


def _has_figures(row: Line) -> bool:
    return any(is_figure(word) for cell in row[1:] for word in cell.text.split()[:1])


def _under(cell: Box, columns: list[Box]) -> list[int]:
    return [
        n for n, each in enumerate(columns) if cell.left < each.right and each.left < cell.right
    ]


def _columns(rows: list[Line]) -> list[Box]:
    """The fullest rows set them. A cell that lies across two is a merged one, and sets none."""
    columns: list[Box] = []
    for row in sorted([*rows[1:], rows[0]], key=len, reverse=True):
        for cell in row if len(row) > 1 else ():
            under = _under(cell, columns)
            if len(under) == 1:
                columns[under[0]] = around([columns[under[0]], cell])._replace(text="")
            elif not under and (row is not rows[0] or not columns or _is_outside(cell, columns)):
                columns = sorted([*columns, cell])
    return _without_strays(columns, rows)


def _is_outside(cell: Box, columns: list[Box]) -> bool:
    return cell.right < columns[0].left or cell.left > columns[-1].right


def _without_strays(columns: list[Box], rows: list[Line]) -> list[Box]:
    """A header set left over figures set right shares no space with them, but is their header."""
    named, used = (
        {n for row in part for cell in row for n in _under(cell, columns)}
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
    has_figures = sum(map(_has_figures, full)) * 2 >= len(full)
    if len(full) < (2 if has_figures and len(columns) > 2 else 3) or len(columns) < 2:
        return False
    is_prose = sum(len(cell.text.split()) > _PROSE_WORDS for cell in cells) * 3 > len(cells) * 2
    is_list = sum(bool(_NO_CELL.fullmatch(row[0].text)) for row in full) * 2 > len(full)
    is_sparse = len(cells) * 2 < len(full) * len(columns)
    is_formula = any(row[0].middle < above[0].bottom for above, row in pairwise(full)) or any(
        _FORMULA.search(cell.text) for cell in rows[0]
    )
    numbers = [cell.text for cell in cells if cell.right > columns[-1].left]
    is_formula |= all(_EQUATION_NUMBER.fullmatch(text) for text in numbers)
    if is_prose or is_sparse or is_formula or any(_NO_TABLE.search(c.text) for c in cells):
        return False
    return len(columns) > 2 or (has_figures and not is_list)


def _grid(rows: list[Line], columns: list[Box], across: list[Box], depth: int) -> Grid:
    grid: Grid = []
    for number, row in enumerate(rows):
        cells = [Cell("", number < depth and depth > 1) for _ in columns]
        is_group = number < depth - 1
        for phrase, under in zip(row, _spans(row, columns, across, is_group), strict=True):
            cell = cells[under[0]]
            cell.text = f"{cell.text} {phrase.text}".strip()
            cells[under[0] : under[-1] + 1] = [cell] * len(under)
        if number > depth and _ends_cells(row, rows[number - 1], cells, grid[-1]):
            for above, cell in dict(zip(grid[-1], cells, strict=True)).items():
                above.text += f"\n{cell.text}"
        elif len(row) == 1 and cells[0].text and number >= depth:  # it heads the rows below
            grid.append([cells[0]] * len(columns))
        else:
            grid.append(cells)
    return grid


def _header_depth(rows: list[Line], columns: list[Box], across: list[Box]) -> int:
    """Up to the first rule across the table. Without one, names over groups add a row."""
    full = [r for r in across if len(_under(r, columns)) == len(columns)]
    for depth in range(1, min(4, len(rows))):
        if any(rows[depth - 1][0].middle < rule.top < rows[depth][0].middle for rule in full):
            return depth if not any(map(_has_figures, rows[1:depth])) else 1
    has_groups = len(rows[0]) < len(rows[1]) or all(c.text[0] == "(" for c in rows[1])
    is_body_below = len(rows) > 2 and _has_figures(rows[2]) and not _has_figures(rows[1])
    return 2 if has_groups and is_body_below else 1


def _spans(row: Line, columns: list[Box], across: list[Box], is_group: bool) -> list[list[int]]:
    """The columns of each cell. A group's name reaches as far as its rule, or is centred."""

    def distance(one: Box, other: Box) -> float:
        return abs(one.left + one.right - other.left - other.right) / 2

    spans = []
    for cell in row:
        nearest = min(range(len(columns)), key=lambda n: distance(cell, columns[n]))
        spans.append(_under(cell, columns) or [nearest])
    for n, cell in enumerate(row if is_group else ()):
        below = (r for r in across if 0 < r.top - cell.middle < cell.height * 1.2)
        ruled = [_under(r, columns) for r in below if _under(r, row) == [n] and _under(r, columns)]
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
    if any(is_figure(text) and text[0] != "(" and old for text, old in pairs):
        return False
    is_close = row[0].top - above[0].bottom < row[0].height / 2
    is_partial = len(row) < len(set(filter(lambda cell: cell.text, before)))
    goes_on = all(text[0].islower() or text[0] == "(" for text, _ in pairs)
    return is_close and is_partial and (goes_on or (not cells[0].text and len(row) == 1))
