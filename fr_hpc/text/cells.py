"""Where the cells of a table stand, when some span several rows or columns."""

from bisect import bisect_left
from dataclasses import dataclass

_LONGEST_SPAN = 65_534  # as in browsers


@dataclass(eq=False, slots=True)
class Cell:
    """A merged cell is one object that stands in several places of a grid."""

    text: str
    is_header: bool = False
    rows: int = 1
    columns: int = 1


Grid = list[list[Cell]]
Placed = dict[tuple[int, int], Cell]  # each by the row and the column in which it starts


def html_cell(text: str, is_header: bool, rowspan: str | None, colspan: str | None) -> Cell:
    spans = ((span or "").strip()[:9] for span in (rowspan, colspan))
    rows, columns = (min(int(span), _LONGEST_SPAN) if span.isdecimal() else 1 for span in spans)
    return Cell(text, is_header, rows or _LONGEST_SPAN, columns or 1)


def spread(rows: Grid) -> Grid:
    """Lay out rows as a browser does: a cell takes the first place that none from above covers."""
    placed: Placed = {}
    from_above: dict[int, tuple[int, int]] = {}  # by column: the row and column after its end
    for number, row in enumerate(rows):
        from_above = {column: end for column, end in from_above.items() if end[0] > number}
        column = 0
        for cell in row:
            while column in from_above:
                column = from_above[column][1]
            placed[number, column] = cell
            if cell.rows > 1:
                from_above[column] = (number + cell.rows, column + cell.columns)
            column += cell.columns
    return filled(placed)


def filled(placed: Placed) -> Grid:
    """Only the rows and columns in which a cell starts, so a title across a sheet costs nothing."""
    rows, columns = sorted({row for row, _ in placed}), sorted({column for _, column in placed})
    grid = [[Cell("") for _ in columns] for _ in rows]
    for (row, column), cell in placed.items():
        left, right = bisect_left(columns, column), bisect_left(columns, column + cell.columns)
        for covered in grid[bisect_left(rows, row) : bisect_left(rows, row + cell.rows)]:
            covered[left:right] = [cell] * (right - left)
    return grid
