"""The tables of a sheet, which only empty rows and columns keep apart."""

import re
from collections.abc import Iterator

from fr_hpc.records.documents.grids import is_figure
from fr_hpc.text.cells import Cell, Grid, Placed, filled

_ROWS, _COLUMNS = 0, 1


def sheet_tables(cells: Placed) -> Iterator[Grid]:
    for band in _stacked(cells):
        for side in _side_by_side(band):
            yield from (_with_groups(filled(table)) for table in _stacked(side))


def _with_groups(grid: Grid) -> Grid:
    """A year over its quarters is often typed above the first of them, and not merged."""
    top = next((n for n, row in enumerate(grid) if any(c is not row[0] and c.text for c in row)), 0)
    if len(grid) > top + 2 and len(grid[top]) > 2:
        groups, names, body = (row[1:] for row in grid[top : top + 3])
        are_names = all(cell.text and not is_figure(cell.text) for cell in names)
        if groups[0].text and are_names and any(is_figure(cell.text) for cell in body):
            for n, cell in enumerate(groups, 1):
                grid[top][n] = cell if cell.text else grid[top][n - 1]
    return grid


def _stacked(cells: Placed) -> list[Placed]:
    """After an empty row, another table starts with a title or with a row without figures.

    A title above more figures only names a part of the same table.
    """
    tables: list[Placed] = []
    rows = list(_rows(cells).values())
    ahead: list[list[Cell]] = [[]]  # for each row, the next that is more than a title
    for row in reversed(rows):
        ahead.append(row if len(row) > 1 else ahead[-1])
    at, last = 0, list[Cell]()
    for block in _blocks(cells, _ROWS):
        had_figures, is_title = _has_figures(last), len(rows[at]) == 1
        is_new = not _has_figures(ahead[-1 - at]) if had_figures else is_title
        if is_new or not tables:
            tables.append({})
            last = []
        tables[-1].update(block)
        written = _rows(block).values()
        at += len(written)
        last = next((row for row in reversed(written) if len(row) > 1), last)
    return tables


def _has_figures(row: list[Cell]) -> bool:
    return any(is_figure(cell.text.split()[0]) for cell in row)


def _side_by_side(cells: Placed) -> list[Placed]:
    tables: list[Placed] = []
    for block in _blocks(cells, _COLUMNS):
        if not tables or _stands_alone(block, tables[-1]):
            tables.append({})
        tables[-1].update(block)
    return tables


def _stands_alone(right: Placed, left: Placed) -> bool:
    """An empty column may also be a mere gap, as between the years of a balance sheet."""
    rows, left_rows = _rows(right), _rows(left)
    full, left_full = ([n for n, row in each.items() if len(row) > 1] for each in (rows, left_rows))
    if not full:  # one column: a remark, unless it starts with the table's header
        return bool(left_full) and min(rows) > left_full[0] and _are_names(rows)
    if not left_full:  # a column of names, or a remark
        return len(left_rows.keys() & full) * 2 < len(full)
    first = min(column for _, column in right)
    keys = {row: [cell] for (row, column), cell in sorted(right.items()) if column == first}
    is_level = abs(full[0] - left_full[0]) + abs(full[-1] - left_full[-1]) == 0
    has_same_key = rows[full[0]][0].text == left_rows[left_full[0]][0].text
    return _are_names(keys) or has_same_key or not (is_level or rows.keys() <= left_rows.keys())


def _are_names(rows: dict[int, list[Cell]]) -> bool:
    """Whether the first cells below the header are mostly words, dates or years."""
    texts = [row[0].text for row in rows.values()]
    texts = texts[1:] or texts
    names = sum(bool(re.search(r"\w", text)) and not is_figure(text) for text in texts)
    return names * 2 > len(texts)


def _rows(cells: Placed) -> dict[int, list[Cell]]:
    rows: dict[int, list[Cell]] = {}
    for at in sorted(cells):
        rows.setdefault(at[_ROWS], []).append(cells[at])
    return rows


def _blocks(cells: Placed, axis: int) -> list[Placed]:
    """Cut at each empty row or column. A title that is merged across a gap doesn't close it."""
    blocks: list[Placed] = []
    end = -1
    for at in sorted(cells, key=lambda at: at[axis]):
        if at[axis] > end:
            blocks.append({})
        blocks[-1][at] = cells[at]
        end = max(end, at[axis] + (cells[at].rows if axis == _ROWS else 1))
    return blocks
